// Costs, and the value and pedigree of an event or a metric in any of them. `costs.rs` writes both.

/**
 * A row of columns, which begins `at` a cell. In a row of two profiles, `offset` leads to the second's.
 * @typedef {{cells: Float64Array, at: number, offset: number}} Cost
 */

/** The first columns of a cost. Those from `COUNTS` on add up. */
const [CALLS, SHORT, COUNTS] = [0, 1, 2];

class Costs {
  /** @param {number} length @param {number} width */
  constructor(length, width) {
    this.length = length;
    this.width = width;
    this.cells = new Float64Array(length * width);
  }

  /** @param {number[][]} columns */
  static of(columns) {
    const costs = new Costs(columns[0].length, columns.length);
    const { cells, width, length } = costs;
    columns.forEach((numbers, column) => {
      for (let row = 0; row < length; row++) cells[row * width + column] = numbers[row];
    });
    return costs;
  }

  /** @param {number} row @returns {Cost} */
  at(row) {
    return { cells: this.cells, at: row * this.width, offset: 0 };
  }

  /** Adds the counts of a row of `other`, and not its calls. @param {number} row @param {Costs} other @param {number} from */
  include(row, other, from) {
    const { cells, width } = this;
    for (let column = COUNTS; column < width; column++)
      cells[row * width + column] += other.cells[from * width + column];
  }

  /** @param {number} row @param {number} column @param {number} number */
  add(row, column, number) {
    this.cells[row * this.width + column] += number;
  }
}

/** @param {Cost} cost @param {number} column */
const cellOf = (cost, column) => cost.cells[cost.at + cost.offset + column];
/** Whether folds or cuts may have hidden some of it. @param {Cost} cost */
const isShort = (cost) => cost.cells[cost.at + SHORT] > 0;

/**
 * @typedef {{name: string, unit: string | null, isMetric: boolean} & (EventRecipe | DerivedRecipe)} Recipe
 * @typedef {{definition: string, formula: string, inputs: Recipe[]}} DerivedRecipe
 * @typedef {object} EventRecipe
 * @property {number} column
 * @property {string} pedigree
 * @property {[number, string][]} caveats
 * @property {{column: number, reason: string, spoilsSums: boolean} | null} loss
 * @property {{column: number, leastError: number} | null} sampling
 */

/**
 * @typedef {object} Measure
 * @property {string} name
 * @property {string | null} unit
 * @property {boolean} isMetric
 * @property {(cost: Cost) => number} value NaN if it is missing.
 * @property {(cost: Cost) => number} weight How much of the whole it stands for. A metric goes by its first input.
 * @property {string} weighedBy The name of that.
 * @property {(cost: Cost) => number} error The bound on the error of sampling, or 0.
 * @property {(cost: Cost) => string[]} flaws Its caveats that not all costs have.
 * @property {(cost: Cost) => string} how Its pedigree, or why it is missing.
 */

/** The 97.5% quantile of the normal distribution. */
const Z = 1.96;

/** @param {Recipe} recipe @returns {Measure} */
function measureOf(recipe) {
  const { name, unit, isMetric } = recipe;
  return { name, unit, isMetric, ...("inputs" in recipe ? derived(recipe) : counter(recipe)) };
}

/** @param {Recipe & EventRecipe} recipe */
function counter({ name, column, pedigree, caveats, loss, sampling }) {
  /** @param {Cost} cost */
  const weight = (cost) => cellOf(cost, column);
  /** @param {Cost} cost */
  const value = (cost) =>
    loss && cellOf(cost, loss.column) && (loss.spoilsSums || !weight(cost)) ? NaN : weight(cost);
  /** @param {Cost} cost */
  const flaws = (cost) =>
    caveats
      .flatMap(([column, word]) => (cellOf(cost, column) ? word : []))
      .concat(isShort(cost) ? "partial" : []);
  /** As `Sampling::of` has it. @param {Cost} cost */
  const error = (cost) => {
    if (!sampling?.leastError) return 0;
    const samples = cellOf(cost, sampling.column);
    const spread = Math.max(sampling.leastError / Z ** 2, samples ? weight(cost) / samples - 1 : 0);
    return Z * Math.sqrt(weight(cost) * spread + ((Z * spread) / 2) ** 2) + (Z ** 2 * spread) / 2;
  };
  /** @param {Cost} cost */
  const how = (cost) => {
    if (Number.isNaN(value(cost))) return `missing: ${loss?.reason}`;
    const words = [...pedigree.split(", "), ...flaws(cost)];
    return (
      [...new Set(words)].join(", ") +
      (sampling ? `; ${counted(cellOf(cost, sampling.column), "sample")}` : "")
    );
  };
  return { value, weight, weighedBy: name, error, how, flaws };
}

/** From the strongest to the weakest. */
const STATUSES = ["exact", "scaled", "sampled", "modelled"];

/** @param {Recipe & DerivedRecipe} recipe */
function derived({ name, isMetric, definition, formula, inputs: recipes }) {
  const [evaluate, inputs] = [compile(formula), recipes.map(measureOf)];
  /** @param {Cost} cost */
  const value = (cost) => {
    const result = evaluate((index) => inputs[index].value(cost));
    return Number.isFinite(result) && !inputs.some((input) => Number.isNaN(input.value(cost))) ? result : NaN;
  };
  /** What the error of each input does to the value, as `Record::compute` has it. @param {Cost} cost */
  const error = (cost) =>
    Math.hypot(
      ...inputs.map((moved) => {
        const bound = moved.error(cost);
        /** @param {number} shift */
        const effect = (shift) =>
          Math.abs(
            evaluate((index) => inputs[index].value(cost) + (inputs[index] === moved ? shift : 0)) -
              value(cost),
          ) || 0;
        return bound && Math.max(effect(bound), effect(-Math.min(bound, moved.value(cost) / 2)));
      }),
    );
  /** @param {Cost} cost */
  const how = (cost) => {
    const lost = inputs.find((input) => Number.isNaN(input.value(cost)));
    if (lost) return `${lost.name} is ${lost.how(cost)}`;
    if (Number.isNaN(value(cost))) return `missing: division by zero in ${definition}`;
    const words = new Set(inputs.flatMap((input) => input.how(cost).split("; ")[0].split(", ")));
    const status = STATUSES.findLast((status) => words.has(status));
    const rest = [...words].filter((word) => !STATUSES.includes(word));
    return [status, ...rest].join(", ") + (isMetric ? `; = ${definition}` : "");
  };
  /** @type {Measure["weight"]} */
  const weight = isMetric ? inputs[0].weight : (cost) => evaluate((index) => inputs[index].weight(cost)) || 0;
  /** @param {Cost} cost */
  const flaws = (cost) => inputs.flatMap((input) => input.flaws(cost));
  return { value, weight, weighedBy: isMetric ? inputs[0].weighedBy : name, error, how, flaws };
}

/**
 * A value with its marks, its error and its share of `total`, where those apply.
 * @param {Measure} measure @param {Cost} cost @param {Cost} [total]
 */
function reading(measure, cost, total) {
  const [value, error] = [measure.value(cost), measure.error(cost)];
  if (Number.isNaN(value)) return { text: "missing", error: "", share: "" };
  const flaws = measure.flaws(cost);
  const mark = flaws.includes("partial") && !measure.isMetric ? "≥" : flaws.length > 0 ? "~" : "";
  return {
    text: mark + amount(value, measure.unit),
    error: error ? `± ${brief(error, measure.unit)}` : "",
    share: total && !measure.isMetric ? percent(value, measure.value(total)) : "",
  };
}

/** The same in a line of text. @param {Measure} measure @param {Cost} cost @param {Cost} [total] */
function inWords(measure, cost, total) {
  const { text, error, share } = reading(measure, cost, total);
  return [text, error, share && `(${share})`].filter(Boolean).join(" ");
}

/** The same in a table. @param {Measure} measure @param {Cost} cost @param {Cost} total */
function valueCell(measure, cost, total) {
  const { text, error, share } = reading(measure, cost, total);
  const className = text === "missing" ? "missing" : "cost";
  const cell = make(
    "td",
    { className, tip: `${measure.name}: ${measure.how(cost)}` },
    make("span", {}, text),
  );
  if (error) cell.append(" ", make("span", { className: "note error" }, error));
  if (share) cell.append(" ", make("span", { className: "share" }, share));
  cell.style.setProperty("--share", share || "0%");
  return cell;
}
