// The page of `diff`.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { folder, openPage, record, viewer } from "./harness.js";

/** Records six steps a side, in which `slowed` takes 5 ms and then 60, and opens their comparison. */
async function compared(t, name, script, ...flags) {
  await record(`${name}-before`, script(5));
  await record(`${name}-after`, script(60));
  const words = [
    "diff",
    `${name}-before`,
    `${name}-after`,
    "--format",
    "html",
    "-o",
    `${name}.html`,
    ...flags,
  ];
  spawnSync(viewer, words, { cwd: folder });
  return openPage(t, pathToFileURL(`${folder}/${name}.html`).href, {
    viewport: { width: 1280, height: 800 },
  });
}

const steps = (step) => Array(6).fill(step).join("; ");
const box = (page, name) => page.getByRole("group").getByText(name, { exact: true });

test("a comparison has paired histograms, and a flame graph that is red where time grew", async (t) => {
  const page = await compared(t, "plain", (ms) =>
    steps(`push step; push load; sleep 5; pop; push <i>work</i>; sleep ${ms}; pop; pop`),
  );
  const first = page.locator("tbody tr").first();
  assert.deepEqual((await first.locator("td").allTextContents()).slice(0, 2), [
    "<i>work</i>",
    "slower: each call",
  ]);
  const [base, changed] = await Promise.all(
    [".base", ".new"].map((side) => first.locator(side).boundingBox()),
  );
  assert.ok(base.x < changed.x);
  const colour = await box(page, "<i>work</i>").evaluate((shown) => getComputedStyle(shown).backgroundColor);
  const [red, , blue] = colour.match(/\d+/g).map(Number);
  assert.ok(red > blue + 100);
});

test("long names stay whole and apart, and squeeze no other column", async (t) => {
  const [float, half] = ["float", "half"].map(
    (type) => `${"encoder.layer.".repeat(10)}<${type}>${"x".repeat(150)}`,
  );
  const page = await compared(t, "long", (ms) =>
    steps(`push ${float}; sleep 20; pop; push ${half}; sleep ${ms}; pop`),
  );
  assert.deepEqual(await page.locator("td:first-child").allTextContents(), [half, float]);
  const [wide, narrow] = await Promise.all([half, float].map((name) => box(page, name).boundingBox()));
  assert.ok(wide.width > 1.5 * narrow.width);
  const lines = await page.getByText("Verdict").evaluate((heading) => {
    const text = document.createRange();
    text.selectNodeContents(heading);
    return text.getClientRects().length;
  });
  assert.equal(lines, 1);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
});

test("the children of an unfinished parent are drawn under it", async (t) => {
  const loop = (ms) => steps(`push parse; sleep ${ms}; pop`);
  const page = await compared(
    t,
    "open",
    (ms) => `push first; sleep 100; pop; push main; ${loop(ms)}; raise 9`,
  );
  const [main, parse] = await Promise.all(["main", "parse"].map((name) => box(page, name).boundingBox()));
  assert.deepEqual([parse.x, parse.width, parse.y > main.y], [main.x, main.width, true]);
});

test("it says that the gate failed, on which runs, and what vanished", async (t) => {
  const script = (ms) => steps(`push parse; sleep ${ms}; pop${ms === 5 ? "; push validate; pop" : ""}`);
  const page = await compared(t, "gated", script, "--fail-above", "10%");
  const text = await page.locator("body").innerText();
  for (const part of [
    /Base: gated-before\s+New: gated-after/,
    /The step .* slower/,
    /The gate FAILS/,
    /Vanished: validate/,
  ])
    assert.match(text, part);
});
