// What only some events have, on the served page and on the exported file.

import assert from "node:assert/strict";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { eventually, folder, open, record, root, run, serve } from "./harness.js";

async function placesOf(trace) {
  run("export", trace, "-o", `${trace}.html`);
  return Object.entries({ served: await serve(trace), offline: pathToFileURL(`${folder}/${trace}.html`).href });
}

await record("measured", "push step; push fill; touch 3000; burst 50000; pop; start wait; sleep 30; end 0; pop",
  "--metrics", "cpu:time,cpu:page-faults", "--metric-ranges", "fill,wait");
const events = run("export", "measured", "--format", "jsonl", "--range", "fill").trim().split("\n").map(JSON.parse);

for (const [place, url] of await placesOf("measured")) {
  test(`${place}: metrics show in the statistics and on their range, and measuring has a track`, async (t) => {
    const { page, table, fact } = await open(t, url, { offline: place === "offline" });
    const faults = `${events[0].metrics["cpu:page-faults"].toLocaleString("en-US")} fault`;
    await page.getByRole("button", { name: "measuring", exact: true }).waitFor();
    await eventually(async () => assert.equal((await table("metric")).find(([range, metric]) => range === "fill" && metric === "cpu:page-faults")[2], faults));
    assert.deepEqual((await table("Statistics")).map(([name]) => name).sort(), ["burst", "fill", "step", "wait start/end"]);
    await page.getByRole("button", { name: "fill", exact: true }).click();
    await eventually(async () => assert.ok((await fact("cpu:page-faults")).startsWith(faults)));
    await page.getByRole("tab", { name: "Statistics" }).click();
    await page.getByRole("button", { name: "wait", exact: true }).click();
    await eventually(async () => assert.ok(parseFloat(await fact("CPU busy")) < 20));
  });
}

run("record", "-o", "python", "--", `${root}/.cache/python/bin/python`, "-c", `
import numpy, nvtx, time
queue = nvtx.get_domain().get_counter("queue", int, semantics=nvtx.CounterSemantics(unit="jobs", max=12))
with nvtx.annotate("load", payload=numpy.array((7, "<b>"), dtype=[("rows", "i4"), ("file", "U3")])):
    for length in (3, 9):
        queue.sample(length)
        time.sleep(0.2)
`);

for (const [place, url] of await placesOf("python")) {
  test(`${place}: a counter is plotted and summarised, and a payload shows its fields`, async (t) => {
    const { page, drawn, table, fact } = await open(t, url, { offline: place === "offline" });
    const [scale] = await drawn(/^12 jobs$/);
    await page.mouse.move(scale.x - 200, scale.y + 15);
    assert.match(await page.locator("#tooltip").textContent(), /queue.*9 jobs/);
    await eventually(async () => assert.deepEqual((await table("counter"))[0].slice(0, 4), ["queue", "2", "3 jobs", "6 jobs"]));
    await page.getByRole("button", { name: "load", exact: true }).click();
    await eventually(async () => assert.deepEqual([await fact("rows"), await fact("file")], ["7", "<b>"]));
  });
}
