// The page while a large trace is still being read.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { eventsOf, eventually, firstLine, folder, open, record, root } from "./harness.js";

test("a first picture says that it is coarse, refines a close view, and becomes whole", async (t) => {
  const steps = "push step; burst 1000000; pop; ".repeat(8);
  await record("large", `push run; ${steps}push needle; sleep 1; pop; ${steps}pop`);
  const example = ["run", "-q", "--example", "first_picture", join(folder, "large")];
  const server = spawn("cargo", example, { cwd: root, stdio: ["pipe", "pipe", "ignore"] });
  t.after(() => server.kill());
  const { page, drawn, fact } = await open(t, await firstLine(server));
  assert.match(await page.locator("#status").textContent(), /coarse/);
  assert.doesNotMatch(await page.locator("#facts").textContent(), /range/);
  const [run] = await drawn(/^run/);
  assert.equal(run.text, "run   (coarse)");
  assert.deepEqual(await drawn(/\d ranges/), []);
  await page.mouse.move(run.x + 300, run.y);
  assert.match(await page.locator("#tooltip").textContent(), /not read yet/);

  const [{ start_ns: start, end_ns: end }] = eventsOf("large", "--range", "needle");
  await page.evaluate((view) => (location.hash = `view=${view}`), `${start - 100_000}_${end + 100_000}`);
  const needle = await eventually(async () => {
    const found = await drawn(/^needle {3}[\d.]+ ms/);
    assert.equal(found.length, 1);
    return found[0];
  });
  await page.mouse.click(needle.x + 20, needle.y);
  assert.match(await fact("Duration"), new RegExp((end - start).toLocaleString("en")));
  assert.match(await page.locator("#status").textContent(), /coarse/);

  server.stdin.write("\n");
  await page.locator("#facts", { hasText: "16,000,018 ranges" }).waitFor();
  assert.equal(await page.locator("#status").textContent(), "");
  assert.match(await fact("Duration"), new RegExp((end - start).toLocaleString("en")));
});
