// Links, history, the keyboard, and pins and filters among hundreds of threads.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { test } from "node:test";
import { eventsOf, eventually, firstLine, nanoseconds, open, python, run, serve, start } from "./harness.js";

const THREADS = `
import ctypes, nvtx, threading, time
def work(number):
    ctypes.CDLL(None).prctl(15, f"worker-{number:03}".encode(), 0, 0, 0)
    everyone.wait()
    for _ in range(12):
        with nvtx.annotate(f"task {number:03}", domain="io"), nvtx.annotate("inner", domain="io"): time.sleep(0.03)
        with nvtx.annotate("idle"): pass
everyone = threading.Barrier(300)
with nvtx.annotate("main"):
    threads = [threading.Thread(target=work, args=(number,)) for number in range(300)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
`;
run("record", "-o", "fresh/folder/%h.msgpack", "--", python, "-c", THREADS);
const trace = "fresh/folder";
const url = await serve(trace);
const small = { viewport: { width: 1280, height: 720 } };

const names = async (page) =>
  (await page.locator("#gutter .thread .name").allTextContents()).map((name) => name.replace(/ \d*$/, ""));
const scrollTo = (page, top) =>
  page.locator("#scroller").evaluate((scroller, to) => (scroller.scrollTop = to), top);
const box = (page, name) => page.getByRole("searchbox", { name });

async function search(page, text) {
  await box(page, "Search names").fill(text);
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: text, exact: true }).waitFor();
}

test("Back undoes a jump, and Forward makes it again", async (t) => {
  const { page, address } = await open(t, url);
  await search(page, "task 200");
  await page.locator("#scroller").focus();
  await page.keyboard.press("f");
  await eventually(() => assert.notEqual(address("view"), null));
  const focused = address("view");
  await page.evaluate(() => history.back());
  await eventually(() => assert.notEqual(address("view"), focused));
  await page.evaluate(() => history.back());
  await page.getByRole("table", { name: "Statistics" }).waitFor();
  await eventually(async () => assert.ok((await names(page)).includes("worker-000")));
  await page.evaluate(() => history.forward());
  await page.getByRole("heading", { name: "task 200", exact: true }).waitFor();
});

test("a link outlives a restart, and so does the open page", async (t) => {
  const first = start("view", "--no-open", trace, "--domain", "io");
  const link = await firstLine(first);
  const { page } = await open(t, link, { expected: /ERR_CONNECTION_REFUSED/ });
  first.kill();
  await once(first, "exit");
  assert.equal(await serve(trace, "--port", new URL(link).port), link);
  await search(page, "task 100");
  await page.reload();
  await page.getByRole("heading", { name: "task 100", exact: true }).waitFor();
});

test("a link works through a forwarded port", async (t) => {
  const forwarder = createServer((near) => {
    const far = connect(Number(new URL(url).port), "127.0.0.1");
    [near, far].forEach((socket) => socket.on("error", () => socket.destroy()).unref());
    near.pipe(far).pipe(near);
  });
  await once(forwarder.listen(0, "127.0.0.1").unref(), "listening");
  const { page } = await open(t, url.replace(/:\d+/, `:${forwarder.address().port}`));
  await search(page, "task 007");
});

test("a link opens at the rows that were on screen, although its selection is not among them", async (t) => {
  const { page, address } = await open(t, url);
  await search(page, "task 200");
  await scrollTo(page, 2000);
  await eventually(() => assert.equal(address("scroll"), "2000"));
  const again = await open(t, page.url());
  await again.page.getByRole("heading", { name: "task 200", exact: true }).waitFor();
  assert.deepEqual(await names(again.page), await names(page));
});

test("Esc in the search or the filter takes it out of force", async (t) => {
  const { page, address } = await open(t, url);
  for (const [name, key] of [
    ["Filter tracks", "filter"],
    ["Search names", "search"],
  ]) {
    await box(page, name).fill("worker-250");
    await eventually(() => assert.equal(address(key), "worker-250"));
    await page.keyboard.press("Escape");
    await eventually(async () =>
      assert.deepEqual([address(key), await box(page, name).inputValue()], [null, ""]),
    );
  }
  assert.ok((await names(page)).includes("worker-000"));
});

test("pins never fill the view", async (t) => {
  const { page, drawn } = await open(t, url, small);
  const reachesTheEnd = async () => {
    await scrollTo(page, 1e6);
    await eventually(async () => {
      await page.getByRole("button", { name: /^\W*worker-299 \d/ }).click({ trial: true, timeout: 500 });
    });
    await scrollTo(page, 0);
  };
  for (const number of [0, 1, 2, 3, 4, 5]) {
    await box(page, "Filter tracks").fill(`worker-00${number}`);
    await page.getByRole("button", { name: `Pin worker-00${number}` }).dispatchEvent("click");
  }
  await box(page, "Filter tracks").fill("");
  await reachesTheEnd();

  const merged = await open(t, `${url}#merged=io`, small);
  await merged.page.getByRole("button", { name: "Pin all threads" }).click();
  await scrollTo(merged.page, 1e6);
  await merged.page.getByRole("button", { name: /^\W*worker-299 \d/ }).click();
  await eventually(async () => assert.notDeepEqual(await drawn(/^task 000/), []));
});

test("pins, the filter, merging and search work together", async (t) => {
  const { page, drawn, address, fact } = await open(t, url);
  await page.getByRole("button", { name: "Pin worker-001" }).click();
  await scrollTo(page, 3000);
  await eventually(() => assert.equal(address("scroll"), "3000"));
  await box(page, "Filter tracks").fill("worker-2");
  await eventually(async () =>
    assert.deepEqual((await names(page)).toSorted().slice(0, 2), ["worker-001", "worker-200"]),
  );
  for (const filter of ["worker-120, worker-250", "worker-120 worker-250"]) {
    await box(page, "Filter tracks").fill(filter);
    await eventually(async () =>
      assert.deepEqual((await names(page)).toSorted(), ["worker-001", "worker-120", "worker-250"]),
    );
  }
  await page.getByRole("button", { name: "io", exact: true }).first().click();
  await page.getByRole("button", { name: "Pin all threads" }).waitFor();
  await eventually(async () => assert.notDeepEqual(await drawn(/^task 001/), []));
  await search(page, "inner");
  assert.match(await fact("Thread"), /worker-(120|250)/);
  assert.match(await page.locator("#matches").textContent(), /^24 matches/);
});

test("Tab reaches the statistics in a few stops, and arrows go through the tracks", async (t) => {
  const { page, drawn } = await open(t, url, small);
  await page.getByRole("table", { name: "Statistics" }).waitFor();
  const ruler = await drawn(/^\d+(\.\d+)? m?s$/);
  const isIn = (selector) => page.evaluate((part) => Boolean(document.activeElement.closest(part)), selector);
  let stops = 0;
  for (; !(await isIn("#gutter")); stops++) await page.keyboard.press("Tab");
  for (let press = 0; press < 40; press++) await page.keyboard.press("ArrowDown", { delay: 40 });
  assert.ok(!(await names(page)).includes("worker-000"));
  for (; !(await isIn(".statistics tbody")) && stops < 60; stops++) await page.keyboard.press("Tab");
  assert.ok(stops <= 14, `${stops} stops`);
  assert.deepEqual(await drawn(/^\d+(\.\d+)? m?s$/), ruler);
});

test("ten quick presses move ten ranges, and the outline stands out in the dark", async (t) => {
  const { page, fact, drawn, pixels } = await open(t, url);
  await search(page, "task 000");
  await page.locator("#scroller").focus();
  await page.evaluate(() => {
    for (let press = 0; press < 10; press++)
      document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true }));
  });
  const tasks = eventsOf(trace, "--range", "task 000").toSorted((a, b) => a.start_ns - b.start_ns);
  await eventually(async () => assert.equal(nanoseconds(await fact("Start")), tasks[10].start_ns));
  await page.keyboard.type("tf");
  await eventually(async () => {
    const [bar] = (await drawn(/^task 000/)).slice(-2);
    assert.match((await pixels(bar.y - 5)).join(""), /#14181f(#\w{6})?#dfe5ee(#\w{6}){0,2}#14181f/);
  });
});
