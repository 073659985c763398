// Charts of the intervals of runs. Where intervals share a pixel, the highest is drawn and read.

/**
 * `Timeline` in `timeline.rs`.
 * @typedef {{name: string, ends: number[], lengths: number[], series: Series[], notes: string[]}} Run
 * @typedef {{name: string, unit: string | null, isRate: boolean, points: [number, number | null, number][]}} Series
 * @typedef {{start: number, end: number, value: number, height: number, note: string}} Bar Its value is NaN if missing.
 */

const CHART = { height: 132, top: 8, bottom: 20, left: 56, right: 10 };
/** The pointer finds the highest bar within so many pixels. */
const REACH = matchMedia("(pointer: coarse)").matches ? 10 : 4;

/** The stretch of time that all charts show, in nanoseconds. */
class Stretch extends EventTarget {
  from = 0;

  /** @param {number} whole */
  constructor(whole) {
    super();
    this.whole = this.to = whole;
  }

  /** @param {number} from @param {number} to */
  set(from, to) {
    const length = Math.min(this.whole, Math.max(to - from, 1e5));
    this.from = clamp(from, 0, this.whole - length);
    this.to = this.from + length;
    this.dispatchEvent(new Event("change"));
  }

  /** @param {number} factor @param {number} middle */
  zoom(factor, middle = (this.from + this.to) / 2) {
    const half = (this.to - this.from) / factor / 2;
    this.set(middle - half, middle + half);
  }

  /** @param {number} part Of its length. */
  move(part) {
    const shift = part * (this.to - this.from);
    this.set(this.from + shift, this.to + shift);
  }
}

/** About so many round numbers in a range. @param {number} low @param {number} high @param {number} count */
function roundNumbers(low, high, count) {
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = power * ([1, 2, 5].find((factor) => (high - low) / (factor * power) <= count) ?? 10);
  const first = Math.ceil(low / step);
  return indices(Math.floor(high / step) - first + 1).map((index) => (first + index) * step + 0);
}

/** @param {number} time */
const seconds = (time) => `${Number((time / 1e9).toFixed(6))} s`;

/** @param {Bar} bar */
const timeSpan = ({ start, end }) => `${(start / 1e9).toFixed(3)} s to ${(end / 1e9).toFixed(3)} s`;

class Chart {
  #plot = make("div", { className: "chart", tabIndex: 0, role: "application" });
  #band = make("div", { className: "band", hidden: true });
  #summary = make("span", { className: "note" });
  /** The bar that the keys move. @type {Bar | undefined} */
  #cursor;
  isInView = false;

  /** @param {string} title @param {Run} run @param {Series} series @param {Stretch} stretch */
  constructor(title, { ends, lengths, notes }, series, stretch) {
    this.series = series;
    this.stretch = stretch;
    this.bars = once(() =>
      series.points.map(([index, number, note]) => {
        const [end, length, value] = [ends[index], lengths[index], number ?? NaN];
        const height = series.isRate ? (value * 1e9) / Math.max(length, 1) : value;
        return { start: end - length, end, value, height, note: notes[note] };
      }),
    );
    this.element = make("figure", {}, make("figcaption", {}, `${title} `, this.#summary), this.#plot);
    const lost = series.points.filter(([, value]) => value === null);
    const reasons = [...new Set(lost.map(([, , note]) => notes[note]))].join("; ");
    this.#plot.hidden = lost.length === series.points.length;
    this.#plot.ariaLabel = `Timeline of ${title}`;
    const how = this.#plot.hidden
      ? "Every interval is"
      : `${amount(lost.length)} of ${counted(series.points.length, "interval")}, in grey, are`;
    if (lost.length) this.element.append(note(`${how} ${reasons}`));
    this.#listen();
  }

  #listen() {
    const [plot, { stretch }] = [this.#plot, this];
    pictureTips.set(plot, (x) =>
      this.#describe(highest(this.#between(this.#timeAt(x - REACH), this.#timeAt(x + REACH)))),
    );
    plot.addEventListener("pointerdown", (down) => {
      const { left } = plot.getBoundingClientRect();
      /** @param {PointerEvent} event */
      const ends = (event) => [down.clientX - left, event.clientX - left].sort((a, b) => a - b);
      plot.setPointerCapture(down.pointerId);
      plot.onpointermove = (event) => {
        const [from, to] = ends(event);
        Object.assign(this.#band.style, { left: `${from}px`, width: `${to - from}px` });
        this.#band.hidden = false;
      };
      plot.onpointerup = plot.onpointercancel = (event) => {
        const [from, to] = ends(event);
        plot.onpointermove = plot.onpointerup = plot.onpointercancel = null;
        this.#band.hidden = true;
        if (event.type === "pointerup" && to - from > 2 * REACH)
          stretch.set(this.#timeAt(from), this.#timeAt(to));
      };
    });
    const middle = () => this.#cursor && (this.#cursor.start + this.#cursor.end) / 2;
    const zoomIn = () => stretch.zoom(2, middle());
    onKeys(plot, {
      ArrowLeft: () => this.#step(-1),
      ArrowRight: () => this.#step(1),
      ArrowUp: () => this.#point(highest(this.#between(stretch.from, stretch.to))),
      "+": zoomIn,
      "=": zoomIn,
      Enter: zoomIn,
      "-": () => stretch.zoom(0.5),
      Escape: () => stretch.set(0, stretch.whole),
    });
    stretch.addEventListener("change", () => this.draw());
    onResize(plot, () => this.draw());
  }

  /** @param {number} from @param {number} to */
  #between(from, to) {
    return this.bars().filter(({ start, end }) => end > from && start < to);
  }

  /** @param {number} x */
  #timeAt(x) {
    const { from, to } = this.stretch;
    return from + ((x - CHART.left) / (this.#plot.clientWidth - CHART.left - CHART.right)) * (to - from);
  }

  /** @param {number} time @param {number} width */
  #across(time, width) {
    const { from, to } = this.stretch;
    return CHART.left + clamp((time - from) / (to - from), 0, 1) * (width - CHART.left - CHART.right);
  }

  /** @param {number} step */
  #step(step) {
    const [bars, { from, to }] = [this.bars(), this.stretch];
    this.#point(this.#cursor ? bars[bars.indexOf(this.#cursor) + step] : this.#between(from, to)[0]);
  }

  /** @param {Bar | undefined} bar */
  #point(bar) {
    if (!bar) return;
    this.#cursor = bar;
    if (bar.end <= this.stretch.from || bar.start >= this.stretch.to) this.stretch.zoom(1, bar.end);
    this.draw();
    const { left, bottom, width } = this.#plot.getBoundingClientRect();
    showTip(this.#describe(bar), left + this.#across(bar.end, width), bottom - 20);
  }

  /** @param {Bar | undefined} bar */
  #describe(bar) {
    if (!bar) return "";
    const { unit, isRate } = this.series;
    const value = Number.isNaN(bar.value)
      ? []
      : [amount(bar.value, unit) + (isRate ? ` (${brief(bar.height, unit)} a second)` : "")];
    return [timeSpan(bar), ...value, bar.note].join("\n");
  }

  draw() {
    const width = this.#plot.clientWidth;
    if (!this.isInView || !width) return;
    const [{ from, to }, { unit, isRate }] = [this.stretch, this.series];
    const bars = this.#between(from, to);
    /** For each pixel, its highest and lowest bar, and whether one is missing. */
    const [highs, lows, gaps] = [0, 1, 2].map(() => new Float64Array(width + 1));
    for (const { start, end, height } of bars) {
      const left = Math.floor(this.#across(start, width));
      for (let x = left; x < Math.max(left + 1, Math.floor(this.#across(end, width))); x++) {
        if (Number.isNaN(height)) gaps[x] = 1;
        else [highs[x], lows[x]] = [Math.max(highs[x], height), Math.min(lows[x], height)];
      }
    }
    const low = Math.min(...lows);
    const high = Math.max(...highs) || (low < 0 ? 0 : 1);
    const floor = CHART.height - CHART.bottom;
    /** @param {number} value */
    const down = (value) => floor - ((value - low) / (high - low)) * (floor - CHART.top);
    /** @param {(x: number) => string | 0} column */
    const columns = (column) => indices(width).map(column).filter(Boolean).join("");

    const svg = makeSvg("svg", { width, height: CHART.height, "aria-hidden": "true" });
    svg.append(
      makeSvg("path", { class: "gaps", d: columns((x) => gaps[x] && `M${x + 0.5},${CHART.top}V${floor}`) }),
    );
    for (const value of roundNumbers(low, high, 4)) {
      svg.append(
        makeSvg("path", { class: "grid", d: `M${CHART.left},${down(value)}H${width - CHART.right}` }),
        makeSvg(
          "text",
          { class: "y", x: CHART.left - 6, y: down(value) + 4 },
          value ? brief(value, unit) : "0",
        ),
      );
    }
    for (const time of roundNumbers(from, to, Math.max(3, width / 110))) {
      const x = this.#across(time, width);
      svg.append(
        makeSvg("path", { class: "grid", d: `M${x},${floor}v5` }),
        makeSvg("text", { class: "x", x: Math.min(x, width - 22), y: CHART.height - 3 }, seconds(time)),
      );
    }
    // Anything but 0 is at least a pixel high.
    const bar = (/** @type {number} */ x) =>
      `M${x + 0.5},${down(lows[x])}V${Math.min(down(highs[x]), down(lows[x]) - 1)}`;
    svg.append(makeSvg("path", { class: "bars", d: columns((x) => highs[x] - lows[x] && bar(x)) }));
    if (this.#cursor) {
      const x = this.#across((this.#cursor.start + this.#cursor.end) / 2, width);
      svg.append(makeSvg("path", { class: "cursor", d: `M${x},0V${floor}` }));
    }
    this.#plot.replaceChildren(svg, this.#band);
    const peak = highest(bars);
    const hows = [...new Set(bars.map(({ note }) => note.replace(/ from [\d.]+%|: .*/s, "")))];
    const top =
      peak && !Number.isNaN(peak.value) ? [`peak: ${amount(peak.value, unit)} in ${timeSpan(peak)}`] : [];
    this.#summary.textContent = [isRate ? "per second" : "in each interval", ...top, ...hows].join(" · ");
  }
}

/** @param {Bar[]} bars @returns {Bar | undefined} */
function highest(bars) {
  /** What is missing beats only 0, so that a gap can be asked about. @param {Bar} bar */
  const size = ({ height }) => (Number.isNaN(height) ? Number.MIN_VALUE : Math.abs(height));
  return greatest(bars, size);
}

/** One run has a chart for each event, and several have one each for the chosen event. @param {HTMLElement} place */
async function showTimelines(place) {
  /** @type {Run[]} */
  const runs = await unpack(place);
  const stretch = new Stretch(runs.reduce((end, { ends }) => Math.max(end, ends[ends.length - 1]), 1));
  const charts = runs.flatMap((run) =>
    run.series.map(
      (series) =>
        new Chart(runs.length > 1 ? `${run.name}: ${series.name}` : series.name, run, series, stretch),
    ),
  );
  const byElement = new Map(charts.map((chart) => [/** @type {Element} */ (chart.element), chart]));
  const watcher = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        const chart = byElement.get(target);
        if (chart) chart.isInView = isIntersecting;
        chart?.draw();
      }
    },
    { rootMargin: "2000px" },
  );
  for (const { element } of charts) watcher.observe(element);

  const list = make("div");
  place.append(
    make(
      "div",
      { className: "controls" },
      button("Zoom in", () => stretch.zoom(2)),
      button("Zoom out", () => stretch.zoom(0.5)),
      button("Earlier", () => stretch.move(-0.5)),
      button("Later", () => stretch.move(0.5)),
      button("Reset zoom", () => stretch.set(0, stretch.whole)),
      note("Drag across a chart to zoom."),
    ),
    list,
  );
  const update = () => {
    const { name } = (charts.find(({ series }) => series.name === eventChoice.value) ?? charts[0]).series;
    const chosen = charts.filter(({ series }) => series.name === name);
    const others = charts.filter(({ series }) => series.name !== name && runs.length === 1);
    const without = runs
      .filter((run) => !run.series.some((series) => series.name === name))
      .map((run) => run.name);
    list.replaceChildren(
      runs.length > 1 ? standIn(name) : "",
      ...[...chosen, ...others].map(({ element }) => element),
      without.length ? note(`${name} was not counted in ${without.join(", ")}.`) : "",
    );
  };
  onEventChosen(update);
  update();
}
