// A real Jupyter kernel profiles cells. Their outputs go into a page as they are, as a trusted notebook's do.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { folder, openPage, python, root, run, viewer } from "./harness.js";

const HOSTILE = "</pre><img/src=x/onerror=alert(1)><script>alert(2)</script>&lt;$x$";
const lines = (...all) => all.join("\n");
const CELLS = {
  load: "%load_ext nvtx_viewer",
  define: lines("import time, nvtx_viewer as nv", "def fetch():", "    time.sleep(0.6)"),
  magic: lines("%%nvtx", "time.sleep(0.6)", "rows = 42", "rows"),
  kept: lines("%%nvtx -o kept.msgpack kept", "", "fetch()"),
  again: "kept",
  block: lines("with nv.record() as trace:", "    time.sleep(0.6)", "trace"),
  rename: lines(
    "def hostile():",
    "    time.sleep(0.6)",
    `name = ${JSON.stringify(`${HOSTILE}\x1b[2J\n9.`)}`,
    "hostile.__code__ = hostile.__code__.replace(co_name=name, co_qualname='f' + name.replace('.', ''))",
  ),
  hostile: lines("%%nvtx", "hostile()"),
  failing: lines("%%nvtx", "fetch()", "rows / 0"),
  misused: lines("%%nvtx --annotate torch", "rows = 0"),
  brief: lines("%%nvtx --sample 2", "rows"),
};

const env = {
  ...process.env,
  PATH: [dirname(viewer), process.env.PATH].join(delimiter),
  PYTHONPATH: [join(root, "python"), process.env.PYTHONPATH].filter(Boolean).join(delimiter),
  PYDEVD_DISABLE_FILE_VALIDATION: "1",
  IPYTHONDIR: join(folder, "ipython"),
  JUPYTER_DATA_DIR: join(folder, "jupyter"),
};
const input = JSON.stringify(Object.values(CELLS));
const printed = execFileSync(python, [join(root, "tests/python/run_cells.py")], { cwd: folder, env, input });
const outputs = Object.fromEntries(JSON.parse(printed).map((all, index) => [Object.keys(CELLS)[index], all]));

const answerOf = (cell) => outputs[cell].find((output) => output.data?.["text/html"]).data;

async function show(t, cell) {
  const file = join(folder, `${cell}.html`);
  writeFileSync(file, `<!doctype html><meta charset="utf-8"><main>${answerOf(cell)["text/html"]}</main>`);
  const page = await openPage(t, pathToFileURL(file).href);
  const text = await page.locator("main").innerText();
  assert.equal(text, answerOf(cell)["text/plain"]);
  return { page, text, flowing: text.replace(/\s+/g, " ") };
}

test("the magic names the cell's line, and the cell keeps its value", async (t) => {
  const { page, flowing } = await show(t, "magic");
  assert.match(await page.locator("b").first().innerText(), /^1\. hot_function costs/);
  assert.match(flowing, / at Cell In\[3\], line 2\b/);
  assert.doesNotMatch(
    flowing,
    /<module>|ipykernel|IPython|asyncio|nvtx_viewer|start-up|ending|--annotate|a range/,
  );
  assert.equal(outputs.magic.at(-1).data["text/plain"], "42");
});

test("a function has the line of the cell that defined it, in the kept trace too", async (t) => {
  assert.match((await show(t, "kept")).flowing, /in fetch, at Cell In\[2\], line 3\b/);
  assert.deepEqual(answerOf("again"), answerOf("kept"));
  const { functions } = JSON.parse(run("stacks", "kept.msgpack", "--format", "json"));
  const places = functions.map(({ name, file, line }) => `${name} ${file} ${line}`);
  assert.ok(places.includes("<module> Cell In[4] 3"), places.join("\n"));
  assert.doesNotMatch(places.join("\n"), /interactiveshell|nvtx_viewer|ipykernel_\d/);
});

test("a block's trace shows the same answer", async (t) => {
  assert.match((await show(t, "block")).flowing, /1\. hot_function .* at Cell In\[6\], line 2\b/);
});

test("a function's name stays text", async (t) => {
  const { page, text } = await show(t, "hostile");
  assert.ok(text.includes(`${HOSTILE}\\u{1b}[2J\\n9`), text);
  const tags = await page.locator("main *").evaluateAll((all) => all.map((element) => element.tagName));
  assert.deepEqual([...new Set(tags)], ["PRE", "B"]);
});

test("a cell that fails gets its answer, and then its error", async (t) => {
  assert.match((await show(t, "failing")).flowing, /in fetch/);
  const { ename, traceback } = outputs.failing.at(-1);
  assert.equal(ename, "ZeroDivisionError");
  assert.match(traceback.at(-2), /In ?\[9\].*line 3/);
});

test("a misuse runs nothing, and a brief cell says why it has no answer", async (t) => {
  assert.match(outputs.misused.map((output) => output.text).join(""), /UsageError: .*--annotate/);
  assert.match((await show(t, "brief")).flowing, /before its first sample/);
  assert.equal(outputs.brief.at(-1).data["text/plain"], "42");
});
