// The source of the selected function, with the cost of each line.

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

class Listing {
  element = make("div", { id: "listing" });

  /** @param {ProfileView} profile @param {HTMLElement} section */
  constructor(profile, section) {
    this.profile = profile;
    this.lines = profile.data.lines;
    this.files = embeddedFiles(section);
    this.inclusive = Costs.of(profile.data.linesInclusive);
    this.kinds = profile.ownAndInclusive(Costs.of(this.lines.costs), this.inclusive);
    profile.onSelect.push(() => this.#draw());
  }

  #draw() {
    const { profile, lines } = this;
    /** @type {Map<string, number[]>} */
    const byFile = new Map();
    // A function's lines follow each other.
    for (
      let row = lines.functions.indexOf(profile.selection);
      lines.functions[row] === profile.selection;
      row++
    ) {
      const rows = byFile.get(lines.paths[lines.files[row]]) ?? [];
      byFile.set(lines.paths[lines.files[row]], rows);
      rows.push(row);
    }
    const files = [...byFile].sort(([a], [b]) => Number(this.files.has(b)) - Number(this.files.has(a)));
    const opened = profile.selectedLine?.path ?? files[0]?.[0];
    this.element.replaceChildren(
      make("h3", {}, make("code", {}, profile.functions.labels[profile.selection])),
      note(files.length ? profile.caption() : "No lines are known for this function."),
      ...files.map(([path, rows]) => {
        const file = make("details", { open: path === opened }, make("summary", {}, make("code", {}, path)));
        file.ontoggle = () => file.children.length === 1 && this.#fill(file, path, rows, MOST_LINES);
        if (file.open) this.#fill(file, path, rows, MOST_LINES);
        return file;
      }),
    );
  }

  /**
   * Lists so many lines of one file, with as much of their text as the page has.
   * @param {HTMLElement} file @param {string} path @param {number[]} rows Those of `lines`, in order. @param {number} most
   */
  #fill(file, path, rows, most) {
    const { measure, weighing, total, selectedLine } = this.profile;
    const { lines: text, problem } = this.files.get(path) ?? { lines: new Map(), problem: "" };
    const rowOf = new Map(rows.map((row) => [this.lines.numbers[row], row]));
    const hottest = greatest(rows, (row) => weighing.weight(this.inclusive.at(row)));
    const current = selectedLine?.path === path ? selectedLine.number : this.lines.numbers[hottest];
    const all = withContext([...rowOf.keys()], text);
    const shown = all.slice(clamp(all.indexOf(current) - most / 2, 0, all.length - most)).slice(0, most);
    const hasText = shown.some((number) => text.has(number));

    const headings = [...this.kinds.map(([heading]) => heading), "line", ""];
    const head = make("tr", {}, ...headings.map((heading) => make("th", { scope: "col" }, heading)));
    const table = make("table", { className: "listing" }, make("thead", {}, head), make("tbody"));
    shown.forEach((number, at) => {
      const [line, row] = [table.tBodies[0].appendChild(make("tr")), rowOf.get(number)];
      for (const [, costs] of this.kinds)
        line.append(row === undefined ? make("td") : valueCell(measure, costs.at(row), total));
      line.append(
        make("th", { scope: "row" }, `${number}`),
        make("td", { className: "code" }, text.get(number) ?? ""),
      );
      line.classList.toggle("current", number === current);
      line.classList.toggle("after-gap", hasText && shown[at - 1] < number - 1);
    });
    walkByArrows(table);
    labelCells(table);

    const box = make("div", { className: "scroll" }, table);
    const expand = () => this.#fill(file, path, rows, all.length);
    file.replaceChildren(
      file.children[0],
      problem
        ? make("p", { className: "problem" }, problem)
        : hasText
          ? ""
          : note("The page does not hold this text."),
      box,
      shown.length < all.length ? button(`Show all ${amount(all.length)} lines`, expand) : "",
    );
    requestAnimationFrame(() =>
      box.scrollTo({ top: findOne(".current", HTMLElement, box).offsetTop - box.clientHeight / 2 }),
    );
  }
}

/**
 * The numbers of the lines that ran, with those of `text` among them, and the function's head and end.
 * @param {number[]} ran In order. @param {Map<number, string>} text
 */
function withContext(ran, text) {
  const [numbers, first, last] = [new Set(ran), ran[0], ran[ran.length - 1]];
  for (const number of text.keys()) if (first < number && number < last) numbers.add(number);
  for (let head = first - 1; head >= first - HEAD && text.has(head); head--) numbers.add(head);
  if (/^\s*[})\]]/.test(text.get(last + 1) ?? "")) numbers.add(last + 1);
  return [...numbers].sort((a, b) => a - b);
}
