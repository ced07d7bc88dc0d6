// Keeps up with a trace that is still being written or read, or whose viewer was started again.

import { wholeView } from "./app.js";

/** @import {App} from "./app.js" */

const PAUSE_MS = 250;

/**
 * A view of the whole trace stays whole, and one at its end moves with the end. Others stay put.
 * @type {(app: App, info: import("./types.js").Info) => Promise<void>}
 */
async function catchUp(app, info) {
  const { info: old, view } = app.state;
  const [wasWhole, whole] = [wholeView(old), wholeView(info)];
  app.update({ info, problem: "" });
  if (view.to >= old.span[1]) {
    const from = view.from <= wasWhole.from ? whole.from : view.from + info.span[1] - old.span[1];
    app.show(from, view.from <= wasWhole.from ? whole.to - whole.from : view.to - view.from);
  }
  const { selected } = app.state;
  const grown = selected?.label.unfinished && (await app.source.nearest(selected, "next"));
  if (grown && app.state.selected === selected) app.update({ selected: grown });
}

/** @param {App} app */
export function follow(app) {
  app.source.onChange((info) => catchUp(app, info));
  let isPolling = false;
  const poll = () => {
    const { follows, coarse } = app.state.info;
    isPolling = Boolean(follows || coarse);
    if (isPolling) setTimeout(() => app.source.info().finally(poll), PAUSE_MS);
  };
  app.watch(["info"], () => isPolling || poll());
}
