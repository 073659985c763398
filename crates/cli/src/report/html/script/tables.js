// What all tables do, and the sorting and folding of those that were written as HTML.

/**
 * Lets the arrow keys walk the cells, so that the keyboard reaches every tip.
 * @param {HTMLTableElement} table
 */
function walkByArrows(table) {
  /** @param {number} down @param {number} right @returns {(event: KeyboardEvent) => void} */
  const step =
    (down, right) =>
    ({ target }) => {
      const rows = [...table.rows].filter((row) => !row.hidden);
      const from = target instanceof Element ? target.closest("th, td") : null;
      const row = clamp(rows.findIndex((row) => row.contains(from)) + down, from ? 0 : 1, rows.length - 1);
      const { cells } = rows[row];
      const cell =
        cells[clamp(from instanceof HTMLTableCellElement ? from.cellIndex + right : 0, 0, cells.length - 1)];
      cell.tabIndex = -1;
      (cell.querySelector("button") ?? cell).focus();
    };
  table.tabIndex = 0;
  onKeys(table, {
    ArrowUp: step(-1, 0),
    ArrowDown: step(1, 0),
    ArrowLeft: step(0, -1),
    ArrowRight: step(0, 1),
  });
}

/**
 * On a narrow screen a row becomes a card, in which each cell needs its heading.
 * @param {HTMLTableElement} table
 */
function labelCells(table) {
  const [head, ...rows] = table.rows;
  const labels = [...head.cells].map((heading) => heading.textContent ?? "");
  for (const { cells } of rows) {
    for (let at = 0; at < cells.length; at++) cells[at].dataset.label = labels[at];
  }
}

/** @typedef {number | string} Key What a row is sorted by. NaN is missing, and comes last either way. */

const NATURAL = new Intl.Collator("en", { numeric: true });

/** @param {Key} a @param {Key} b @param {boolean} isAscending */
function compareKeys(a, b, isAscending) {
  const sign = isAscending ? 1 : -1;
  if (typeof a === "string" || typeof b === "string") return sign * NATURAL.compare(`${a}`, `${b}`);
  return Number(Number.isNaN(a)) - Number(Number.isNaN(b)) || sign * (a - b) || 0;
}

/**
 * Marks the column that a table is sorted by, and goes back to the first row.
 * @param {HTMLTableElement} table @param {number} column @param {boolean} isAscending
 */
function showSorted(table, column, isAscending) {
  const order = isAscending ? "ascending" : "descending";
  for (const heading of table.rows[0].cells) heading.ariaSort = heading.cellIndex === column ? order : null;
  table.parentElement?.scrollTo({ top: 0 });
}

/**
 * Makes the rows of a tree fold, and gives a function that shows them as a tree or as a list.
 * @param {HTMLTableRowElement[]} rows Each before its children.
 */
function foldable(rows) {
  const depths = rows.map((row) => Number(row.dataset.depth));
  const names = rows.map((row) => findOne(".name", HTMLElement, row));
  const folded = new Set();
  /** @param {boolean} isTree */
  const lay = (isTree) => {
    /** @type {number[]} */
    const above = [];
    rows.forEach((row, at) => {
      above.length = depths[at];
      row.hidden = isTree && above.some((outer) => folded.has(outer));
      row.querySelector(".path")?.remove();
      const path = above.map((outer) => names[outer].textContent?.slice(0, 40)).join(" › ");
      if (!isTree && path) row.cells[0].append(make("span", { className: "path note" }, ` in ${path}`));
      above.push(at);
    });
  };
  rows.forEach((row, at) => {
    if (!(depths[at + 1] > depths[at])) return;
    const toggle = button("", () => {
      if (row.closest(".flat")) return;
      if (!folded.delete(at)) folded.add(at);
      toggle.ariaExpanded = `${!folded.has(at)}`;
      lay(true);
    });
    toggle.ariaExpanded = "true";
    toggle.append(names[at]);
    row.cells[0].append(toggle);
  });
  return lay;
}

/**
 * A tree is sorted as a list, or the worst row could not come to the top. Its first heading brings the tree back.
 * @param {HTMLTableElement} table
 */
function sortable(table) {
  const [head, ...rows] = table.rows;
  const layTree = table.matches(".tree") ? foldable(rows) : undefined;
  for (const heading of head.cells) {
    const { cellIndex: column, textContent } = heading;
    const isText = heading.matches(".words");
    const sort = () => {
      const isTree = Boolean(layTree) && column === 0;
      const isAscending = heading.ariaSort ? heading.ariaSort === "descending" : isText;
      const keyed = rows.map((row) => {
        const cell = row.cells[column];
        return { row, key: isText ? (cell.textContent ?? "") : Number(cell.dataset.key) };
      });
      if (!isTree) keyed.sort((a, b) => compareKeys(a.key, b.key, isAscending));
      for (const { row } of keyed) table.tBodies[0].append(row);
      table.classList.toggle("flat", !isTree);
      layTree?.(isTree);
      showSorted(table, isTree ? -1 : column, isAscending);
    };
    heading.replaceChildren(button(textContent ?? "", sort));
  }
}
