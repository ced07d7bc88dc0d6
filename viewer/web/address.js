// Keeps the view in the address, so that a link reopens it and Back undoes a jump.

import { defaults, openingView } from "./app.js";
import { trackKey, trackWithKey } from "./tracks.js";

/** @import {App} from "./app.js" */

const LISTS = /** @type {const} */ (["collapsed", "pinned", "merged"]);
const WRITE_DELAY_MS = 120;

/** @param {string | null} text */
function parseSpan(text) {
  const [from, to] = (text ?? "").split("_").map(Number);
  return Number.isSafeInteger(from) && Number.isSafeInteger(to) && from < to ? { from, to } : null;
}

/** @type {(app: App, given: URLSearchParams) => Promise<import("./types.js").Found | null>} */
async function selection(app, given) {
  const track = trackWithKey(app.state.info, given.get("track"));
  const place = { track, row: Number(given.get("row")), start: Number(given.get("start")) };
  const found = track < 0 ? null : await app.source.nearest(place, "next").catch(() => null);
  return found?.start === place.start ? found : null;
}

/**
 * A first picture may lack the range that a link names, so each later one is asked.
 * @type {(app: App, given: URLSearchParams) => void}
 */
function selectOnceRead(app, given) {
  let isAwaited = true;
  app.watch(["info"], async () => {
    const { coarse } = app.state.info;
    const selected = isAwaited && (await selection(app, given));
    if (selected && isAwaited && !app.state.selected) app.update({ selected });
    isAwaited &&= !app.state.selected && coarse !== null;
  });
}

/** @param {App} app */
async function read(app) {
  const given = new URLSearchParams(location.hash.slice(1));
  const { info } = app.state;
  const view = parseSpan(given.get("view")) ?? openingView(info);
  app.update({
    selected: await selection(app, given),
    span: parseSpan(given.get("span")),
    search: given.get("search") ?? "",
    filter: given.get("filter") ?? "",
    tab: given.get("tab") ?? defaults(info).tab,
    group: given.has("group") ? given.get("group") === "true" : defaults(info).group,
    ...Object.fromEntries(LISTS.map((list) => [list, given.getAll(list)])),
  });
  app.show(view.from, view.to - view.from);
  app.update({ uncovered: app.state.selected, scroll: Number(given.get("scroll")) || 0 });
  if (info.coarse && given.has("track")) selectOnceRead(app, given);
}

/** @type {(app: App, isJump: boolean) => void} */
function write({ state }, isJump) {
  const { info, view, selected, span } = state;
  const usual = openingView(info);
  const entries = [
    ["view", view.from === usual.from && view.to === usual.to ? "" : `${view.from}_${view.to}`],
    ["scroll", state.scroll ? String(Math.round(state.scroll)) : ""],
    ["span", span ? `${span.from}_${span.to}` : ""],
    ["search", state.search],
    ["filter", state.filter],
    ["tab", state.tab === defaults(info).tab ? "" : state.tab],
    ["group", state.group === defaults(info).group ? "" : String(state.group)],
  ].filter(([, value]) => value);
  if (selected)
    entries.push(
      ["track", trackKey(info, selected.track)],
      ["row", `${selected.row}`],
      ["start", `${selected.start}`],
    );
  for (const list of LISTS) entries.push(...state[list].map((key) => [list, key]));
  // A notebook's frame has no address.
  const hash = `${new URLSearchParams(entries)}`;
  if (location.protocol !== "about:" && hash !== location.hash.slice(1))
    history[isJump ? "pushState" : "replaceState"](null, "", `#${hash}`);
}

/** @param {App} app */
export async function connectAddress(app) {
  await read(app);
  let timer = 0;
  addEventListener("hashchange", () => {
    clearTimeout(timer);
    read(app);
  });
  // The place that is left is written before the jump, and the new one right after it.
  app.watch(["jumps"], () => {
    write(app, false);
    queueMicrotask(() => write(app, app.state.jumps > 0));
  });
  app.watch(["view", "scroll", "selected", "span", "search", "filter", "tab", "group", ...LISTS], () => {
    clearTimeout(timer);
    timer = setTimeout(() => write(app, false), WRITE_DELAY_MS);
  });
}
