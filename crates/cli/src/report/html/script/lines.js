// The costliest lines of the whole program.

/**
 * `Lines` in `profile.rs`.
 * @typedef {{paths: string[], functions: number[], files: number[], numbers: number[], costs: number[][]}} LineData
 */

/** @param {ProfileView} profile @param {HTMLElement} section */
function showLines(profile, section) {
  const { lines, ownLines, hasCallStacks } = profile.data;
  if (lines.numbers.length === 0) return;
  const [listing, ranking] = [new Listing(profile, section), new Ranking("line", 10)];
  const library = hasCallStacks ? ", each with the library code that it runs" : "";
  const onlyOwn = checkbox(`only your own lines${library}`, () => rank());
  onlyOwn.input.checked = hasCallStacks && ownLines.numbers.length > 0;
  onlyOwn.label.hidden = ownLines.numbers.length === 0;
  const controls = make("div", { className: "controls" }, onlyOwn.label);
  section.append(listing.element, make("h3", {}, "The costliest lines"), controls, ranking.element);

  const chosen = () => (onlyOwn.input.checked ? ownLines : lines);
  const found = () => {
    const [{ functions }, matches] = [chosen(), profile.functions.matches()];
    return indices(functions.length).filter((row) => !matches || matches[functions[row]]);
  };
  /** @param {number} row */
  const placeOf = (row) => `${fileName(chosen().paths[chosen().files[row]])}:${chosen().numbers[row]}`;
  /** @param {number} row */
  const cell = (row) => {
    const { paths, files, numbers, functions } = chosen();
    const [path, number] = [paths[files[row]], numbers[row]];
    const link = button(placeOf(row), () => {
      profile.select(functions[row], { path, number });
      showTip("");
      listing.element.scrollIntoView();
      findOne("table", HTMLElement, listing.element).focus({ preventScroll: true });
    });
    link.dataset.tip = path;
    const text = listing.files.get(path)?.lines.get(number)?.trim().slice(0, 80) ?? "";
    return make("th", { scope: "row" }, link, " ", make("code", { className: "note" }, text));
  };
  const rank = () => {
    const costs = onlyOwn.input.checked
      ? chosenColumns(profile, [profile.measure.name, profile.ownLines])
      : chosenColumns(profile, ...listing.kinds);
    const name = nameColumn(profile, "function", (row) => chosen().functions[row]);
    ranking.show([{ heading: "line", isText: true, key: placeOf, cell }, ...costs, name], found(), 1);
  };
  profile.onMeasure.push(rank);
  onSearch(() => ranking.filter(found()));
}
