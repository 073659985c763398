// What the reader has chosen in the bar, for all views at once: an event, and a search.

const eventChoice = findOne("#event", HTMLSelectElement);
const searchBox = findOne("#search", HTMLInputElement);

/** @param {() => void} update */
const onEventChosen = (update) => eventChoice.addEventListener("change", update);
/** @param {() => void} update */
const onSearch = (update) => searchBox.addEventListener("input", update);

/**
 * Says that a view has to show another event than the chosen one, if it does.
 * @param {string} shown
 */
function standIn(shown) {
  const text = `${eventChoice.value} was not counted here. This is ${shown}.`;
  return make("p", { className: "problem stand-in", hidden: shown === eventChoice.value }, text);
}

/**
 * Shows those children of a group that are of the chosen event, or else the first.
 * @param {HTMLElement} group
 */
function switchPanes(group) {
  const panes = findAll(":scope > [data-event]", HTMLElement, group);
  const update = () => {
    const { event = "" } = (panes.find((pane) => pane.dataset.event === eventChoice.value) ?? panes[0])
      .dataset;
    for (const pane of panes) pane.hidden = pane.dataset.event !== event;
    group.querySelector(":scope > .stand-in")?.remove();
    group.prepend(standIn(event));
  };
  onEventChosen(update);
  update();
}

/**
 * The functions of a profile: `Functions` in `profile.rs`.
 * @typedef {{names: string[], shortNames: string[], objects: string[], kinds: ("own" | "library" | "marker")[]}} FunctionData
 */

class Functions {
  /** @type {{query: string, flags: boolean[]} | undefined} */
  #found;

  /** @param {FunctionData} data */
  constructor({ names, shortNames, objects, kinds }) {
    this.names = names;
    this.labels = shortNames.map((short, at) => short || names[at]);
    this.objects = objects;
    this.kinds = kinds;
  }

  /** For each, whether its name has what is sought, in any case. Nothing if there is no search. */
  matches() {
    const query = searchBox.value.trim();
    if (!query) return undefined;
    if (this.#found?.query !== query) {
      const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
      this.#found = {
        query,
        flags: this.names.map((name, at) => pattern.test(name) || pattern.test(this.labels[at])),
      };
    }
    return this.#found.flags;
  }
}
