// Call paths, from the top down and from the bottom up.

/**
 * `Paths` in `profile.rs`.
 * @typedef {{back: number[], functions: number[], inlined: number[], short: number[], costs: number[][]}} PathData
 */

/**
 * A box of a flame graph. Its children are worked out when they are first asked for.
 * @typedef {object} Frame
 * @property {number} callee Its function, or `NONE` for the root.
 * @property {Frame | undefined} parent
 * @property {Cost} cost With that of its children.
 * @property {Cost} [own]
 * @property {boolean} [isInlined]
 * @property {() => Frame[]} children
 */

const NONE = -1;
/** A frame with so much of any event is worth preparing. */
const WIDE = 0.002;

class CallTree {
  /**
   * `hidesCallers` says that some stacks have lost callers.
   * @param {{paths: PathData, functions: FunctionData, hidesCallers: boolean}} data
   */
  constructor({ paths, functions: { names }, hidesCallers }) {
    const { back, functions, inlined, short, costs } = paths;
    const length = back.length;
    this.hidesCallers = hidesCallers;
    this.functions = new Int32Array(functions);
    this.inlined = inlined;
    /** Room to work in: a number for each function, which is `NONE` between uses. */
    this.groupOf = new Int32Array(names.length).fill(NONE);
    this.own = Costs.of(costs);
    /** The root comes after the paths, in this and in the lists of children. */
    this.inclusive = new Costs(length + 1, this.own.width);
    this.inclusive.cells.set(this.own.cells);
    this.parents = new Int32Array(length);
    this.firstChild = new Int32Array(length + 1).fill(NONE);
    this.nextSibling = new Int32Array(length);
    for (let path = length - 1; path >= 0; path--) {
      const parent = back[path] ? path - back[path] : length;
      this.parents[path] = back[path] ? parent : NONE;
      this.inclusive.include(parent, this.inclusive, path);
      this.inclusive.add(path, SHORT, short[path]);
      this.nextSibling[path] = this.firstChild[parent];
      this.firstChild[parent] = path;
    }
    this.total = this.inclusive.at(length);
    this.topDown = this.#downFrom(length, undefined);
    this.bottomUp = once(() => {
      const all = new Int32Array(length).map((_, path) => path);
      return this.#upFrom({ callee: NONE, parent: undefined, cost: this.total }, all, all);
    });
  }

  /** @param {number} path @param {Frame | undefined} parent */
  #downFrom(path, parent) {
    /** @type {Frame} */
    const frame = {
      callee: parent ? this.functions[path] : NONE,
      parent,
      cost: this.inclusive.at(path),
      own: parent && this.own.at(path),
      isInlined: Boolean(this.inlined[path]),
      children: once(() => {
        const children = [];
        for (let child = this.firstChild[path]; child !== NONE; child = this.nextSibling[child]) {
          children.push(this.#downFrom(child, frame));
        }
        return children;
      }),
    };
    return frame;
  }

  /**
   * A frame that holds the own costs of `paths`. Its children are the functions of their `callers`.
   * @param {Omit<Frame, "children">} known @param {Int32Array} paths @param {Int32Array} callers
   */
  #upFrom({ callee, parent, cost }, paths, callers) {
    /** @type {Frame} */
    const frame = { callee, parent, cost, children: once(() => this.#callersOf(frame, paths, callers)) };
    return frame;
  }

  /**
   * Groups `paths` by the functions of their `callers`, with a counting sort.
   * @param {Frame} parent @param {Int32Array} paths @param {Int32Array} callers
   */
  #callersOf(parent, paths, callers) {
    const { functions, parents, own, groupOf } = this;
    /** @type {{callee: number, start: number, end: number}[]} */
    const groups = [];
    for (let at = 0; at < callers.length; at++) {
      if (callers[at] === NONE) continue;
      const callee = functions[callers[at]];
      if (groupOf[callee] === NONE) groupOf[callee] = groups.push({ callee, start: 0, end: 0 }) - 1;
      groups[groupOf[callee]].end++;
    }
    let length = 0;
    for (const group of groups) {
      group.start = length;
      length += group.end;
      group.end = group.start;
    }
    const [sorted, outer, costs] = [
      new Int32Array(length),
      new Int32Array(length),
      new Costs(groups.length, own.width),
    ];
    for (let at = 0; at < callers.length; at++) {
      if (callers[at] === NONE) continue;
      const row = groupOf[functions[callers[at]]];
      const place = groups[row].end++;
      sorted[place] = paths[at];
      outer[place] = parents[callers[at]];
      costs.include(row, own, paths[at]);
    }
    return groups.map(({ callee, start, end }, row) => {
      groupOf[callee] = NONE;
      costs.add(row, SHORT, Number(this.hidesCallers && parent.callee !== NONE));
      return this.#upFrom(
        { callee, parent, cost: costs.at(row) },
        sorted.subarray(start, end),
        outer.subarray(start, end),
      );
    });
  }

  /**
   * Works out the wide frames of both forms, a few at a time between the reader's clicks, so that none of those has to.
   * @param {number} rows How deep to go.
   */
  async prepare(rows) {
    const columns = indices(this.own.width).slice(COUNTS);
    /** @param {Frame} frame */
    const isWide = ({ cost }) =>
      columns.some((column) => cellOf(cost, column) > WIDE * cellOf(this.total, column));
    let [frames, pause] = [[this.topDown, this.bottomUp()], 0];
    for (let row = 0; row < rows; row++) {
      const below = [];
      for (const frame of frames) {
        if (performance.now() > pause) {
          await new Promise((resume) => setTimeout(resume));
          pause = performance.now() + 5;
        }
        below.push(...frame.children().filter(isWide));
      }
      frames = below;
    }
  }

  /** The cost of the paths that pass through any of some functions. @param {boolean[]} isWanted */
  through(isWanted) {
    const [sum, passes] = [new Costs(1, this.own.width), new Uint8Array(this.parents.length)];
    for (let path = 0; path < passes.length; path++) {
      const parent = this.parents[path];
      if (parent !== NONE && passes[parent]) passes[path] = 1;
      else if (isWanted[this.functions[path]]) {
        passes[path] = 1;
        sum.include(0, this.inclusive, path);
      }
    }
    sum.add(0, SHORT, Number(this.hidesCallers));
    return sum.at(0);
  }

  /**
   * How a function's inclusive cost divides, as `Profile::neighbours` has it: by who made the outermost
   * call, and by what the innermost went on to. Row 0 of each is for nobody, and row N + 1 for function N.
   * @param {number} subject
   */
  neighbours(subject) {
    const { parents, functions, own } = this;
    const [callers, callees] = [0, 1].map(() => ({
      costs: new Costs(this.groupOf.length + 1, own.width),
      rows: new Set(),
    }));
    const [callerOf, calleeOf] = [0, 1].map(() => new Int32Array(parents.length).fill(NONE));
    for (let path = 0; path < parents.length; path++) {
      const parent = parents[path];
      const isWithin = parent !== NONE && callerOf[parent] !== NONE;
      const isSubject = functions[path] === subject;
      if (!isWithin && !isSubject) continue;
      const above = parent === NONE ? 0 : functions[parent] + 1;
      const calls = cellOf(own.at(path), CALLS);
      callerOf[path] = isWithin ? callerOf[parent] : above;
      calleeOf[path] = isSubject ? 0 : calleeOf[parent] || functions[path] + 1;
      callers.costs.include(callerOf[path], own, path);
      callees.costs.include(calleeOf[path], own, path);
      if (isSubject) {
        callers.rows.add(above);
        callers.costs.add(above, CALLS, calls);
        callees.rows.add(0);
      }
      if (above === subject + 1) {
        callees.rows.add(functions[path] + 1);
        callees.costs.add(functions[path] + 1, CALLS, calls);
      }
    }
    for (const row of callers.rows) callers.costs.add(row, SHORT, Number(this.hidesCallers));
    for (const row of callees.rows) callees.costs.add(row, SHORT, Number(this.hidesCallers && row > 0));
    return { callers, callees };
  }
}
