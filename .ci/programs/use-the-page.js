// Uses a report's page as a reader would, and leaves what it saw in the title.
addEventListener("load", () => {
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility());
  const click = (selector, text) => shown(selector).find((e) => e.textContent === text).click();
  const regions = () => shown(".tree tbody th").map((cell) => cell.textContent);
  const pointAt = (element, across, down) => {
    element.scrollIntoView({ block: "center" });
    const box = element.getBoundingClientRect();
    const at = { clientX: box.left + across * box.width, clientY: box.top + down * box.height };
    document.elementFromPoint(at.clientX, at.clientY).dispatchEvent(new PointerEvent("pointermove", { ...at, bubbles: true }));
    return shown("#tip")[0]?.textContent;
  };

  const saw = { first: regions(), scripts: document.querySelectorAll("script:not([type])").length };
  click(".tree thead th", "inclusive");
  saw.descending = regions();
  click(".tree thead th", "inclusive");
  saw.ascending = regions();
  click(".tree tbody th", "outer");
  saw.folded = regions();
  saw.interval = pointAt(shown(".charts g")[0], 0.5, 0.5);
  saw.cell = pointAt(shown(".map image")[0], 240.5 / 480, 160.5 / 320);
  click("button", "branches");
  click("button", "logarithmic");
  saw.legend = shown(".map svg")[0].textContent;
  saw.fetched = performance.getEntriesByType("resource").length;
  saw.paper = getComputedStyle(document.body).backgroundColor;
  document.title = encodeURIComponent(JSON.stringify(saw));
});
