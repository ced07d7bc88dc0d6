// Round times along the top, and the span that was dragged.

import { duration, exact } from "./format.js";
import { RULER_HEIGHT } from "./layout.js";

/** @import {State} from "./app.js" */
/** @import {Brush, Span} from "./types.js" */

const PIXELS_PER_TICK = 110;
const UNITS = /** @type {const} */ ([
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
]);

/** @type {(view: Span, width: number) => {step: number, times: number[]}} */
function ticks({ from, to }, width) {
  const least = Math.max(((to - from) * PIXELS_PER_TICK) / Math.max(width, 1), 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const times = [];
  for (let time = Math.ceil(Math.max(from, 0) / step) * step; time <= to; time += step) times.push(time);
  return { step, times };
}

/** @type {(brush: Brush, view: Span, top: number, height: number) => void} */
export function drawGrid({ context, x, width, theme }, view, top, height) {
  context.fillStyle = theme("grid");
  for (const time of ticks(view, width).times) context.fillRect(Math.round(x(time)), top, 1, height);
}

/**
 * Far into a trace, ticks count from a round time, which is returned as text.
 * @type {(brush: Brush, state: State, height: number) => string}
 */
export function drawRuler({ context, x, width, theme }, { view, span }, height) {
  const { step, times } = ticks(view, width);
  const round = 10 ** (Math.floor(Math.log10(step)) + 3);
  const origin = Math.floor(Math.max(view.from, 0) / round) * round;
  const [scale, unit] = UNITS.find(([size]) => view.to - origin >= 2 * size) ?? UNITS[3];
  const decimals = Math.max(Math.round(Math.log10(scale)) - Math.floor(Math.log10(step)), 0);
  context.fillStyle = theme("raised");
  context.fillRect(0, 0, width, RULER_HEIGHT);
  context.fillStyle = theme("rule");
  context.fillRect(0, RULER_HEIGHT - 1, width, 1);
  for (const time of times) context.fillRect(Math.round(x(time)), 5, 1, RULER_HEIGHT - 5);
  context.fillStyle = theme("dim");
  for (const time of times) {
    const words = `${origin ? "+" : ""}${((time - origin) / scale).toFixed(decimals)} ${unit}`;
    if (x(time) + 5 + context.measureText(words).width < width)
      context.fillText(words, x(time) + 5, RULER_HEIGHT / 2);
  }
  if (span && span.to >= view.from && span.from <= view.to) {
    const [left, right] = [Math.max(x(span.from), -2), Math.min(x(span.to), width + 2)];
    const words = duration(span.to - span.from);
    const pill = context.measureText(words).width + 12;
    context.fillStyle = theme("wash");
    context.fillRect(left, 0, right - left, height);
    context.fillStyle = theme("accent");
    for (const edge of [left, right]) context.fillRect(Math.round(edge), 0, 1, height);
    context.fillRect((left + right - pill) / 2, 3, pill, RULER_HEIGHT - 7);
    context.fillStyle = theme("page");
    context.fillText(words, (left + right - pill) / 2 + 6, RULER_HEIGHT / 2);
  }
  return origin ? exact(origin) : "";
}
