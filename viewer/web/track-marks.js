// Draws a row of marks.

import { shown } from "./format.js";
import { ROW_HEIGHT } from "./layout.js";
import { fitted } from "./track-ranges.js";
import { STRIDE } from "./types.js";

/** @import {Brush, RowItems} from "./types.js" */

const REACH = 4;

/** @type {(brush: Brush, row: RowItems) => void} */
export function draw({ context, x, y, width, theme, isDimmed }, { items, labels }) {
  const [middle, ink] = [y + (ROW_HEIGHT - 1) / 2, theme("dim")];
  [context.strokeStyle, context.lineWidth] = [ink, 0.7];
  for (let at = 0; at < items.length; at += STRIDE) {
    const [left, label] = [x(items[at]), labels[items[at + 4]]];
    if (left < -REACH || left > width + REACH) continue;
    const next =
      at + STRIDE < items.length ? Math.min(x(items[at + STRIDE]), width + 2 * REACH) : width + 2 * REACH;
    context.globalAlpha = isDimmed(label) ? 0.2 : 1;
    context.fillStyle = label.color;
    const isCoarse = items[at + 2] === 0;
    if (isCoarse || (next - left < REACH && at > 0 && left - x(items[at - STRIDE]) < REACH)) {
      context.fillRect(left, middle - REACH, Math.max(x(items[at + 1]) - left, 1), 2 * REACH);
      continue;
    }
    const diamond = new Path2D(`M${left} ${middle - 6}l${REACH} 6 ${-REACH} 6 ${-REACH} -6z`);
    context.fill(diamond);
    context.stroke(diamond);
    const room = next - left - 4 * REACH;
    context.fillStyle = ink;
    if (room > 20)
      context.fillText(
        fitted(context, [shown(label.name), shown(label.short)], room),
        left + 2 * REACH,
        middle + 0.5,
      );
  }
}
