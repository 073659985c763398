// The costliest lines, and the source of the selected function with the cost of each line.

/**
 * `Lines` in `profile.rs`.
 * @typedef {{paths: string[], functions: number[], files: number[], numbers: number[], costs: number[][]}} LineData
 */

/** A function with more lines than these is shown around the line that was asked for. */
const MOST_LINES = 200;
/** How many lines a function may have before its first that ran. */
const HEAD = 4;

/** What `source.rs` has embedded, by file. @param {HTMLElement} section */
function embeddedFiles(section) {
  /** @type {Map<string, {lines: Map<number, string>, problem: string}>} */
  const files = new Map();
  for (const { dataset, content } of findAll("template", HTMLTemplateElement, section)) {
    const file = files.get(dataset.file ?? "") ?? { lines: new Map(), problem: "" };
    files.set(dataset.file ?? "", file);
    if (dataset.problem) file.problem = dataset.problem;
    else
      content.textContent
        ?.split("\n")
        .forEach((text, at) => file.lines.set(Number(dataset.first) + at, text));
  }
  return files;
}

/** @param {ProfileView} profile @param {HTMLElement} section */
function showSource(profile, section) {
  const { lines, ownLines, linesInclusive } = profile.data;
  if (lines.numbers.length === 0) return;
  const files = embeddedFiles(section);
  const [own, inclusive, ofOwnCode] = [lines.costs, linesInclusive, ownLines.costs].map(Costs.of);
  const [ranking, listing] = [new Ranking("line", 10), make("div", { id: "listing" })];
  const onlyOwn = checkbox("only your own lines, each with the library code that it runs", () => rank());
  onlyOwn.input.checked = ofOwnCode.length > 0;
  onlyOwn.label.hidden = ofOwnCode.length === 0;
  section.append(
    listing,
    make("h3", {}, "The costliest lines"),
    make("div", { className: "controls" }, onlyOwn.label),
    ranking.element,
  );

  const found = () => {
    const [{ functions }, matches] = [onlyOwn.input.checked ? ownLines : lines, profile.functions.matches()];
    return indices(functions.length).filter((row) => !matches || matches[functions[row]]);
  };
  const rank = () => {
    const { paths, functions, files: fileOf, numbers } = onlyOwn.input.checked ? ownLines : lines;
    /** @param {number} row */
    const place = (row) => `${fileName(paths[fileOf[row]])}:${numbers[row]}`;
    /** @param {number} row */
    const cell = (row) => {
      const path = paths[fileOf[row]];
      const link = button(place(row), () => {
        profile.select(functions[row], { path, number: numbers[row] });
        findOne(".scroll:has(.current) table", HTMLElement, listing).focus({ preventScroll: true });
        listing.scrollIntoView();
      });
      link.dataset.tip = path;
      const text = files.get(path)?.lines.get(numbers[row])?.trim().slice(0, 80) ?? "";
      return make("th", { scope: "row" }, link, " ", make("code", { className: "note" }, text));
    };
    /** @type {[string, Costs][]} */
    const kinds = onlyOwn.input.checked
      ? [[profile.measure.name, ofOwnCode]]
      : [
          ["own", own],
          ["inclusive", inclusive],
        ];
    ranking.show(
      [
        { heading: "line", isText: true, key: place, cell },
        ...chosenColumns(profile, ...kinds),
        nameColumn(profile, "function", (row) => functions[row]),
      ],
      found(),
      1,
    );
  };

  /**
   * The lines of one file, with as much of their text as the page has.
   * @param {string} path @param {number[]} rows Those of `lines`, in order. @param {number} most
   * @returns {HTMLElement}
   */
  const fileListing = (path, rows, most) => {
    const { measure, weighing, total, selectedLine } = profile;
    const file = files.get(path);
    const rowOf = new Map(rows.map((row) => [lines.numbers[row], row]));
    const hottest = greatest(rows, (row) => weighing.weight(inclusive.at(row)));
    const current = selectedLine?.path === path ? selectedLine.number : lines.numbers[hottest];
    const numbers = new Set(rowOf.keys());
    const [first, last] = [lines.numbers[rows[0]], lines.numbers[rows[rows.length - 1]]];
    for (const number of file?.lines.keys() ?? []) if (first < number && number < last) numbers.add(number);
    for (let head = first - 1; head >= first - HEAD && file?.lines.has(head); head--) numbers.add(head);
    if (/^\s*[})\]]/.test(file?.lines.get(last + 1) ?? "")) numbers.add(last + 1);
    const sorted = [...numbers].sort((a, b) => a - b);
    const start = clamp(sorted.indexOf(current) - most / 2, 0, sorted.length - most);
    const shown = sorted.slice(start, start + most);

    const lineRow = (/** @type {number} */ number, /** @type {number} */ at) => {
      const row = rowOf.get(number);
      const cells = [own, inclusive].map((costs) =>
        row === undefined ? make("td") : valueCell(measure, costs.at(row), total),
      );
      const classes = [number === current && "current", at > 0 && shown[at - 1] < number - 1 && "after-gap"];
      return make(
        "tr",
        { className: classes.filter(Boolean).join(" ") },
        ...cells,
        make("th", { scope: "row" }, `${number}`),
        make("td", { className: "code" }, file?.lines.get(number) ?? ""),
      );
    };
    const headings = ["own", "inclusive", "line", ""].map((text) => make("th", { scope: "col" }, text));
    const table = make(
      "table",
      { className: "listing" },
      make("thead", {}, make("tr", {}, ...headings)),
      make("tbody", {}, ...shown.map(lineRow)),
    );
    walkByArrows(table);
    labelCells(table);
    const hasText = shown.some((number) => file?.lines.has(number));
    const problem = file?.problem || (hasText ? "" : "The page does not hold this text.");
    const whole = make(
      "div",
      {},
      note(make("code", {}, path)),
      problem && make("p", { className: "problem" }, problem),
      make("div", { className: "scroll" }, table),
    );
    const expand = () => whole.replaceWith(fileListing(path, rows, sorted.length));
    if (shown.length < sorted.length) whole.append(button(`Show all ${amount(sorted.length)} lines`, expand));
    return whole;
  };

  const list = () => {
    /** @type {Map<number, number[]>} */
    const byFile = new Map();
    // A function's lines follow each other.
    for (
      let row = lines.functions.indexOf(profile.selection);
      lines.functions[row] === profile.selection;
      row++
    ) {
      const rows = byFile.get(lines.files[row]) ?? [];
      byFile.set(lines.files[row], rows);
      rows.push(row);
    }
    listing.replaceChildren(
      make("h3", {}, make("code", {}, profile.functions.labels[profile.selection])),
      note(byFile.size ? profile.caption() : "No lines are known for this function."),
      ...[...byFile].map(([file, rows]) => fileListing(lines.paths[file], rows, MOST_LINES)),
    );
    for (const row of findAll(".current", HTMLElement, listing)) {
      const box = row.closest(".scroll");
      box?.scrollTo({ top: row.offsetTop - box.clientHeight / 2 });
    }
  };

  profile.onMeasure.push(rank);
  profile.onSelect.push(list);
  onSearch(() => ranking.filter(found()));
}
