// The title, warnings, search, track filter, theme and help.

import { byId, element, inputById, nameLink } from "./dom.js";
import { count, counted, duration, qualified } from "./format.js";
import { pointerAtRest, refill } from "./input.js";
import { processOf } from "./tracks.js";

/** @import {App} from "./app.js" */

const THEME_KEY = "nvtx-viewer theme";

/** @param {App} app */
function showFacts({ state: { info } }) {
  /** @type {(isMeant: (track: import("./types.js").Track) => boolean) => number} */
  const total = (isMeant) => info.tracks.filter(isMeant).reduce((sum, track) => sum + track.count, 0);
  const [ranges, marks] = [total((track) => track.showsRanges), total((track) => track.layout === "marks")];
  const hosts = [...new Set(info.processes.map((process) => process.host))];
  document.title = `${info.title} · nvtx-viewer`;
  byId("title").textContent = info.title;
  byId("facts").textContent = [
    duration(info.span[1] - info.span[0]),
    !info.coarse && counted(ranges, "range"),
    !info.coarse && marks && counted(marks, "mark"),
    counted(
      new Set(info.tracks.map((track) => track.thread).filter((thread) => info.threads[thread].tid)).size,
      "thread",
    ),
    hosts.length === 1 ? hosts[0] : counted(hosts.length, "host"),
    info.began?.text.slice(0, "YYYY-MM-DD HH:MM:SS".length),
  ]
    .filter(Boolean)
    .join(" · ");
  byId("status").textContent = info.coarse
    ? "Still reading: the hatched time is coarse. Zoom in to have it read first."
    : info.follows && info.live
      ? "● live"
      : "";
}

/** @param {App} app */
function showWarnings(app) {
  const { info, problem } = app.state;
  const open = info.open.map((found) => {
    const { rank } = processOf(info, found.track);
    const words = ` for ${duration(found.duration)}${rank === null ? "" : ` on rank ${rank}`}`;
    return element(
      "span",
      { className: "open" },
      nameLink(qualified(found.label), () => app.goTo(found)),
      words,
    );
  });
  const part = info.part && `Only a part of the trace: ${info.part}`;
  const lines = [
    ...[problem, part, ...info.notes].filter(Boolean).map((message) => element("li", {}, message)),
    ...info.warnings.map(({ code, message }) =>
      element("li", {}, message, ...(code === "unfinished_ranges" ? open : [])),
    ),
  ];
  refill(byId("warnings"), lines, byId("scroller"));
}

/** @param {App} app */
function connectSearch(app) {
  const input = inputById("search");
  input.oninput = () => app.update({ search: input.value });
  app.watch(["search", "filter", "info"], async () => {
    const { search, filter } = app.state;
    if (input.value !== search) input.value = search;
    const { tracks } = app.scope();
    const hits = search ? await app.source.search(search, tracks, null, null) : null;
    const remark = hits?.merged
      ? `, ${count(hits.merged)} of them merged in this file`
      : app.state.info.coarse
        ? " so far"
        : tracks
          ? " in the filter's tracks"
          : "";
    if (search === app.state.search && filter === app.state.filter)
      byId("matches").textContent = hits ? counted(hits.count, "match", "matches") + remark : "";
  });
  const step = (/** @type {boolean} */ backwards) =>
    app.inTurn(async () => {
      const { search, selected } = app.state;
      const direction = backwards ? "previous" : "next";
      if (search) app.goTo((await app.source.search(search, app.scope().tracks, selected, direction)).found);
    });
  input.onkeydown = (event) => void (event.key === "Enter" && step(event.shiftKey));
  byId("next-match").onclick = () => step(false);
  byId("previous-match").onclick = () => step(true);
}

/** @param {App} app */
function connectTheme(app) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  // A sandboxed page, as CI services show artifacts, has no storage.
  const stored = (/** @type {(storage: Storage) => string | null | void} */ use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };
  const apply = (/** @type {string} */ theme) =>
    app.update({ theme: (document.documentElement.dataset.theme = theme) });
  const follow = () =>
    apply(stored((storage) => storage.getItem(THEME_KEY)) || (system.matches ? "dark" : "light"));
  system.onchange = follow;
  follow();
  byId("theme").onclick = () => {
    apply(app.state.theme === "dark" ? "light" : "dark");
    stored((storage) => storage.setItem(THEME_KEY, app.state.theme));
  };
}

/** @param {App} app */
export function connectHeader(app) {
  app.watch(["info"], () => showFacts(app));
  app.watch(["info", "problem"], () => pointerAtRest().then(() => showWarnings(app)));
  connectSearch(app);
  connectTheme(app);
  const [filter, help] = [inputById("filter"), /** @type {HTMLDialogElement} */ (byId("help"))];
  filter.oninput = () => app.update({ filter: filter.value });
  app.watch(["filter"], () => (filter.value = app.state.filter));
  byId("show-help").onclick = () => help.showModal();
  help.onclick = () => help.close();
}
