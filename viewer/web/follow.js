// Keeps up with a trace that is still being written.

import { wholeView } from "./app.js";
import { trackKey } from "./layout.js";

/** @import {App} from "./app.js" */

const PAUSE_MS = 400;

/**
 * A view of the whole trace stays whole, and one at its end moves with the end. Others stay put.
 * @param {App} app
 */
async function catchUp(app) {
  const info = await app.source.info();
  if (!info) return app.update({ problem: "" });
  const { info: old, view, selected } = app.state;
  const [wasWhole, whole] = [wholeView(old), wholeView(info)];
  const track = selected
    ? info.tracks.findIndex((_, index) => trackKey(info, index) === trackKey(old, selected.track))
    : -1;
  app.update({ info, selected: selected && track >= 0 ? { ...selected, track } : null });
  if (view.to >= old.span[1]) {
    const from = view.from <= wasWhole.from ? whole.from : view.from + info.span[1] - old.span[1];
    app.show(from, view.from <= wasWhole.from ? whole.to - whole.from : view.to - view.from);
  }
  const kept = app.state.selected;
  if (kept?.label.unfinished) app.update({ selected: await app.source.nearest(kept, "next") });
}

/** @param {App} app */
export function follow(app) {
  setTimeout(() => catchUp(app).finally(() => follow(app)), PAUSE_MS);
}
