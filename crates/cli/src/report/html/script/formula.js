// The formulas of metrics, as `hwtally-pmu` prints them, with `x0`, `x1` and so on for inputs.

/** @typedef {(input: (index: number) => number) => number} Formula It gives NaN for no value. */

/** @param {(a: number, b: number) => boolean} holds @returns {(a: number, b: number) => number} */
const comparison = (holds) => (a, b) => (Number.isNaN(a + b) ? NaN : Number(holds(a, b)));

/**
 * From the loosest to the tightest.
 * @type {Record<string, (a: number, b: number) => number>[]}
 */
const OPERATORS = [
  { "|": comparison((a, b) => a !== 0 || b !== 0) },
  { "^": comparison((a, b) => (a !== 0) !== (b !== 0)) },
  { "&": comparison((a, b) => a !== 0 && b !== 0) },
  {
    "<": comparison((a, b) => a < b),
    "<=": comparison((a, b) => a <= b),
    ">": comparison((a, b) => a > b),
    ">=": comparison((a, b) => a >= b),
    "==": comparison((a, b) => a === b),
    "!=": comparison((a, b) => a !== b),
  },
  { "+": (a, b) => a + b, "-": (a, b) => a - b },
  {
    "*": (a, b) => a * b,
    "/": (a, b) => (b === 0 ? NaN : a / b),
    "%": (a, b) => Math.trunc(a) % Math.trunc(b),
  },
];

/** @type {Record<string, (...values: number[]) => number>} */
const FORMULA_FUNCTIONS = {
  min: Math.min,
  max: Math.max,
  d_ratio: (a, b) => (b === 0 ? 0 * a : a / b),
  count: (value) => Math.max(0, Math.round(value)),
  if: (condition, then, otherwise) => (Number.isNaN(condition) ? NaN : condition ? then : otherwise),
};

/** @param {string} text @returns {Formula} */
function compile(text) {
  const tokens = [...(text.match(/[\d.]+(e-?\d+)?|\w+|[<>=!]=|\S/g) ?? [])];
  const take = () => tokens.shift() ?? "";

  /** @returns {Formula} */
  function operand() {
    const token = take();
    if (token === "-") {
      const inner = operand();
      return (input) => -inner(input);
    }
    if (token === "(") return closedList()[0];
    if (Object.hasOwn(FORMULA_FUNCTIONS, token)) {
      take();
      const [apply, parts] = [FORMULA_FUNCTIONS[token], closedList()];
      return (input) => apply(...parts.map((part) => part(input)));
    }
    const number = Number(token.replace("x", ""));
    return token.startsWith("x") ? (input) => input(number) : () => number;
  }

  /** What stands between commas, up to a closing parenthesis. */
  function closedList() {
    const parts = [expression(0)];
    while (take() === ",") parts.push(expression(0));
    return parts;
  }

  /** @param {number} level @returns {Formula} */
  function expression(level) {
    if (level === OPERATORS.length) return operand();
    let formula = expression(level + 1);
    while (Object.hasOwn(OPERATORS[level], tokens[0])) {
      const [left, apply, right] = [formula, OPERATORS[level][take()], expression(level + 1)];
      formula = (input) => apply(left(input), right(input));
    }
    return formula;
  }

  return expression(0);
}
