// The table of all functions, and the callers and callees of the selected one.

/**
 * A column of functions' names, which select them.
 * @param {ProfileView} profile @param {string} heading @param {(row: number) => number} functionOf
 * @param {string} nobody What to call `NONE`.
 * @returns {Column}
 */
function nameColumn(profile, heading, functionOf, nobody = "") {
  const { names, labels, objects } = profile.functions;
  /** @param {number} row */
  const cell = (row) => {
    const callee = functionOf(row);
    if (callee === NONE) return make("th", { scope: "row", className: "note" }, nobody);
    const name = profile.link(labels[callee], callee);
    name.dataset.tip = `${names[callee]}\n${objects[callee]}`;
    return make(
      "th",
      { scope: "row" },
      name,
      " ",
      make("span", { className: "note object" }, fileName(objects[callee])),
    );
  };
  return { heading, isText: true, key: (row) => labels[functionOf(row)] ?? "", cell };
}

/** @param {ProfileView} profile @param {string} heading @param {Measure} measure @param {Costs} costs @returns {Column} */
function costColumn({ total }, heading, measure, costs) {
  return {
    heading,
    key: (row) => measure.value(costs.at(row)),
    cell: (row) => valueCell(measure, costs.at(row), total),
  };
}

/** The column of calls, if calls were counted. @param {ProfileView} profile @param {Costs} costs @returns {Column[]} */
function callColumns({ data }, costs) {
  /** @param {number} row */
  const key = (row) => cellOf(costs.at(row), CALLS);
  /** @param {number} row */
  const cell = (row) =>
    key(row)
      ? make("td", {}, `${isShort(costs.at(row)) ? "≥" : ""}${amount(key(row))}`)
      : make(
          "td",
          { className: "blank", tip: "no call was counted: it is inlined, or was running already" },
          "–",
        );
  return data.hasCalls ? [{ heading: "calls", key, cell }] : [];
}

/**
 * Columns for the chosen event. A ratio is as high in a trifle as in a hot loop, so a metric comes after
 * its first input, by which rows are ranked.
 * @param {ProfileView} profile @param {[string, Costs][]} kinds
 */
function chosenColumns(profile, ...kinds) {
  const { measure, weighing } = profile;
  const columns = kinds.map(([heading, costs]) => costColumn(profile, heading, measure, costs));
  return measure === weighing
    ? columns
    : [costColumn(profile, weighing.name, weighing, kinds[0][1]), ...columns];
}

/** @param {ProfileView} profile @param {HTMLElement} section */
function showFunctions(profile, section) {
  const { own, inclusive, functions, data } = profile;
  const [ranking, caption] = [new Ranking("function"), note()];
  const selected = make("div", { id: "selected" });
  const [callers, callees] = [new Ranking("caller", 10), new Ranking("callee", 10)];
  section.append(caption, ranking.element, selected);
  if (data.hasCallStacks)
    section.append(make("div", { className: "pair" }, callers.element, callees.element));

  const [all, kinds] = [indices(own.length), profile.ownAndInclusive(own, inclusive)];
  const found = () => {
    const matches = functions.matches();
    return matches ? all.filter((row) => matches[row]) : all;
  };
  const rank = () => {
    const others = profile.asked.filter(
      (measure) => measure !== profile.measure && measure !== profile.weighing,
    );
    caption.textContent = profile.caption() + (others.length ? ". Other events are own counts." : "");
    ranking.show(
      [
        nameColumn(profile, "function", (row) => row),
        ...chosenColumns(profile, ...kinds),
        ...callColumns(profile, own),
        ...others.map((measure) => costColumn(profile, measure.name, measure, own)),
      ],
      found(),
      1,
    );
  };

  /** @param {Ranking} table @param {{costs: Costs, rows: Set<number>}} side @param {string} nobody */
  const list = (table, { costs, rows }, nobody) =>
    table.show(
      [
        nameColumn(profile, table.noun, (row) => row - 1, nobody),
        ...chosenColumns(profile, [profile.measure.name, costs]),
        ...callColumns(profile, costs),
      ],
      [...rows],
      1,
    );
  const describe = () => {
    const { selection, measure, total } = profile;
    const facts = [
      ...kinds.map(([kind, costs]) => `${kind} ${inWords(measure, costs.at(selection), total)}`),
      functions.objects[selection],
    ];
    selected.replaceChildren(
      make("h3", {}, make("code", {}, functions.names[selection])),
      note(facts.filter(Boolean).join(" · ")),
    );
    const around = profile.tree.neighbours(selection);
    list(callers, around.callers, "(the start of a stack)");
    list(callees, around.callees, "(its own code)");
  };

  profile.onMeasure.push(rank);
  profile.onSelect.push(describe);
  onSearch(() => ranking.filter(found()));
  onKeys(searchBox, {
    Enter: () => {
      for (const best of ranking.first(1)) profile.select(best);
      section.scrollIntoView();
    },
  });
}
