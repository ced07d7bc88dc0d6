// Draws the visible rows. It holds only what they show now, never the trace.

import { byId, sharpContext } from "./dom.js";
import { matches } from "./format.js";
import { drawGutter } from "./gutter.js";
import { Layout, ROW_HEIGHT, RULER_HEIGHT } from "./layout.js";
import { drawGrid, drawRuler } from "./ruler.js";
import { trackKey } from "./tracks.js";
import { STRIDE } from "./types.js";

/** @import {App} from "./app.js" */
/** @import {Placed} from "./layout.js" */
/** @import {Brush, Info, RowId, RowItems} from "./types.js" */

/** Rows and time just off screen are fetched too, so that small moves show no gap. */
const SPARE_HEIGHT = 60;
const SPARE_SHARE = 0.08;
const MOST_ROWS = 4096;
const REACH_PIXELS = 3;
const HATCH_PIXELS = 14;

/** @type {(info: Info, id: RowId) => string} */
const rowName = (info, { track, row }) => `${trackKey(info, track)}.${row}`;

export class Plot {
  canvas = byId("plot");
  #scroller = byId("scroller");
  /** @type {Map<string, RowItems>} */
  #rows = new Map();
  /** @type {Map<string, {draw: (brush: Brush, row: RowItems) => void}>} */
  #modules = new Map();
  /** @type {HTMLElement | null} */
  #revealed = null;
  #fetched = "";
  #isFetching = false;
  #isQueued = false;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.layout = new Layout(app.state, this.#scroller.clientHeight);
    app.watch(["info", "filter", "uncovered", "collapsed", "pinned", "merged"], () => this.#arrange());
    app.watch(["scroll"], () => {
      if (Math.abs(this.#scroller.scrollTop - app.state.scroll) >= 1)
        this.#scroller.scrollTop = app.state.scroll;
    });
    app.watch(["reveals"], () => app.state.reveals && this.#reveal());
    byId("gutter").addEventListener("focusin", (event) =>
      this.#revealName(/** @type {HTMLElement} */ (event.target)),
    );
    app.watch(["view", "scroll", "selected", "linked", "span", "search", "theme"], () => this.#queue());
    this.#scroller.addEventListener("scroll", () => app.update({ scroll: this.#scroller.scrollTop }));
    new ResizeObserver(() => this.#arrange()).observe(this.#scroller);
  }

  /** @param {number} x */
  timeAt(x) {
    const { from, to } = this.app.state.view;
    return Math.round(from + ((to - from) * x) / this.canvas.clientWidth);
  }

  /**
   * The item under a point, or else the nearest within reach.
   * @param {number} x
   * @param {number} y
   */
  itemAt(x, y) {
    const line = this.#visibleLines(0).findLast(
      (found) => y >= found.top && y >= found.y && y < found.y + found.height,
    );
    const time = this.timeAt(x);
    let [nearest, best] = [
      this.timeAt(x + REACH_PIXELS) - time + 1,
      /** @type {{id: RowId, item: Float64Array, row: RowItems} | null} */ (null),
    ];
    for (const id of line?.rows ?? []) {
      const row = this.#rows.get(rowName(this.app.state.info, id));
      for (let at = 0; row && at < row.items.length; at += STRIDE) {
        const distance = Math.max(row.items[at] - time, time - row.items[at + 1], 0);
        if (distance < nearest)
          [nearest, best] = [distance, { id, item: row.items.subarray(at, at + STRIDE), row }];
      }
    }
    if (!best) return null;
    const [start, end, count, busy, label] = best.item;
    return { ...best.id, start, end, count, busy, label: best.row.labels[label] };
  }

  #arrange() {
    this.layout = new Layout(this.app.state, this.#scroller.clientHeight);
    byId("spacer").style.height = `${Math.max(this.layout.height - this.#scroller.clientHeight, 0)}px`;
    this.#queue();
  }

  /**
   * Keeps a line free on each side of a name that the keyboard has reached, so that it can go on.
   * @param {HTMLElement} button
   */
  #revealName(button) {
    if (button === this.#revealed || button.closest(".pinned") || !button.matches(":focus-visible")) return;
    this.#revealed = button;
    const [own, view] = [button.closest(".line"), this.#scroller].map((box) =>
      (box ?? button).getBoundingClientRect(),
    );
    const block = (button.closest(".block") ?? button).getBoundingClientRect();
    const above = own.top - ROW_HEIGHT - view.top - this.layout.top;
    const below = Math.min(block.bottom + ROW_HEIGHT - view.bottom, above);
    this.#scroller.scrollTop += above < 0 ? above : Math.max(below, 0);
  }

  #reveal() {
    const { selected, scroll } = this.app.state;
    const isChosen = (/** @type {RowId} */ id) => id.track === selected?.track && id.row === selected.row;
    const y = selected && this.layout.lines().find((line) => line.rows.some(isChosen))?.y;
    if (!y || y < this.layout.top) return;
    const height = this.#scroller.clientHeight;
    if (y - scroll < this.layout.top || y - scroll + ROW_HEIGHT > height)
      this.#scroller.scrollTop = y - (height + this.layout.top) / 2;
  }

  /**
   * @param {number} spare
   * @param {Placed[]} [blocks]
   */
  #visibleLines(spare, blocks) {
    const height = this.canvas.clientHeight;
    return (blocks ?? this.layout.visible(this.app.state.scroll - spare, height + 2 * spare)).flatMap(
      ({ block, y, isPinned }) => {
        const [top, shift] = isPinned ? [RULER_HEIGHT, y] : [this.layout.top, y - spare];
        const lines = block.lines.filter(
          (line) => shift + line.y + line.height > top - spare && shift + line.y < height + spare,
        );
        return lines.map((line) => ({ ...line, y: shift + line.y, top }));
      },
    );
  }

  #queue() {
    if (this.#isQueued) return;
    this.#isQueued = true;
    this.canvas.ariaBusy = "true";
    requestAnimationFrame(() => {
      this.#isQueued = false;
      this.#fetch();
      this.#draw();
      this.canvas.ariaBusy = String(this.#isFetching);
    });
  }

  /** One request is under way at a time, and the next asks for whatever is wanted by then. */
  async #fetch() {
    const { info, view } = this.app.state;
    const spare = Math.ceil((view.to - view.from) * SPARE_SHARE);
    const span = { from: Math.max(view.from - spare, 0), to: Math.max(view.to + spare, 1) };
    const pixels = Math.ceil((this.canvas.clientWidth * (span.to - span.from)) / (view.to - view.from)) || 1;
    const isActive = (/** @type {RowId} */ { track }) =>
      info.tracks[track].span[0] <= span.to && info.tracks[track].span[1] >= span.from;
    const ids = this.#visibleLines(SPARE_HEIGHT)
      .flatMap((line) => line.rows)
      .filter(isActive)
      .slice(0, MOST_ROWS);
    const wanted = [
      info.version,
      span.from,
      span.to,
      pixels,
      ids.map(({ track, row }) => `${track}.${row}`),
    ].join();
    if (this.#isFetching || wanted === this.#fetched) return;
    [this.#isFetching, this.#fetched] = [true, wanted];
    try {
      for (const name of new Set(info.tracks.map((track) => track.module))) {
        if (!this.#modules.has(name)) this.#modules.set(name, await import(`./track-${name}.js`));
      }
      if (info !== this.app.state.info) return;
      const rows = await this.app.source.rows(ids, span, pixels);
      this.#rows = new Map(rows.map((row, index) => [rowName(info, ids[index]), row]));
    } finally {
      this.#isFetching = false;
      this.#queue();
    }
  }

  /** @param {Brush} brush */
  #drawLink({ context, x, theme }) {
    const { selected, linked, scroll } = this.app.state;
    if (!selected || !linked) return;
    const lines = this.layout.lines();
    context.beginPath();
    for (const { track, row, start } of [selected, linked]) {
      const y = lines.find((line) => line.rows.some((id) => id.track === track && id.row === row))?.y;
      if (y === undefined) return;
      context.arc(
        Math.min(Math.max(x(start), -1e6), 1e6),
        y - (y < this.layout.top ? 0 : scroll) + ROW_HEIGHT / 2,
        2,
        0,
        2 * Math.PI,
      );
    }
    [context.strokeStyle, context.lineWidth] = [theme("accent"), 2];
    context.stroke();
  }

  /** @type {(brush: Brush, height: number) => void} */
  #hatchCoarseTime({ context, x, width, theme }, height) {
    const exact = this.app.state.info.coarse?.exact;
    if (!exact) return;
    const [left, right] = exact.map((time) => Math.min(Math.max(x(time), 0), width));
    context.save();
    context.beginPath();
    context.rect(0, RULER_HEIGHT, left, height);
    context.rect(right, RULER_HEIGHT, width - right, height);
    context.clip();
    context.beginPath();
    for (let at = 0; at < width + height; at += HATCH_PIXELS) {
      context.moveTo(at - height, 0);
      context.lineTo(at, height);
    }
    [context.strokeStyle, context.lineWidth, context.globalAlpha] = [theme("page"), 3, 0.6];
    context.stroke();
    context.restore();
  }

  #draw() {
    const { context, width, height, theme } = sharpContext(this.canvas);
    const { info, view, selected, search, scroll } = this.app.state;
    const x = (/** @type {number} */ time) => ((time - view.from) * width) / (view.to - view.from);
    const text = search.toLowerCase();
    /** @type {Brush} */
    const brush = {
      context,
      x,
      y: 0,
      track: info.tracks[0],
      width,
      theme,
      isDimmed: (label) => text !== "" && !matches(label, text),
    };
    const blocks = this.layout.visible(scroll, height);
    for (const placed of blocks) {
      const { block, y } = placed;
      /** @type {[number, number, number, number] | undefined} */
      let outline;
      context.fillStyle = theme(block.type === "thread" ? "page" : "band");
      context.fillRect(0, y, width, block.height);
      if (block.type === "thread") drawGrid(brush, view, y, block.height);
      context.fillStyle = theme("rule");
      context.fillRect(0, y + block.height - 1, width, 1);
      for (const line of this.#visibleLines(0, [placed])) {
        for (const id of line.rows) {
          const row = this.#rows.get(rowName(info, id));
          if (row)
            this.#modules
              .get(info.tracks[id.track].module)
              ?.draw({ ...brush, y: line.y, track: info.tracks[id.track] }, row);
          context.globalAlpha = 1;
          if (id.track !== selected?.track || id.row !== selected.row) continue;
          const [left, right] = [
            Math.max(x(selected.start), -5),
            Math.min(x(selected.start + selected.duration), width + 5),
          ];
          const grow = Math.max(10 - (right - left), 0) / 2;
          outline = [left - grow, line.y, right - left + 2 * grow, ROW_HEIGHT - 1];
        }
      }
      // Bars are light in both themes, so a light outline needs a dark edge.
      for (const [color, lineWidth] of outline
        ? /** @type {const} */ ([
            ["page", 6],
            ["text", 2],
          ])
        : []) {
        [context.strokeStyle, context.lineWidth] = [theme(color), lineWidth];
        if (outline) context.strokeRect(...outline);
      }
    }
    this.#hatchCoarseTime(brush, height);
    this.#drawLink(brush);
    if (!blocks.length) {
      context.fillStyle = theme("dim");
      context.fillText(
        info.tracks.length ? "No track matches the filter." : "The trace has no events.",
        14,
        RULER_HEIGHT + 20,
      );
    }
    drawGutter(this.app, blocks, drawRuler(brush, this.app.state, height));
  }
}
