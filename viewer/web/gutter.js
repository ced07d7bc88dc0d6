// The names beside the tracks. Only those on screen exist as elements.

import { byId, element } from "./dom.js";
import { ROW_HEIGHT } from "./layout.js";

/** @import {App} from "./app.js" */
/** @import {Block, Placed} from "./layout.js" */

/** @type {Map<Block, HTMLElement>} */
let shownBlocks = new Map();
const origin = element("div", { id: "origin" });

/** @type {(app: App, block: Block, isPinned: boolean) => HTMLElement} */
function blockElement(app, { key, type, name, detail, badge, lines, height }, isPinned) {
  const { collapsed, merged } = app.state;
  const heading = [
    element(
      "button",
      {
        id: `name ${key}`,
        className: "name clip",
        title: `${name} ${detail}`,
        ariaExpanded: String(!collapsed.includes(key)),
        onclick: () => app.toggle("collapsed", key),
      },
      `${name} `,
      element("span", { className: "dim" }, detail),
    ),
    type === "thread"
      ? element(
          "button",
          {
            id: `pin ${key}`,
            className: "pin",
            title: "Pin to the top",
            ariaLabel: `Pin ${name}`,
            ariaPressed: String(isPinned),
            onclick: () => app.toggle("pinned", key),
          },
          isPinned ? "★" : "☆",
        )
      : badge
        ? element("span", { className: "badge" }, badge)
        : "",
  ];
  const captioned = (lines.length ? lines : [{ y: 3, height: 0, rows: [] }]).filter(
    (line, index) => index === 0 || line.caption,
  );
  // A counter's name gets the lower half of its track, where it has the whole width.
  const isTall = (/** @type {{height: number}} */ line) => line.height > ROW_HEIGHT;
  const lowered = captioned.map((line) => (isTall(line) ? { ...line, y: line.y + ROW_HEIGHT - 2 } : line));
  const placed = isTall(captioned[0])
    ? [{ y: captioned[0].y, domain: undefined, caption: "" }, ...lowered]
    : lowered;
  const rows = placed.map(({ y, domain, caption }, index) =>
    element(
      "div",
      { className: "line", style: { top: `${y}px`, height: `${ROW_HEIGHT - 1}px` } },
      ...(index === 0 ? heading : []),
      domain === undefined
        ? ""
        : element(
            "button",
            {
              className: "caption clip",
              ariaPressed: String(merged.includes(domain)),
              title: merged.includes(domain)
                ? "Show this domain by thread"
                : "Merge this domain across threads",
              onclick: () => app.toggle("merged", domain),
            },
            caption ?? "",
          ),
    ),
  );
  return element(
    "div",
    { className: `block ${type} ${isPinned ? "pinned" : ""}`, style: { height: `${height}px` } },
    ...rows,
  );
}

/** @type {(app: App, blocks: Placed[], originText: string) => void} */
export function drawGutter(app, blocks, originText) {
  const [gutter, focused] = [byId("gutter"), document.activeElement];
  const wanted = new Map(
    blocks.map(({ block, y, isPinned }) => {
      const made = shownBlocks.get(block) ?? blockElement(app, block, isPinned);
      made.style.top = `${y}px`;
      return [block, made];
    }),
  );
  origin.textContent = originText;
  if (
    !origin.isConnected ||
    wanted.size !== shownBlocks.size ||
    blocks.some(({ block }) => !shownBlocks.has(block))
  ) {
    const hadFocus = gutter.contains(focused);
    gutter.replaceChildren(origin, ...wanted.values());
    if (hadFocus)
      (document.getElementById(focused?.id ?? "") ?? byId("scroller")).focus({ preventScroll: true });
  }
  shownBlocks = wanted;
}
