// Records traces, serves them, and opens them in a browser, noting the text drawn on each canvas.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath, pathToFileURL } from "node:url";
import { isFirefox, launch } from "./launch.js";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const viewer = process.env.TEST_PREFIX
  ? join(process.env.TEST_PREFIX, "bin/nvtx-viewer")
  : join(root, "target/release/nvtx-viewer");
export const python = join(root, ".cache/python/bin/python");
export const folder = mkdtempSync(join(tmpdir(), "nvtx-browser-"));
process.env.XDG_CACHE_HOME = join(folder, "cache");
const browser = await launch();
const children = [];
const PATIENCE_MS = Number(process.env.TEST_PATIENCE_MS ?? 30_000);

after(async () => {
  await browser.close();
  children.forEach((child) => child.kill());
  rmSync(folder, { recursive: true });
});

export const run = (...words) =>
  execFileSync(viewer, words, { cwd: folder, encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 28 });

export const eventsOf = (...words) =>
  run("export", "--format", "jsonl", ...words)
    .trim()
    .split("\n")
    .map(JSON.parse);

export function compile(source, ...flags) {
  const program = join(folder, source.replace(/.*\/|\.c$/g, ""));
  execFileSync("cc", [
    "-O1",
    "-D_GNU_SOURCE",
    "-pthread",
    `-I${root}/.cache/nvtx/13/include`,
    join(root, source),
    "-o",
    program,
    "-ldl",
    ...flags,
  ]);
  return program;
}

/** Records the puppet's script on the simulated GPU. */
export function simulate(trace, script, ...flags) {
  // With -p, cargo would choose other features than it did for the tests, and compile the viewer again.
  const example = ["run", "-q", "--example", "simulate", "--"];
  execFileSync("cargo", [...example, script, ...flags, "-o", join(folder, trace)], { cwd: root });
}

export function start(...words) {
  const child = spawn(viewer, words, { cwd: folder, stdio: ["pipe", "pipe", "ignore"] });
  children.push(child);
  return child;
}

export const firstLine = async (child) => (await once(createInterface(child.stdout), "line"))[0];

export const serve = (...words) => firstLine(start("view", "--no-open", ...words));

/** Exports a trace as a page, and returns its URL. */
export function exported(trace, ...flags) {
  const file = `${trace}${flags.join("")}.html`;
  run("export", trace, "-o", file, ...flags);
  return pathToFileURL(join(folder, file)).href;
}

export const placesOf = async (trace) =>
  Object.entries({ served: await serve(trace), offline: exported(trace) });

/** The digits of a time in Details. */
export const nanoseconds = (text) => Number(text.replace(/.*\(|\D/g, ""));

/** Records `tests/programs/puppet.c` as it carries out a script. */
export async function record(trace, script, ...flags) {
  const child = start("record", "-o", trace, ...flags, "--", compile("tests/programs/puppet.c"));
  child.stdin.end(`${script.replaceAll("; ", "\n")}\n`);
  await once(child, "exit");
}

/** Retries until `check` stops throwing. */
export async function eventually(check) {
  for (const deadline = performance.now() + PATIENCE_MS; ; ) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() >= deadline) throw error;
      await sleep(100);
    }
  }
}

function keepDrawnText() {
  const context = CanvasRenderingContext2D.prototype;
  const { reset, fillText } = context;
  context.reset = function () {
    this.canvas.drawn = [];
    reset.call(this);
  };
  context.fillText = function (text, x, y) {
    this.canvas.drawn.push({ text, x, y });
    fillText.call(this, text, x, y);
  };
}

/** Opens a page. The test fails if it logs an error that is not `expected`, or asks another host for anything. */
export async function openPage(test, url, { expected, ...options } = {}) {
  const context = await browser.newContext({ viewport: { width: 1400, height: 850 }, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const [page, faults] = [await context.newPage(), []];
  // Firefox also reports the rejection that the page expects, and cancels.
  const isCancelled = (error) => isFirefox && error.message.includes("has been read again");
  page.on("pageerror", (error) => isCancelled(error) || faults.push(error.stack));
  page.on(
    "console",
    (message) => message.type() === "error" && !message.text().includes("409") && faults.push(message.text()),
  );
  page.on(
    "request",
    (request) => /^(data:|file:|http:\/\/127\.0\.0\.1:)/.test(request.url()) || faults.push(request.url()),
  );
  test.after(async () => {
    if (process.env.TEST_PICTURES)
      await page.screenshot({
        path: join(process.env.TEST_PICTURES, `${test.name.replace(/\W+/g, "-").slice(0, 60)}.png`),
      });
    await context.close();
    assert.deepEqual(
      faults.filter((fault) => !expected?.test(fault)),
      [],
    );
  });
  await page.addInitScript(keepDrawnText);
  await page.goto(url);
  return page;
}

/** Opens a timeline as `openPage` does, and returns functions that inspect it. */
export async function open(test, url, options = {}) {
  const page = await openPage(test, url, options);
  const plot = page.locator("#plot");
  const settled = () => page.locator("#plot[aria-busy=false]").waitFor();
  await settled();

  /** The text on the plot that matches, with its place on the page. */
  const drawn = async (pattern) => {
    await settled();
    const box = await plot.boundingBox();
    const texts = await plot.evaluate((canvas) => canvas.drawn);
    return texts
      .filter(({ text }) => pattern.test(text))
      .map(({ text, x, y }) => ({ text, x: box.x + x, y: box.y + y }));
  };
  /** The colours of one line of pixels across the plot. */
  const pixels = async (pageY) => {
    await settled();
    return plot.evaluate((canvas, y) => {
      const { data } = canvas
        .getContext("2d")
        .getImageData(0, (y - canvas.getBoundingClientRect().y) * devicePixelRatio, canvas.width, 1);
      return Array.from(
        { length: canvas.width },
        (_, x) => `#${[0, 1, 2].map((part) => data[4 * x + part].toString(16).padStart(2, "0")).join("")}`,
      );
    }, pageY);
  };
  const table = (name) =>
    page
      .getByRole("table", { name })
      .locator("tbody tr")
      .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.title || cell.textContent)));
  const fact = (term) => page.locator(`#answer dt:text-is("${term}") + dd`).textContent();
  const address = (key) => new URLSearchParams(new URL(page.url()).hash.slice(1)).get(key);
  return { page, plot, drawn, pixels, table, fact, address };
}
