// A span's call tree, each range as wide as its total time. A click widens one to the full width.

import { element, note } from "./dom.js";
import { count, duration, qualified } from "./format.js";

const LEVEL_HEIGHT = 20;
const NARROWEST_SHARE = 0.001;

/** @param {import("./types.js").Stats} stats */
export function flameGraph({ ranges, colors, omitted }) {
  // A parent that began before the span has no time of its own, and is as wide as its children.
  const widths = ranges.map(() => 0);
  for (const [index, { parent, total_ns: total }] of [...ranges.entries()].reverse()) {
    widths[index] = Math.max(widths[index], total ?? 0);
    if (typeof parent === "number") widths[parent] += widths[index];
  }
  /** @type {number[]} */
  const lefts = [];
  /** @type {Map<number, number>} */
  const filled = new Map();
  ranges.forEach(({ parent }, index) => {
    lefts[index] = filled.get(parent ?? -1) ?? lefts[parent ?? -1] ?? 0;
    filled.set(parent ?? -1, lefts[index] + widths[index]);
  });

  const graph = element("div", { className: "flame", role: "group", ariaLabel: "Flame graph" });
  const show = (/** @type {number} */ root) => {
    const [from, length] = root < 0 ? [0, filled.get(-1) || 1] : [lefts[root], widths[root] || 1];
    let deepest = 0;
    graph.replaceChildren(
      ...ranges.flatMap((row, index) => {
        const [left, right] = [
          Math.max((lefts[index] - from) / length, 0),
          Math.min((lefts[index] + widths[index] - from) / length, 1),
        ];
        if (right - left < NARROWEST_SHARE) return [];
        const [depth, words] = [
          row.depth ?? 0,
          row.count ? `${qualified(row)}  ${duration(row.total_ns)}` : qualified(row),
        ];
        deepest = Math.max(deepest, depth);
        const place = {
          left: `${100 * left}%`,
          width: `${100 * (right - left)}%`,
          top: `${depth * LEVEL_HEIGHT}px`,
        };
        return element(
          "button",
          {
            className: "clip",
            onclick: () => show(index === root ? -1 : index),
            title: row.count
              ? `${words}, self ${duration(row.self_ns)}, × ${count(row.count)}`
              : `${words}: no finished instance starts in the span`,
            style: { ...place, background: colors[index] ?? "#b9c2cf", opacity: row.count ? "1" : "0.6" },
          },
          right - left > 0.015 ? words : "",
        );
      }),
    );
    graph.style.height = `${(deepest + 1) * LEVEL_HEIGHT}px`;
  };
  show(-1);
  return element(
    "div",
    {},
    graph,
    omitted ? note(`${count(omitted)} paths are left out; try grouping numbered names.`) : "",
  );
}
