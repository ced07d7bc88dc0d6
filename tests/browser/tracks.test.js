// What the tracks show, at any scale and whatever the names.

import assert from "node:assert/strict";
import { once } from "node:events";
import { statSync } from "node:fs";
import { test } from "node:test";
import {
  compile,
  eventsOf,
  eventually,
  exported,
  firstLine,
  folder,
  open,
  record,
  run,
  serve,
  start,
} from "./harness.js";
import { isFirefox } from "./launch.js";

const puppet = compile("tests/programs/puppet.c");

test("tracks collapse, pin, filter and merge", async (t) => {
  const work = (name) =>
    `name ${name}; event p A io 0 0 0 0 ${name} outer; event p A io 0 0 0 0 ${name} inner; sleep 30; pop io; pop io`;
  await record(
    "threads",
    `on 1; ${work("first")}; on 2; ${work("second")}; start a lane; start a lane; sleep 30; end 0; end 1`,
  );
  const { page, drawn } = await open(t, await serve("threads"));
  const y = async (pattern) => (await drawn(pattern))[0]?.y;
  const lanes = await drawn(/^a lane/);
  assert.equal(lanes[1].y - lanes[0].y, (await y(/^first inner/)) - (await y(/^first outer/)));
  assert.ok((await y(/^first outer/)) < (await y(/^second outer/)));

  await page.getByRole("button", { name: "Pin second" }).click();
  await eventually(async () => assert.ok((await y(/^first outer/)) > (await y(/^second outer/))));
  await page.getByRole("button", { name: "Pin second" }).click();
  await page.getByRole("button", { name: /first \d/ }).click();
  await eventually(async () =>
    assert.deepEqual([await y(/^first inner/), typeof (await y(/^first outer/))], [undefined, "number"]),
  );
  await page.getByRole("button", { name: "io", exact: true }).first().click();
  await eventually(async () => assert.equal(await y(/^first inner/), await y(/^second inner/)));
  await page.getByRole("searchbox", { name: "Filter tracks" }).fill("SECOND io");
  await eventually(async () =>
    assert.deepEqual(
      (await drawn(/outer|lane/)).map(({ text }) => text.slice(0, 12)),
      ["second outer"],
    ),
  );
});

test("far out, activity stays visible and a long range is not hidden by short ones", async (t) => {
  await record(
    "dense",
    "burst 2000000; event p A - 0 0xffe0a060 0 0 long; sleep 100; pop; burst 2000000; sleep 100; burst 1; sleep 100; mark end",
  );
  const file = exported("dense");
  assert.ok(statSync(`${folder}/dense.html`).size < 15e6);
  for (const url of [await serve("dense"), file]) {
    const { page, drawn, pixels } = await open(t, url, { deviceScaleFactor: 2 });
    const [long] = await drawn(/^long {3}\d+ ms/);
    const line = await pixels(long.y - 7);
    assert.ok(line.length > 2200, "the canvas has the screen's own pixels");
    const isBlank = (pixel) => ["#ffffff", "#eceff4"].includes(pixel);
    const kinds = line.map((pixel) => (isBlank(pixel) ? " " : pixel === "#e0a060" ? "L" : "b")).join("");
    assert.match(kinds, /^ +b[b ]*L{50,}[b ]+ {50,}b{2,4} +$/);
    assert.equal(await page.locator("#warnings").getByText("coarser detail").count(), url === file ? 1 : 0);
    await page.getByRole("cell", { name: "4,000,001" }).waitFor();
  }
});

test("ten thousand threads scroll, and only those on screen exist", async (t) => {
  run("record", "-o", "many", compile("tests/programs/short_threads.c"));
  const { page, drawn, fact } = await open(t, await serve("many"));
  const names = () => page.locator("#gutter .thread .name").allTextContents();
  const top = await names();
  await page.locator("#scroller").evaluate((scroller) => (scroller.scrollTop = scroller.scrollHeight));
  await eventually(async () => assert.ok((await names()).every((name) => !top.includes(name))));
  assert.ok((await names()).length < 20);
  await page.getByRole("searchbox", { name: "Search names" }).fill("request");
  await page.getByText("10,000 matches").waitFor();
  await page.getByRole("button", { name: "Next match" }).click();

  // The thread that was made first need not have run first.
  const [first] = eventsOf("many", "--range", "request").toSorted((a, b) => a.start_ns - b.start_ns);
  await eventually(async () => assert.equal(await fact("Thread"), `brief (tid ${first.tid})`));
  await eventually(async () => assert.ok((await names()).includes(`brief ${first.tid}`)));
  await page.keyboard.press("f");
  await eventually(async () => assert.notDeepEqual(await drawn(/^request {3}\d/), []));
});

test("names stay text, and unfinished ranges and warnings are in plain sight", async (t) => {
  const name = "</script><img src=x onerror=alert(1)>{{data}}";
  await record(
    "hostile",
    `name ${name}; push ${name}; event p A ${name.replaceAll(" ", "/")} 0 0 1 18446744073709551615 ${name}; sleep 20; pop; push hung; sleep 20; mark ${name}; raise 9`,
  );
  for (const url of [await serve("hostile"), exported("hostile")]) {
    const { page, drawn, fact } = await open(t, url);
    assert.equal((await drawn(/^hung {3}\(unfinished\)/)).length, 1);
    assert.match(await page.locator("#warnings").textContent(), /cut short/);
    const [bar] = await drawn(/^<\/script>.*unfinished/);
    await page.mouse.click(bar.x, bar.y);
    await page.getByRole("heading", { name, exact: true }).waitFor();
    assert.equal(await fact("Payload"), "18446744073709551615");
    assert.equal(await page.locator("img").count(), 0);
  }
});

test("the theme follows the system, and can be switched", async (t) => {
  await record("theme", "push a; sleep 1; pop");
  const { page, drawn, pixels } = await open(t, await serve("theme"), { colorScheme: "dark" });
  const [bar] = await drawn(/^a /);
  // Firefox cannot be told that the system is dark.
  const [system, other] = isFirefox ? ["#ffffff", "#14181f"] : ["#14181f", "#ffffff"];
  assert.equal((await pixels(bar.y))[2], system);
  await page.keyboard.press("t");
  await eventually(async () => assert.equal((await pixels(bar.y))[2], other));
});

for (const way of ["file", "collector"]) {
  test(`a running job is followed through its ${way}`, async (t) => {
    const serving = serve("--follow", way);
    const output = way === "file" ? way : await firstLine(start("listen", "unix:socket", "-o", way));
    const job = start("record", "-o", output, "--", puppet);
    job.stdin.write("push epoch one\nsleep 50\nmark tick\n");
    const { page, drawn } = await open(t, await serving);
    await eventually(async () => assert.equal((await drawn(/^epoch one {3}\(unfinished\)/)).length, 1));
    await page.getByText("● live").waitFor();
    job.stdin.end("pop\non 1\npush epoch two\nsleep 2000\npop\n");
    await once(job, "exit");
    await eventually(async () => assert.equal((await drawn(/^epoch two {3}\d/)).length, 1));
    await eventually(async () => assert.equal(await page.locator("#warnings li").count(), 0));
  });
}

test("nanoseconds stay exact a week into a trace", async (t) => {
  const week = 7 * 86400;
  await record("week", "mark early", "--job", "a");

  const later = start(
    "record",
    "-o",
    "week",
    "--job",
    "a",
    "--",
    "env",
    `LD_PRELOAD=${compile("tests/programs/week_later.c", "-shared", "-fPIC")}`,
    puppet,
  );
  later.stdin.end("burst 50\n");
  await once(later, "exit");
  // It must be wide enough for its label, and the page widens a view of under 20 ns.
  const range = eventsOf("week", "--range", "burst").findLast((one) => one.end_ns - one.start_ns >= 10);
  assert.ok(range.start_ns > week * 1e9);
  const { page, plot, drawn, fact } = await open(
    t,
    `${await serve("week")}#view=${range.start_ns - 5}_${range.end_ns + 5}`,
  );
  const box = await plot.boundingBox();
  const span = range.end_ns - range.start_ns + 10;
  const bar = (await drawn(/^burst/)).find(({ x }) => Math.abs(x - 4 - box.x - (5 * box.width) / span) < 1.5);
  await page.mouse.click(bar.x + 2, bar.y);
  assert.equal((await fact("Start")).replace(/\D/g, ""), `${range.start_ns}`);
  assert.match(await page.locator("#origin").textContent(), /^60480\d\./);
});
