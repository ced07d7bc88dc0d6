// The panel under the timeline, and which answer it shows.

import { detailsOf } from "./details.js";
import { byId, drag, inputById, note } from "./dom.js";
import { flameGraph } from "./flame.js";
import { duration, exact } from "./format.js";
import { ranksView } from "./ranks.js";
import { statisticsTable } from "./statistics.js";

/** @import {App} from "./app.js" */

/** @param {App} app */
async function answer(app) {
  const { tab, selected, span, group } = app.state;
  if (tab === "details")
    return selected
      ? detailsOf(app, selected)
      : note("Click a range, or press → to select one. Press ? for help.");
  if (tab === "ranks")
    return app.source
      .ranks()
      .then((ranks) => (ranks ? ranksView(app, ranks) : note("No process has a rank.")));
  const stats = await app.source.stats(span, tab === "flame", group);
  if (!stats.ranges.length && (tab === "flame" || !stats.tables.length))
    return note("No finished range starts here.");
  return tab === "flame" ? flameGraph(stats) : statisticsTable(app, stats);
}

/** @param {App} app */
export function connectPanel(app) {
  const [panel, body, group] = [byId("panel"), byId("answer"), inputById("group")];
  const tabs = /** @type {HTMLElement[]} */ ([...panel.querySelectorAll("[role=tab]")]);
  for (const tab of tabs) tab.onclick = () => app.update({ tab: tab.dataset.tab });
  group.onchange = () => app.update({ group: group.checked });
  byId("clear-span").onclick = () => app.update({ span: null });
  byId("tabs").onpointerdown = (down) => {
    const height = panel.offsetHeight;
    if (down.target === down.currentTarget)
      drag(down, (event) => (panel.style.height = `${height + down.clientY - event.clientY}px`));
  };

  // An answer may take a whole pass over the trace, so only one is asked for at a time.
  let [shown, isAsking] = ["", false];
  const refresh = async () => {
    const { info, tab, selected, span, isChoosingSpan } = app.state;
    const question = JSON.stringify([
      info.version,
      tab,
      app.state.group,
      tab === "details" ? selected : span,
    ]);
    if (isAsking || isChoosingSpan || question === shown) return;
    [shown, isAsking, body.ariaBusy] = [question, true, "true"];
    const content = await answer(app).catch((error) => note(error.message));
    const hadFocus = body.contains(document.activeElement);
    body.replaceChildren(content);
    if (hadFocus) byId("scroller").focus();
    [isAsking, body.ariaBusy] = [false, "false"];
    refresh();
  };
  app.watch(["info", "tab", "selected", "span", "isChoosingSpan", "group"], () => {
    const { tab, span } = app.state;
    for (const button of tabs) button.ariaSelected = String(button.dataset.tab === tab);
    const scope = span
      ? `Ranges that start from ${exact(span.from)} to ${exact(span.to)} (${duration(span.to - span.from)})`
      : "Whole trace. Drag on the ruler to choose a span.";
    byId("ranks-tab").hidden = app.state.info.processes.every(({ rank }) => rank === null);
    byId("scope").textContent = tab === "details" || tab === "ranks" ? "" : scope;
    [byId("clear-span").hidden, group.checked] = [!span || tab === "details", app.state.group];
    refresh();
  });
}
