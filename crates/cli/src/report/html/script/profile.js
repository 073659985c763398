// A profile, with what its views share: the chosen event and the selected function.

/**
 * `Data` in `profile.rs`.
 * @typedef {object} ProfileData
 * @property {Recipe[]} recipes
 * @property {number} asked
 * @property {boolean} hasCallStacks
 * @property {boolean} hasCalls
 * @property {boolean} hidesCallers
 * @property {FunctionData} functions
 * @property {number[][]} own
 * @property {number[][]} inclusive
 * @property {PathData} paths
 * @property {LineData} lines
 * @property {number[][]} linesInclusive
 * @property {LineData} ownLines
 */

/** A function with so much of the whole may set the end of a scale of colours. */
const NOTABLE = 0.005;

class ProfileView {
  /** @type {(() => void)[]} */
  onMeasure = [];
  /** These are called for a new measure too. @type {(() => void)[]} */
  onSelect = [];
  selection = NONE;
  isSelectionChosen = false;
  /** @type {{path: string, number: number} | undefined} */
  selectedLine;

  /** @param {ProfileData} data */
  constructor(data) {
    this.data = data;
    this.functions = new Functions(data.functions);
    this.tree = new CallTree(data);
    this.hasInclusive = data.hasCallStacks || data.paths.back.some(Boolean);
    this.total = this.tree.total;
    this.own = Costs.of(data.own);
    this.inclusive = Costs.of(data.inclusive);
    this.ownLines = Costs.of(data.ownLines.costs);
    this.measures = data.recipes.map(measureOf);
    this.asked = this.measures.slice(0, data.asked);
  }

  get measure() {
    return this.measures.find(({ name }) => name === eventChoice.value) ?? this.measures[0];
  }

  /** What widths and ranks go by. */
  get weighing() {
    const { measure } = this;
    return this.measures.find(({ name }) => name === measure.weighedBy) ?? measure;
  }

  /**
   * Costs under their headings. With neither calls nor inlined code, inclusive ones would say nothing more.
   * @param {Costs} own @param {Costs} inclusive
   * @returns {[string, Costs][]}
   */
  ownAndInclusive(own, inclusive) {
    return this.hasInclusive
      ? [
          ["own", own],
          ["inclusive", inclusive],
        ]
      : [["own", own]];
  }

  caption() {
    return `${this.measure.name}: ${this.measure.how(this.total)}`;
  }

  /** The function with the costliest line of the user's code. Without stacks or lines, their costliest, or anyone's. */
  #culprit() {
    const [{ ownLines, hasCallStacks }, { weight }] = [this.data, this.measure];
    if (!hasCallStacks || ownLines.numbers.length === 0) {
      const all = indices(this.own.length);
      const theirs = all.filter((row) => this.functions.kinds[row] === "own");
      return greatest(theirs.length ? theirs : all, (row) => weight(this.own.at(row)));
    }
    const costs = this.ownLines;
    // A line that many functions share, as a macro's, has more than the one that it is listed under.
    /** @param {number} row */
    const size = (row) => Math.min(weight(costs.at(row)), weight(this.inclusive.at(ownLines.functions[row])));
    return ownLines.functions[greatest(indices(costs.length), size)];
  }

  /** Draws every view. */
  update() {
    if (!this.isSelectionChosen) this.selection = this.#culprit();
    for (const draw of [...this.onMeasure, ...this.onSelect]) draw();
    this.#markLinks();
  }

  /** @param {number} callee @param {{path: string, number: number}} [line] */
  select(callee, line) {
    this.selection = callee;
    this.selectedLine = line;
    this.isSelectionChosen = true;
    for (const draw of this.onSelect) draw();
    this.#markLinks();
  }

  /** A button that selects a function, and brings its callers and callees into view. @param {string} text @param {number} callee */
  link(text, callee) {
    const link = button(text, () => {
      this.select(callee);
      showTip("");
      const heading = findOne("#selected", HTMLElement);
      // The button may have gone with its table.
      if (!link.isConnected) Object.assign(heading, { tabIndex: -1 }).focus({ preventScroll: true });
      heading.scrollIntoView({ block: "nearest" });
    });
    link.dataset.function = `${callee}`;
    link.ariaCurrent = `${callee === this.selection}`;
    return link;
  }

  #markLinks() {
    for (const link of findAll("[data-function]", HTMLElement)) {
      link.ariaCurrent = `${Number(link.dataset.function) === this.selection}`;
    }
  }
}

/** The ways to colour a profile whose widths are as it is now weighed. @param {ProfileView} profile */
function palettes({ measures, weighing, own, total, functions }) {
  const notable = once(() => {
    const least = NOTABLE * weighing.weight(total);
    return indices(own.length)
      .filter((row) => weighing.weight(own.at(row)) >= least)
      .map((row) => own.at(row));
  });
  const ratios = measures
    .filter((other) => other !== weighing)
    .map(({ name, isMetric, value, how }) => {
      const label = isMetric ? name : `${name} / ${weighing.name}`;
      /** @param {Cost} cost */
      const ratio = (cost) => (isMetric ? value(cost) : value(cost) / weighing.value(cost));
      return { name, label, palette: () => byRatio(label, ratio, how, [total, ...notable()]) };
    });
  return [{ name: "", label: "whose code it is", palette: () => byOwner(functions) }, ...ratios];
}

/** @param {ProfileView} profile @param {HTMLElement} place */
function showFlameGraph(profile, place) {
  const colours = make("select", { id: "colour", onchange: () => flame.update() });
  /** @param {Frame} root @returns {FlameView} */
  const viewOf = (root) => {
    const { weighing, total } = profile;
    const all = palettes(profile);
    /** @param {Frame} frame */
    const describe = ({ cost, own }) => [
      `${weighing.name}: ${inWords(weighing, cost, total)}`,
      own ? `own: ${inWords(weighing, own, total)}` : "",
      own && cellOf(own, CALLS) ? counted(cellOf(own, CALLS), "call") : "",
      weighing.how(cost),
    ];
    const palette = (all.find(({ name }) => name === colours.value) ?? all[0]).palette();
    return {
      root,
      weight: weighing.weight,
      palette,
      describe,
      describeMatches: (cost) => inWords(weighing, cost, total),
    };
  };
  const flame = new FlameGraph(profile.tree, profile.functions, viewOf, (callee) => profile.select(callee));
  flame.controls.prepend(make("label", {}, "Colour ", colours));
  const [warning, link] = [make("div"), make("a", { href: "#selected" })];
  place.append(warning, flame.element, make("p", {}, link));
  profile.onSelect.push(
    () => (link.textContent = `More on ${profile.functions.labels[profile.selection]} ↓`),
  );
  profile.onMeasure.push(() => {
    const { measure } = profile;
    // A metric has no width of its own, so it is shown as colour.
    const wanted = measure.isMetric ? measure.name : colours.value;
    colours.replaceChildren(
      ...palettes(profile).map(({ name, label }) => new Option(label, name, false, name === wanted)),
    );
    warning.replaceChildren(standIn(measure.name));
    flame.update();
  });
}

/** @param {HTMLElement} place */
async function showProfile(place) {
  const profile = new ProfileView(await unpack(place));
  if (profile.own.length === 0) return place.append(note("Nothing was counted."));
  showFlameGraph(profile, place);
  showFunctions(profile, findOne("#functions", HTMLElement));
  showLines(profile, findOne("#source", HTMLElement));
  for (const table of findAll("#kinds-by-function", HTMLElement)) showKindsOfCost(profile, table);
  onEventChosen(() => profile.update());
  profile.update();
}
