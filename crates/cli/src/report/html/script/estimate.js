// The parts of `estimated-cycles` in each function. `estimate.rs` has written those of the program.

/** @param {ProfileView} profile @param {HTMLElement} place */
function showKindsOfCost(profile, place) {
  const { own, total } = profile;
  const named = findAll("[data-part]", HTMLElement);
  const kinds = named.flatMap(({ dataset, textContent }) =>
    profile.measures
      .filter(({ name }) => name === dataset.part)
      .map((measure) => ({ measure, name: textContent ?? "" })),
  );
  if (kinds.length < named.length) return;

  /** @param {Cost} cost */
  const cycles = (cost) => kinds.reduce((sum, { measure }) => sum + measure.value(cost), 0);
  const all = indices(own.length).filter((row) => cycles(own.at(row)) !== 0);
  const most = all.reduce((most, row) => Math.max(most, cycles(own.at(row)) || 0), 0);
  /** @param {number} row */
  const bar = (row) => {
    const cost = own.at(row);
    const parts = kinds.map(({ measure, name }, index) => {
      const part = make("span", {
        className: `kind-${index}`,
        tip: `${name}: ${percent(measure.value(cost), cycles(cost))}`,
      });
      part.style.width = `${(100 * measure.value(cost)) / most}%`;
      return part;
    });
    const text = Number.isNaN(cycles(cost)) ? "missing" : amount(cycles(cost));
    return make(
      "td",
      { className: "parts", tip: kinds[0].measure.how(cost) },
      text,
      make("div", { className: "stack" }, ...parts),
    );
  };
  const found = () => {
    const matches = profile.functions.matches();
    return matches ? all.filter((row) => matches[row]) : all;
  };
  const ranking = new Ranking("function", 10);
  ranking.show(
    [
      nameColumn(profile, "function", (row) => row),
      { heading: "own cycles", key: (row) => cycles(own.at(row)), cell: bar },
      ...kinds.map(({ measure, name }) => ({
        heading: name,
        key: (/** @type {number} */ row) => measure.value(own.at(row)),
        cell: (/** @type {number} */ row) => valueCell(measure, own.at(row), total),
      })),
    ],
    found(),
    1,
  );
  place.append(
    make("h3", {}, "By function"),
    note("A percentage is of all the cycles of that kind."),
    ranking.element,
  );
  onSearch(() => ranking.filter(found()));
}
