// The one tip, which a mouse, a finger and the keyboard all bring up.

const tipBox = findOne("#tip", HTMLElement);

/**
 * Pictures, with what to say of a point in each, from its top left corner.
 * @type {WeakMap<EventTarget, (x: number, y: number, event: MouseEvent) => string>}
 */
const pictureTips = new WeakMap();

/** Shows `text` by a point of the window. @param {string} text @param {number} x @param {number} y */
function showTip(text, x = 0, y = 0) {
  tipBox.textContent = text;
  tipBox.hidden = !text;
  if (!text) return;
  tipBox.style.left = "0";
  const { offsetWidth, offsetHeight } = tipBox;
  const left = clamp(x + 12, 4, document.documentElement.clientWidth - offsetWidth - 4);
  const top = y + 16 + offsetHeight < innerHeight ? y + 16 : y - 28 - offsetHeight;
  Object.assign(tipBox.style, { left: `${left + scrollX}px`, top: `${Math.max(0, top) + scrollY}px` });
}

/** @param {MouseEvent} event */
function tipUnder(event) {
  for (const element of event.composedPath()) {
    if (!(element instanceof HTMLElement)) continue;
    const describe = pictureTips.get(element);
    if (element.dataset.tip) return element.dataset.tip;
    if (!describe) continue;
    const { left, top } = element.getBoundingClientRect();
    return describe(event.clientX - left, event.clientY - top, event);
  }
  return "";
}

function startTips() {
  /** @param {MouseEvent} event */
  const point = (event) => showTip(tipUnder(event), event.clientX, event.clientY);
  document.addEventListener("pointermove", (event) => event.pointerType !== "touch" && point(event));
  // A finger that scrolls is cancelled, and never comes up.
  document.addEventListener("pointerup", point);
  document.addEventListener("pointercancel", () => showTip(""));
  document.addEventListener("keydown", (event) => event.key === "Escape" && showTip(""));
  document.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof HTMLElement) || !target.matches(":focus-visible")) return;
    target.scrollIntoView({ block: "nearest", inline: "nearest" });
    const { left, bottom } = target.getBoundingClientRect();
    showTip(target.dataset.tip ?? "", left, bottom - 12);
  });
}
