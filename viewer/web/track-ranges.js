// Draws a row of ranges. A track's `module` property names the `track-*.js` file that draws it.

import { counted, duration, shown } from "./format.js";
import { ROW_HEIGHT } from "./layout.js";
import { STRIDE } from "./types.js";

/** @import {Brush, RowItems} from "./types.js" */

const HEIGHT = ROW_HEIGHT - 1;
const INK = "#141a23";
const THROTTLED = "#d92b1c";
const NARROWEST_TEXT = 22;
/** However little of a pixel is busy, it stays this visible. */
const FAINTEST = 0.55;

/**
 * The first choice that fits, or else the last one cut short.
 * @param {CanvasRenderingContext2D} context
 * @param {string[]} choices
 * @param {number} room
 */
export function fitted(context, choices, room) {
  const fits = (/** @type {string} */ text) => text.length < room && context.measureText(text).width <= room;
  const whole = choices.find(fits);
  if (whole !== undefined) return whole;
  const letters = [...choices[choices.length - 1].slice(0, room / 4)];
  while (letters.length > 2 && !fits(`${letters.join("")}…`))
    letters.length -= Math.ceil(letters.length / 16);
  return letters.length > 2 ? `${letters.join("")}…` : "";
}

/** @type {(brush: Brush, left: number, right: number) => void} */
function hatch({ context, y }, left, right) {
  context.save();
  context.beginPath();
  context.rect(left, y, right - left, HEIGHT);
  context.clip();
  context.beginPath();
  for (let at = left - HEIGHT; at < right; at += 9) {
    context.moveTo(at, y + HEIGHT);
    context.lineTo(at + HEIGHT, y);
  }
  [context.strokeStyle, context.lineWidth] = ["#ffffff8c", 3];
  context.stroke();
  context.restore();
}

/** @type {(brush: Brush, row: RowItems) => void} */
export function draw(brush, { items, labels }) {
  const { context, x, y, width } = brush;
  const snap = (/** @type {number} */ position) => Math.round(position * devicePixelRatio) / devicePixelRatio;
  let color = "";
  for (let at = 0; at < items.length; at += STRIDE) {
    const [start, end, count, busy] = [items[at], items[at + 1], items[at + 2], items[at + 3]];
    const [left, right] = [snap(Math.max(x(start), -1)), snap(Math.min(x(end), width + 1))];
    if (right < 0 || left > width) continue;
    const label = labels[items[at + 4]];
    const density = count !== 1 && end > start ? Math.min(busy / (end - start), 1) : 1;
    context.globalAlpha = (FAINTEST + (1 - FAINTEST) * density) * (brush.isDimmed(label) ? 0.2 : 1);
    if (color !== label.color) context.fillStyle = color = label.color;
    const length = right - left;
    context.fillRect(left, y, length > 3 ? length - 1 / devicePixelRatio : Math.max(length, 1), HEIGHT);
    if (label.unfinished && count === 1) hatch(brush, left, right);
    if (label.throttled) {
      context.fillStyle = color = THROTTLED;
      context.fillRect(left, y + HEIGHT - 3, Math.max(length - 1, 1), 3);
    }
    if (length < NARROWEST_TEXT) continue;
    const [name, short] = [shown(label.name), shown(label.short)];
    // A coarse bar counts zero. Its length is not that of any range.
    const time = label.unfinished ? "(unfinished)" : duration(end - start);
    const choices =
      count > 1
        ? [counted(count, brush.track.noun)]
        : [...(count ? [`${name}   ${time}`, `${short}   ${time}`] : [`${short}   (coarse)`]), name, short];
    context.fillStyle = color = INK;
    context.fillText(fitted(context, choices, length - 7), left + 4, y + HEIGHT / 2 + 0.5);
  }
}
