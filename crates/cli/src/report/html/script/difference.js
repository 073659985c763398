// A differential flame graph: the call paths of two profiles, red where they grew and blue where they shrank.

/**
 * `Data` in `difference.rs`.
 * @typedef {{recipes: [Recipe, Recipe][], baseColumns: number, hidesCallers: boolean, functions: FunctionData, paths: PathData}} DifferenceData
 */

/** @param {HTMLElement} place */
async function showDifference(place) {
  /** @type {DifferenceData} */
  const data = await unpack(place);
  const [tree, functions] = [new CallTree(data), new Functions(data.functions)];
  const pairs = data.recipes.map((pair) => pair.map(measureOf));
  const chosen = () => pairs.find(([{ name }]) => name === eventChoice.value) ?? pairs[0];
  /** A cost from which the new profile's counts are read. @param {Cost} cost @returns {Cost} */
  const after = (cost) => ({ cells: cost.cells, at: cost.at, offset: data.baseColumns });
  const widths = make(
    "select",
    { onchange: () => flame.update() },
    ...["both", "base", "new"].map((side) => new Option(side)),
  );

  /** @param {Frame} root @returns {FlameView} */
  const viewOf = (root) => {
    const [base, next] = chosen();
    /** @param {Cost} cost */
    const change = (cost) => next.value(after(cost)) - base.value(cost);
    // Of many sampled paths, chance takes some past their own bounds. As `Sampling::error_among` has it.
    const widening = Math.sqrt(2 * Math.log(20 * Math.max(1, tree.own.length))) / Z;
    /** @param {Cost} cost */
    const isNoise = (cost) =>
      Math.abs(change(cost)) <= widening * Math.hypot(base.error(cost), next.error(after(cost)));
    let most = 0;
    for (let path = 0; path < tree.inclusive.length; path++)
      most = Math.max(most, Math.abs(change(tree.inclusive.at(path))) || 0);
    /** From -1 to 1. @param {number} place */
    const tint = (place) => shade(place > 0 ? HUES.red : HUES.cool, Math.sqrt(Math.abs(place)));

    /** @param {Cost} cost */
    const changeInWords = (cost) => {
      const difference = change(cost);
      if (Number.isNaN(difference)) return "unknown";
      if (difference === 0) return "none";
      const [sign, size] = [difference > 0 ? "+" : "-", Math.abs(difference)];
      const relative = base.value(cost) ? `${sign}${amount((100 * size) / base.value(cost))}%` : "from 0";
      return `${sign}${amount(size, base.unit)} (${relative})${isNoise(cost) ? ", within the noise of sampling" : ""}`;
    };
    /** @param {Frame} frame */
    const describe = ({ cost, own }) => [
      `${base.name}: ${inWords(base, cost)} → ${inWords(next, after(cost))}`,
      `change: ${changeInWords(cost)}`,
      own ? `own change: ${changeInWords(own)}` : "",
      own && cellOf(own, CALLS) !== cellOf(after(own), CALLS)
        ? `${amount(cellOf(own, CALLS))} → ${counted(cellOf(after(own), CALLS), "call")}`
        : "",
      [...new Set([base.how(cost), next.how(after(cost))])].join(" → "),
    ];
    const [hasBase, hasNew] = [widths.value !== "new", widths.value !== "base"];
    const end = brief(most, base.unit);
    return {
      root,
      weight: (cost) => (hasBase ? base.weight(cost) : 0) + (hasNew ? next.weight(after(cost)) : 0),
      palette: {
        colour: ({ cost }) => tint(isNoise(cost) ? 0 : clamp(change(cost) / most || 0, -1, 1)),
        legend: () => [
          colourBar(
            indices(21).map((step) => tint(step / 10 - 1)),
            [`-${end}`, "no change", `+${end}`],
          ),
        ],
      },
      describe,
      describeMatches: changeInWords,
    };
  };

  const [flame, warning] = [new FlameGraph(tree, functions, viewOf, () => {}), make("div")];
  flame.controls.prepend(make("label", {}, "Widths of ", widths));
  place.append(warning, flame.element);
  const update = () => {
    warning.replaceChildren(standIn(chosen()[0].name));
    flame.update();
  };
  onEventChosen(update);
  update();
}

/**
 * A suite may have hundreds of graphs, so each waits until its benchmark is opened, which a link to it does.
 * @param {HTMLDetailsElement} benchmark
 */
async function showBenchmark(benchmark) {
  const draw = () =>
    Promise.all(findAll(".difference[data-packed]", HTMLElement, benchmark).map(showDifference));
  for (const link of findAll(`a[href="#${benchmark.id}"]`, HTMLElement)) {
    link.addEventListener("click", () => (benchmark.open = true));
  }
  benchmark.addEventListener("toggle", draw);
  if (benchmark.open) await draw();
}
