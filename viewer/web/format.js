// Numbers and names as people read them.

const UNITS = /** @type {const} */ ([
  [3.6e12, "h"],
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
]);

/**
 * Three significant digits.
 * @param {number | null} ns
 */
export function duration(ns) {
  if (ns === null) return "–";
  const unit = UNITS.find(([scale]) => ns >= scale * 0.9995);
  if (!unit) return `${Math.round(ns)} ns`;
  const value = ns / unit[0];
  return `${value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${unit[1]}`;
}

/**
 * Every nanosecond, as seconds.
 * @param {number} ns
 */
export function exact(ns) {
  const digits = String(ns).padStart(10, "0");
  return `${digits.slice(0, -9)}.${digits.slice(-9).replace(/(...)(?=.)/g, "$1\u202f")} s`;
}

/** @param {number} number */
export const count = (number) => number.toLocaleString("en-US");

/**
 * @param {number} number
 * @param {string} one
 */
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

const PREFIXES = /** @type {const} */ ([
  [1e12, "T"],
  [1e9, "G"],
  [1e6, "M"],
  [1e3, "k"],
]);

/**
 * Only a unit that is known to have no prefix gets one.
 * @param {number} value
 * @param {string} unit
 */
export function quantity(value, unit) {
  const symbol = ["byte", "bytes", "B"].includes(unit) ? "B" : unit === "percent" ? "%" : unit;
  const [scale, prefix] = (["B", "Hz", "W", "J"].includes(symbol) &&
    PREFIXES.find(([size]) => Math.abs(value) >= size)) || [1, ""];
  const digits = (value / scale).toLocaleString(
    "en-US",
    Math.abs(value / scale) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 },
  );
  return `${digits} ${prefix}${symbol}`.trim();
}

/** @param {string} style of a track */
export const noun = (style) =>
  style === "mark" ? "mark" : style === "kernel" ? "operation" : style === "launch" ? "call" : "range";

/** @param {string} name */
export const shown = (name) => name || "(no name)";

/** @param {{name: string, domain: string}} named */
export const qualified = ({ name, domain }) => (domain ? `${shown(name)} @${domain}` : shown(name));

/**
 * The rule of the server's search.
 * @param {import("./types.js").Label} label
 * @param {string} text in lower case
 */
export const matches = (label, text) =>
  label.name.toLowerCase().includes(text) || Boolean(label.category?.toLowerCase().includes(text));
