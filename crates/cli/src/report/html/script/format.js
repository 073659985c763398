// Numbers and names for people, as the terminal has them.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const BRIEF = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @type {[number, string][]} */
const TIMES = [
  [1e9, " s"],
  [1e6, " ms"],
  [1e3, " µs"],
  [0, " ns"],
];
/** @type {[number, string][]} */
const PREFIXES = [
  [1e12, "T"],
  [1e9, "G"],
  [1e6, "M"],
  [1e3, "K"],
  [0, ""],
];

/** @param {number} value @param {[number, string][]} steps @param {(value: number) => string} digits */
function inSteps(value, steps, digits) {
  const [size, suffix] = steps.find(([size]) => Math.abs(value) >= size) ?? [0, ""];
  return digits(value / (size || 1)) + suffix;
}

/**
 * A value in full, with its unit.
 * @param {number} value @param {string | null} [unit]
 */
function amount(value, unit) {
  if (unit === "ns") return inSteps(value, TIMES, (time) => time.toFixed(Math.abs(value) < 1e3 ? 0 : 3));
  const digits = Number.isInteger(value) || Math.abs(value) >= 1e4 ? WHOLE : ROUGH;
  return digits.format(value) + (unit ? ` ${unit}` : "");
}

/**
 * A value for an axis or a legend.
 * @param {number} value @param {string | null} [unit]
 */
const brief = (value, unit) => inSteps(value, unit === "ns" ? TIMES : PREFIXES, BRIEF.format);

/** @param {number} part @param {number} whole */
const percent = (part, whole) => (whole > 0 ? `${((100 * part) / whole).toFixed(1)}%` : "");

/** @param {number} number @param {string} noun */
const counted = (number, noun) => `${amount(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string} path */
const fileName = (path) => path.slice(path.lastIndexOf("/") + 1);
