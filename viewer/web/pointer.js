// The mouse on the plot: zooming, panning, choosing and hovering.

import { byId, drag, element, swatch } from "./dom.js";
import { counted, duration, exact, qualified, quantity } from "./format.js";
import { RULER_HEIGHT } from "./layout.js";

/** @import {App} from "./app.js" */
/** @import {Plot} from "./plot.js" */

const CLICK_PIXELS = 4;
const PIXELS_PER_LINE = 30;

/** @type {(app: App, plot: Plot, event: PointerEvent) => void} */
function hover(app, plot, event) {
  const [tooltip, item] = [byId("tooltip"), event.buttons ? null : plot.itemAt(event.offsetX, event.offsetY)];
  plot.canvas.style.cursor =
    event.offsetY < RULER_HEIGHT || event.shiftKey ? "col-resize" : item ? "pointer" : "grab";
  tooltip.hidden = !item;
  if (!item) return;
  const { label, count, start, busy } = item;
  const { layout, noun, plot: scale } = app.state.info.tracks[item.track];
  const isMark = layout === "marks";
  const time = isMark
    ? `at ${exact(start)}`
    : label.unfinished
      ? `unfinished after ${duration(busy)}`
      : duration(busy);
  const values = scale && [
    [...new Set([count, busy].map((value) => quantity(value, scale.unit)))].join(" to "),
    scale.description,
  ];
  const words = values
    ? values.filter(Boolean).join(" · ")
    : count > 1
      ? `${counted(count, noun)} here, ${time}`
      : count
        ? time
        : "and perhaps others: this part is not read yet";
  tooltip.replaceChildren(
    swatch(label.color),
    element("b", {}, qualified(label).slice(0, 1000)),
    element(
      "div",
      { className: "dim" },
      [words, label.category, label.throttled && "GPU throttled"].filter(Boolean).join(" · "),
    ),
  );
  tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 4)}px`;
  tooltip.style.top = `${event.clientY + 16}px`;
}

/** @type {(app: App, plot: Plot, event: MouseEvent) => Promise<void>} */
async function select(app, plot, event) {
  const item = plot.itemAt(event.offsetX, event.offsetY);
  if (!item?.count || app.state.info.tracks[item.track].plot) return app.update({ selected: null });
  const place = { track: item.track, row: item.row, start: item.start };
  // A bar of many ranges gives the longest near the pointer. Its ends may touch a long neighbour.
  const [from, to] = [-CLICK_PIXELS, CLICK_PIXELS].map((reach) =>
    Math.min(
      Math.max(plot.timeAt(event.offsetX + reach), item.start + 1),
      Math.max(item.end - 1, item.start + 1),
    ),
  );
  const selected =
    (item.count > 1 && (await app.source.longest(place, { from, to }))) ||
    (await app.source.nearest(place, "next"));
  app.update({ selected, tab: "details", problem: "" });
}

/**
 * @param {App} app
 * @param {Plot} plot
 * @returns {() => number | null} where the pointer is, as a share of the width
 */
export function connectPointer(app, plot) {
  const [{ canvas }, scroller] = [plot, byId("scroller")];
  /** @type {number | null} */
  let anchor = null;
  canvas.addEventListener("pointermove", (event) => {
    anchor = event.offsetX / canvas.clientWidth;
    hover(app, plot, event);
  });
  canvas.addEventListener("pointerleave", () => ([anchor, byId("tooltip").hidden] = [null, true]));
  app.watch(["view", "scroll"], () => (byId("tooltip").hidden = true));

  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const [across, down] = [event.deltaX, event.deltaY].map(
        (delta) => delta * (event.deltaMode ? PIXELS_PER_LINE : 1),
      );
      if (event.shiftKey) scroller.scrollTop += down || across;
      else if (Math.abs(across) > Math.abs(down)) app.pan(across / canvas.clientWidth);
      else app.zoom(Math.exp(down / 350), event.offsetX / canvas.clientWidth);
    },
    { passive: false },
  );

  canvas.addEventListener("pointerdown", (down) => {
    if (down.button !== 0) return;
    const { view, scroll } = app.state;
    const [grabbed, choosesSpan] = [plot.timeAt(down.offsetX), down.shiftKey || down.offsetY < RULER_HEIGHT];
    const spanTo = (/** @type {PointerEvent} */ event) => {
      const [from, to] = [grabbed, plot.timeAt(event.offsetX)]
        .map((time) => Math.max(time, 0))
        .sort((a, b) => a - b);
      return from < to ? { from, to } : null;
    };
    let hasMoved = false;
    drag(
      down,
      (event) => {
        const [across, along] = [event.clientX - down.clientX, event.clientY - down.clientY];
        hasMoved ||= Math.hypot(across, along) >= CLICK_PIXELS;
        if (!hasMoved) return;
        if (choosesSpan) return app.update({ span: spanTo(event), isChoosingSpan: true });
        app.show(view.from - ((view.to - view.from) * across) / canvas.clientWidth, view.to - view.from);
        scroller.scrollTop = scroll - along;
      },
      (event) => {
        const tab = app.state.tab === "flame" ? "flame" : "stats";
        if (choosesSpan) app.update({ span: hasMoved ? spanTo(event) : null, isChoosingSpan: false, tab });
        else if (!hasMoved) select(app, plot, event);
      },
    );
  });
  canvas.addEventListener("dblclick", (event) =>
    select(app, plot, event).then(() => app.state.selected && app.jump(() => app.focus())),
  );
  return () => anchor;
}
