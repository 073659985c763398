// Finding and making elements. Text goes into them only as text.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> & {tip?: string}} properties
 * @param {(Node | string)[]} children
 */
function make(tag, { tip, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), /** @type {{}} */ (properties));
  if (tip) element.dataset.tip = tip;
  element.append(...children);
  return element;
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
function makeSvg(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.textContent = text;
  return element;
}

/** @param {(Node | string)[]} text */
const note = (...text) => make("p", { className: "note" }, ...text);

/** @param {string} text @param {() => void} onclick */
const button = (text, onclick) => make("button", { type: "button", onclick }, text);

/** @param {string} text @param {() => void} onchange */
function checkbox(text, onchange) {
  const input = make("input", { type: "checkbox", onchange });
  return { input, label: make("label", {}, input, ` ${text}`) };
}

/**
 * @template {Element} Kind
 * @param {string} selector @param {new () => Kind} kind @param {ParentNode} within
 */
function findAll(selector, kind, within = document) {
  return [...within.querySelectorAll(selector)].flatMap((element) =>
    element instanceof kind ? [element] : [],
  );
}

/**
 * @template {Element} Kind
 * @param {string} selector @param {new () => Kind} kind @param {ParentNode} within
 */
function findOne(selector, kind, within = document) {
  const element = within.querySelector(selector);
  if (!(element instanceof kind)) throw new Error(`the page has no ${selector}`);
  return element;
}

/**
 * Takes out the data that `packed.rs` gave an element.
 * @param {HTMLElement} element
 */
async function unpack(element) {
  const text = atob(element.dataset.packed ?? "");
  delete element.dataset.packed;
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(json).json();
}

/**
 * Calls `draw` whenever an element has a new width, as when it is first shown.
 * @param {Element} element @param {() => void} draw
 */
function onResize(element, draw) {
  let width = element.clientWidth;
  new ResizeObserver(() => {
    if (element.clientWidth === width) return;
    width = element.clientWidth;
    requestAnimationFrame(draw);
  }).observe(element);
}

/**
 * Gives an element keys of its own.
 * @param {HTMLElement} element @param {Record<string, (event: KeyboardEvent) => void>} actions
 */
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key](event);
  });
}
