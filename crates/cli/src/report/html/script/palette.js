// The ways to colour a flame graph, each with its legend.

/**
 * @typedef {object} Palette
 * @property {(frame: Frame) => string} colour
 * @property {() => Node[]} legend
 * @property {(frame: Frame) => string} [describe] What the colour of a frame stands for.
 */

const DARK = matchMedia("(prefers-color-scheme: dark)");
const HUES = { warm: 24, cool: 208, red: 4, found: 300 };

/**
 * A colour on which the page's ink can be read. It is grey at a `strength` of 0, and vivid at 1.
 * @param {number} hue @param {number} strength
 */
function shade(hue, strength) {
  const lightness = DARK.matches ? 21 + 19 * strength : 91 - 25 * strength;
  return `hsl(${hue} ${Math.round((DARK.matches ? 75 : 95) * Math.sqrt(strength))}% ${Math.round(lightness)}%)`;
}

/** @param {string} colour @param {string} meaning */
function swatch(colour, meaning) {
  const square = make("span", { className: "swatch" });
  square.style.background = colour;
  return make("span", {}, square, meaning);
}

/** @param {string[]} colours @param {string[]} labels */
function colourBar(colours, labels) {
  const bar = make("div", { className: "scale" }, ...labels.map((label) => make("span", {}, label)));
  bar.style.setProperty("--colours", colours.join());
  return bar;
}

/** Tells the user's code from libraries'. @param {Functions} functions @returns {Palette} */
function byOwner({ kinds }) {
  return {
    colour: ({ callee }) => {
      // The golden ratio scatters shades, so that neighbours differ.
      const scatter = (callee * 0.618034) % 1;
      if (kinds[callee] === "own") return shade(HUES.warm + 18 * scatter - 4, 0.6 + 0.3 * scatter);
      return shade(HUES.cool, kinds[callee] === "library" ? 0.2 + 0.25 * scatter : 0);
    },
    legend: () => [
      swatch(shade(HUES.warm + 5, 0.75), "your code"),
      swatch(shade(HUES.cool, 0.32), "libraries"),
    ],
  };
}

/**
 * The more of a ratio, the redder. Trifles can have any ratio, so the scale ends at the greatest of the `notable` costs.
 * @param {string} name @param {(cost: Cost) => number} ratio @param {(cost: Cost) => string} how @param {Cost[]} notable
 * @returns {Palette}
 */
function byRatio(name, ratio, how, notable) {
  const most = Math.max(0, ...notable.map(ratio).filter(Number.isFinite)) || 1;
  /** @param {number} place */
  const heat = (place) => shade(50 - (50 - HUES.red) * place, 0.08 + 0.92 * place);
  return {
    colour: ({ cost }) =>
      Number.isFinite(ratio(cost)) ? heat(clamp(ratio(cost) / most, 0, 1)) : shade(HUES.cool, 0.1),
    legend: () => [
      colourBar([0, 0.25, 0.5, 0.75, 1].map(heat), ["0", brief(most / 2), `≥ ${brief(most)}`]),
      swatch(shade(HUES.cool, 0.1), "missing"),
    ],
    describe: ({ cost }) =>
      `${name}: ${Number.isFinite(ratio(cost)) ? `${amount(ratio(cost))} (${how(cost)})` : "missing"}`,
  };
}
