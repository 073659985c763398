// A flame graph, with its root on top. Only the rows in view are drawn: their boxes on a canvas, and
// the names that fit as text over it. So the work of a click does not grow with the profile.

/**
 * @typedef {object} FlameView
 * @property {Frame} root
 * @property {(cost: Cost) => number} weight
 * @property {Palette} palette
 * @property {(frame: Frame) => string[]} describe
 * @property {(cost: Cost) => string} describeMatches
 */

/**
 * With `narrow`, it stands for so many children of `frame`, which are too narrow to draw.
 * @typedef {{frame: Frame, left: number, width: number, narrow?: number}} Box
 */

const ROW_HEIGHT = matchMedia("(pointer: coarse)").matches ? 28 : 20;
const ROWS_IN_VIEW = Math.floor(520 / ROW_HEIGHT);
const NARROWEST_BOX = 1;
const NARROWEST_NAME = 28;

class FlameGraph {
  #canvas = make("canvas");
  #names = make("div");
  #sheet = make("div", { className: "sheet" }, this.#canvas, this.#names);
  #port = make(
    "div",
    { className: "flame", tabIndex: 0, role: "application", ariaLabel: "Flame graph" },
    this.#sheet,
  );
  #legend = make("div", { className: "legend" });
  #found = make("span", { className: "matches" });
  #readout = make("p", { className: "readout", ariaLive: "polite" });
  #reset = button("Reset zoom", () => this.#zoomTo(this.#view.root));
  #inverted = checkbox("inverted", () => this.update());
  controls = make("div", { className: "controls" }, this.#inverted.label);
  element = make("div", {}, this.controls, this.#port, this.#readout);

  #view;
  /** The frame that has the whole width, and the one that the keys move. */
  #zoom;
  #cursor;
  /** @type {Box[][]} */
  #rows = [];

  /**
   * @param {CallTree} tree @param {Functions} functions
   * @param {(root: Frame) => FlameView} viewOf @param {(callee: number) => void} onSelect
   */
  constructor(tree, functions, viewOf, onSelect) {
    this.tree = tree;
    this.functions = functions;
    this.viewOf = viewOf;
    this.onSelect = onSelect;
    this.#view = viewOf(tree.topDown);
    this.#zoom = this.#cursor = tree.topDown;
    this.controls.append(this.#reset, this.#found, this.#legend);

    this.#port.addEventListener("scroll", () => this.#paint());
    this.#sheet.addEventListener("click", ({ clientX, clientY }) => {
      const { left, top } = this.#sheet.getBoundingClientRect();
      const box = this.#boxAt(clientX - left, clientY - top);
      if (box) this.#zoomTo(box.frame);
    });
    pictureTips.set(this.#sheet, (x, y) => {
      const box = this.#boxAt(x, y);
      if (box?.narrow)
        return `${amount(box.narrow)} more, too narrow to draw. Zoom in, or reach them with the arrow keys.`;
      return box ? this.#describe(box.frame).join("\n") : "";
    });
    onKeys(this.#port, {
      ArrowUp: () => this.#moveTo(this.#cursor.parent),
      ArrowDown: () => this.#moveTo(this.#childrenOf(this.#cursor)[0]?.frame),
      ArrowLeft: () => this.#moveTo(this.#sibling(-1)),
      ArrowRight: () => this.#moveTo(this.#sibling(1)),
      Enter: () => this.#zoomTo(this.#cursor),
      " ": () => this.#zoomTo(this.#cursor),
      Escape: () => this.#zoomTo(this.#view.root),
    });
    onResize(this.#port, () => this.#layOut());
    DARK.addEventListener("change", () => this.update());
    onSearch(() => this.update());
    setTimeout(() => tree.prepare(ROWS_IN_VIEW), 100);
  }

  /** Draws it anew, as the controls say. */
  update() {
    const root = this.#inverted.input.checked ? this.tree.bottomUp() : this.tree.topDown;
    if (root !== this.#view.root) {
      this.#zoom = this.#cursor = root;
      this.#port.scrollTop = 0;
    }
    this.#view = this.viewOf(root);
    while (this.#zoom.parent && !(this.#view.weight(this.#zoom.cost) > 0))
      this.#zoom = this.#cursor = this.#zoom.parent;
    const matches = this.functions.matches();
    const found = matches && `found: ${this.#view.describeMatches(this.tree.through(matches))}`;
    this.#found.replaceChildren(found ? swatch(shade(HUES.found, 0.8), found) : "");
    this.#legend.replaceChildren(...this.#view.palette.legend());
    this.#layOut();
  }

  /** @param {Frame} frame */
  #zoomTo(frame) {
    this.#zoom = this.#cursor = frame;
    if (!frame.parent) this.#port.scrollTop = 0;
    this.#layOut();
    if (frame.parent) this.onSelect(frame.callee);
  }

  /** @param {Frame | undefined} frame */
  #moveTo(frame) {
    if (!frame) return;
    this.#cursor = frame;
    const [path, zoomed] = [lineage(frame), lineage(this.#zoom)];
    // What lies beside the zoomed frame comes into view with their common caller.
    if (!path.includes(this.#zoom) && !zoomed.includes(frame)) this.#zoom = frame.parent ?? frame;
    const top = (path.length - 1) * ROW_HEIGHT;
    this.#port.scrollTop = clamp(this.#port.scrollTop, top + 2 * ROW_HEIGHT - this.#port.clientHeight, top);
    this.#layOut();
  }

  /** @param {number} step */
  #sibling(step) {
    const siblings = this.#cursor.parent ? this.#childrenOf(this.#cursor.parent) : [];
    return siblings[siblings.findIndex(({ frame }) => frame === this.#cursor) + step]?.frame;
  }

  /** Those that weigh anything, the heaviest first. @param {Frame} parent */
  #childrenOf(parent) {
    const all = parent.children().map((frame) => ({ frame, weight: this.#view.weight(frame.cost) }));
    return all.filter(({ weight }) => weight > 0).sort((a, b) => b.weight - a.weight);
  }

  #layOut() {
    const width = this.#sheet.clientWidth;
    this.#rows = lineage(this.#zoom).map((frame) => [{ frame, left: 0, width }]);
    this.#reset.disabled = !this.#zoom.parent;
    const [name, ...facts] = this.#describe(this.#cursor);
    this.#readout.replaceChildren(
      make("code", {}, name),
      make("span", { className: "note" }, facts.join(" · ")),
    );
    this.#paint();
  }

  /** Lays out rows until there are so many, or no more. @param {number} rows */
  #deepen(rows) {
    const scale = this.#rows[0][0].width / this.#view.weight(this.#zoom.cost);
    for (let above = this.#rows[this.#rows.length - 1]; this.#rows.length < rows;) {
      const row = above.flatMap((parent) => (parent.narrow ? [] : this.#boxesUnder(parent, scale)));
      if (row.length === 0) return;
      this.#rows.push((above = row));
    }
  }

  /** @param {Box} parent @param {number} scale */
  #boxesUnder({ frame, left }, scale) {
    /** @type {Box[]} */
    const boxes = [];
    const rest = { frame, left, width: 0, narrow: 0 };
    for (const child of frame.children()) {
      const width = this.#view.weight(child.cost) * scale;
      if (width >= NARROWEST_BOX) boxes.push({ frame: child, left, width });
      else if (width > 0) {
        rest.width += width;
        rest.narrow++;
      }
    }
    boxes.sort((a, b) => b.width - a.width);
    if (rest.width >= NARROWEST_BOX) boxes.push(rest);
    for (const box of boxes) {
      box.left = left;
      left += box.width;
    }
    return boxes;
  }

  #paint() {
    const first = Math.max(0, Math.floor(this.#port.scrollTop / ROW_HEIGHT) - 2);
    const end = first + ROWS_IN_VIEW + 5;
    this.#deepen(end);
    this.#sheet.style.height = `${this.#rows.length * ROW_HEIGHT}px`;
    // It never shrinks, so that a click does not move the page.
    const height = Math.min(this.#rows.length, ROWS_IN_VIEW + 0.5) * ROW_HEIGHT;
    this.#port.style.height = `${Math.max(height, parseFloat(this.#port.style.height) || 0)}px`;

    const rows = this.#rows.slice(first, end);
    const [canvas, matches] = [this.#canvas, this.functions.matches()];
    canvas.width = this.#rows[0][0].width * devicePixelRatio;
    canvas.height = rows.length * ROW_HEIGHT * devicePixelRatio;
    Object.assign(canvas.style, { top: `${first * ROW_HEIGHT}px`, height: `${rows.length * ROW_HEIGHT}px` });
    const pen = canvas.getContext("2d");
    if (!pen) return;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const names = document.createDocumentFragment();
    rows.forEach((boxes, row) => {
      for (const box of boxes) {
        const { frame, left, width, narrow } = box;
        if (narrow) pen.fillStyle = "#8882";
        else
          pen.fillStyle = matches?.[frame.callee] ? shade(HUES.found, 0.8) : this.#view.palette.colour(frame);
        pen.fillRect(left, row * ROW_HEIGHT, width - Math.min(1, width / 4), ROW_HEIGHT - 1);
        if (width >= NARROWEST_NAME || (frame === this.#cursor && !narrow))
          names.append(this.#name(box, first + row));
      }
    });
    this.#names.replaceChildren(names);
  }

  /** @param {Box} box @param {number} row */
  #name({ frame, left, width, narrow }, row) {
    const text = narrow ? `${amount(narrow)} more` : (this.functions.labels[frame.callee] ?? "all");
    const marks = narrow ? ["note"] : [frame === this.#cursor && "cursor", frame.isInlined && "inlined"];
    const name = make("span", { className: ["frame", ...marks].filter(Boolean).join(" ") }, text);
    name.style.cssText = `left:${left}px;top:${row * ROW_HEIGHT}px;width:${width}px;line-height:${ROW_HEIGHT - 1}px`;
    return name;
  }

  /** @param {number} x @param {number} y */
  #boxAt(x, y) {
    return this.#rows[Math.floor(y / ROW_HEIGHT)]?.find(({ left, width }) => left <= x && x < left + width);
  }

  /** @param {Frame} frame */
  #describe(frame) {
    const { names, objects } = this.functions;
    const place = [
      frame.isInlined && "inlined",
      objects[frame.callee] && `in ${fileName(objects[frame.callee])}`,
    ];
    const facts = [
      ...this.#view.describe(frame),
      this.#view.palette.describe?.(frame),
      place.filter(Boolean).join(" "),
    ];
    return [names[frame.callee] ?? "all", ...facts.flatMap((fact) => fact || [])];
  }
}

/** The frames from the root to this one. @param {Frame} frame */
function lineage(frame) {
  const path = [frame];
  for (let { parent } = frame; parent; { parent } = parent) path.push(parent);
  return path.reverse();
}
