// A table that ranks any number of rows, and draws the first of them.

/**
 * @typedef {object} Column
 * @property {string} heading
 * @property {(row: number) => Key} key
 * @property {(row: number) => HTMLTableCellElement} cell
 * @property {boolean} [isText]
 */

class Ranking {
  #table = make("table", { className: "sortable" });
  #more = button("", () => this.#draw(this.#shown * 2));
  #count = note();
  element = make(
    "div",
    { className: "ranking" },
    make("div", { className: "scroll" }, this.#table),
    make("div", { className: "controls" }, this.#count, this.#more),
  );

  /** @type {Column[]} */
  #columns = [];
  /** @type {number[]} */
  #rows = [];
  #order = { column: 0, isAscending: false };
  #shown = 0;

  /** @param {string} noun What a row is. @param {number} atFirst How many are drawn at first. */
  constructor(noun, atFirst = matchMedia("(max-width: 44rem)").matches ? 10 : 30) {
    this.noun = noun;
    this.atFirst = atFirst;
    this.#table.ariaLabel = `${noun}s`;
    this.#table.createTHead().insertRow();
    this.#table.createTBody();
    walkByArrows(this.#table);
  }

  /** @param {Column[]} columns @param {number[]} rows @param {number} column The one to sort by. */
  show(columns, rows, column) {
    this.#columns = columns;
    this.#table.rows[0].replaceChildren(
      ...columns.map(({ heading, isText = false }, at) => {
        const sort = () => this.#sort(at, this.#order.column === at ? !this.#order.isAscending : isText);
        return make("th", { scope: "col", className: isText ? "words" : "" }, button(heading, sort));
      }),
    );
    this.#order = { column, isAscending: false };
    this.filter(rows);
  }

  /** Shows other rows in the same order. @param {number[]} rows */
  filter(rows) {
    this.#rows = rows;
    this.#sort(this.#order.column, this.#order.isAscending);
  }

  /** @param {number} column @param {boolean} isAscending */
  #sort(column, isAscending) {
    this.#order = { column, isAscending };
    this.#draw(this.atFirst);
    showSorted(this.#table, column, isAscending);
  }

  /** The first rows. It is quicker than sorting them all. @param {number} most */
  first(most) {
    const { column, isAscending } = this.#order;
    const keyOf = this.#columns[column].key;
    /** @type {{row: number, key: Key}[]} */
    let best = [];
    /** @type {Key | undefined} */
    let bar;
    const prune = () => (best = best.sort((a, b) => compareKeys(a.key, b.key, isAscending)).slice(0, most));
    for (const row of this.#rows) {
      const key = keyOf(row);
      if (bar !== undefined && compareKeys(key, bar, isAscending) >= 0) continue;
      if (best.push({ row, key }) === 2 * most) bar = prune()[most - 1].key;
    }
    return prune().map(({ row }) => row);
  }

  /** @param {number} most */
  #draw(most) {
    const [rows, all] = [this.first(most), this.#rows.length];
    this.#shown = most;
    this.#table.tBodies[0].replaceChildren(
      ...rows.map((row) => make("tr", {}, ...this.#columns.map(({ cell }) => cell(row)))),
    );
    labelCells(this.#table);
    this.#more.hidden = rows.length === all;
    this.#more.textContent = `Show ${amount(Math.min(most, all - rows.length))} more`;
    const whole = counted(all, this.noun);
    this.#count.textContent =
      rows.length < all ? `The first ${amount(rows.length)} of ${whole}.` : `${whole}.`;
    this.#count.hidden = all > 0 && rows.length === all;
  }
}
