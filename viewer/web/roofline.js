// Measured ranges and kernels under the limits of the GPU's memory and arithmetic, on logarithmic axes.

import { element } from "./dom.js";
import { qualified, quantity } from "./format.js";

/** @import {App} from "./app.js" */
/** @import {Roofline, RooflinePoint, StatsRow} from "./types.js" */

const [WIDTH, HEIGHT] = [640, 230];
const MARGIN = { left: 78, right: 30, top: 14, bottom: 34 };
/** Further points have their names only as tips. */
const POINTS_NAMED = 12;
const LINE_HEIGHT = 12;

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => SVGElement} */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, `${value}`));
  made.append(...children);
  return made;
}

/** @type {(values: number[], from: number, to: number) => {ticks: number[], at: (value: number) => number}} */
function scale(values, from, to) {
  const powers = values.map(Math.log10);
  const [least, most] = [Math.floor(Math.min(...powers) - 0.3), Math.ceil(Math.max(...powers) + 0.2)];
  return {
    ticks: Array.from({ length: most - least + 1 }, (_, index) => 10 ** (least + index)),
    at: (value) => from + ((to - from) * (Math.log10(value) - least)) / (most - least),
  };
}

/** @type {(point: RooflinePoint) => string} */
function shareInWords({ bound, roof, share_of_limit: share }) {
  if (share === null) return "";
  const limit = bound === "compute" ? roof : bound === "memory" ? "memory" : "nearest";
  return `, ${Math.round(100 * share)}% of the ${limit} limit`;
}

/** @type {(app: App, roofline: Roofline, rows: StatsRow[], colors: (string | null)[]) => HTMLElement} */
export function rooflineChart(app, roofline, rows, colors) {
  const { points, shortNames, peak_bytes_per_second: bytes } = roofline;
  const [left, right, top, bottom] = [MARGIN.left, WIDTH - MARGIN.right, MARGIN.top, HEIGHT - MARGIN.bottom];
  const roofs = roofline.roofs
    .filter(({ name }) => points.some((point) => point.roof === name))
    .sort((a, b) => b.flop_per_second - a.flop_per_second);
  const peaks = roofs.map((roof) => roof.flop_per_second);
  const x = scale(
    [
      ...points.map((point) => point.flop_per_byte),
      ...(bytes === null ? [] : peaks.map((flop) => flop / bytes)),
    ],
    left,
    right,
  );
  const y = scale([...points.map((point) => point.flop_per_second), ...peaks], bottom, top);
  /** @type {(x: number, y: number, anchor: string, words: string) => SVGElement} */
  const label = (x, y, anchor, words) => shape("text", { x, y, "text-anchor": anchor }, words);
  const parts = [
    ...x.ticks.flatMap((tick) => [
      shape("path", { class: "grid", d: `M${x.at(tick)} ${top}V${bottom}` }),
      label(x.at(tick), bottom + 13, "middle", `${Number(tick.toPrecision(1))}`),
    ]),
    ...y.ticks.flatMap((tick) => [
      shape("path", { class: "grid", d: `M${left} ${y.at(tick)}H${right}` }),
      label(left - 5, y.at(tick) + 4, "end", quantity(tick, "flop/second")),
    ]),
    label((left + right) / 2, HEIGHT - 4, "middle", "operations for each byte of GPU memory moved"),
  ];
  if (bytes !== null && roofs.length > 0) {
    const first = Math.max(x.ticks[0], y.ticks[0] / bytes);
    const highest = peaks[0];
    const slope = `M${x.at(first)} ${y.at(first * bytes)}L${x.at(highest / bytes)} ${y.at(highest)}`;
    const levels = peaks.map((flop) => `M${x.at(flop / bytes)} ${y.at(flop)}H${right}`);
    parts.push(
      shape("path", { class: "roof", d: slope + levels.join("") }),
      label(x.at(highest / bytes) - 14, y.at(highest), "end", `memory ${quantity(bytes, "byte/second")}`),
    );
    // Roofs of nearly the same height have their names one below the other.
    let labelY = -Infinity;
    for (const { name, flop_per_second: flop } of roofs) {
      labelY = Math.max(y.at(flop) - 4, labelY + LINE_HEIGHT);
      parts.push(label(right, labelY, "end", `${name} ${quantity(flop, "flop/second")}`));
    }
  }
  /** @type {number[][]} */
  const named = [];
  points.forEach((point, index) => {
    const row = rows.findIndex(({ name, domain }) => name === point.range && domain === point.domain);
    const [cx, cy, range] = [x.at(point.flop_per_byte), y.at(point.flop_per_second), qualified(rows[row])];
    const name = point.kernel === null ? range : `${shortNames[index]} in ${range}`;
    const share = shareInWords(point);
    const tip = shape("title", {}, `${name}: ${quantity(point.flop_per_second, "flop/second")}${share}`);
    const dot = shape(
      "circle",
      { cx, cy, r: point.kernel === null ? 5 : 3, fill: colors[row] ?? "gray" },
      tip,
    );
    dot.onclick = () =>
      app.inTurn(async () =>
        app.goTo(await app.source.longestNamed(rows[row], { ...app.scope(), group: app.state.group })),
      );
    parts.push(dot);
    const isCrowded = named.some(([x, y]) => Math.abs(y - cy) < LINE_HEIGHT && Math.abs(x - cx) < 150);
    if (named.length >= POINTS_NAMED || isCrowded) return;
    named.push([cx, cy]);
    const side = cx > right - 150 ? -1 : 1;
    parts.push(
      label(
        cx + 8 * side,
        cy + LINE_HEIGHT,
        side > 0 ? "start" : "end",
        name.replace(/(?<=^.{28}).{2,}/su, "…"),
      ),
    );
  });
  const picture = shape(
    "svg",
    { width: WIDTH, height: HEIGHT, role: "img", "aria-label": "Roofline" },
    ...parts,
  );
  return element("div", { className: "roofline" }, picture);
}
