"use strict";

// Shows one pane at a time, with a button for each.
for (const group of document.querySelectorAll(".panes")) {
  const panes = [...group.children];
  if (panes.length < 2) continue;
  const tabs = Object.assign(document.createElement("div"), { className: "tabs" });
  const show = (chosen) => panes.forEach((pane, index) => {
    pane.hidden = index !== chosen;
    tabs.children[index].ariaPressed = index === chosen;
  });
  panes.forEach((pane, index) => {
    const button = { textContent: pane.dataset.name, onclick: () => show(index) };
    tabs.append(Object.assign(document.createElement("button"), button));
  });
  group.prepend(tabs);
  show(0);
}

function onActivate(element, action) {
  element.tabIndex = 0;
  element.onclick = action;
  element.onkeydown = (event) => event.key === "Enter" && action();
}

// Sorts siblings among themselves, so that a tree stays a tree, and folds branches.
for (const table of document.querySelectorAll(".sortable")) {
  const body = table.tBodies[0];
  const root = { children: [] };
  const path = [root];
  const lay = (node, hidden) => node.children.forEach((child) => {
    child.row.hidden = hidden;
    body.append(child.row);
    lay(child, hidden || child.row.cells[0].ariaExpanded === "false");
  });
  for (const row of body.rows) {
    path.length = Number(row.dataset.depth ?? 0) + 1;
    const parent = path.at(-1);
    path.push({ row, children: [] });
    parent.children.push(path.at(-1));
    const name = parent.row?.cells[0];
    if (!name) continue;
    name.ariaExpanded = true;
    onActivate(name, () => {
      name.ariaExpanded = name.ariaExpanded === "false";
      lay(root, false);
      name.focus();
    });
  }

  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => onActivate(heading, () => {
    const isText = body.rows[0].cells[column].dataset.key === undefined;
    const ascending = heading.ariaSort ? heading.ariaSort === "descending" : isText;
    headings.forEach((other) => (other.ariaSort = null));
    heading.ariaSort = ascending ? "ascending" : "descending";
    const order = (...nodes) => {
      const [a, b] = nodes.map((node) => node.row.cells[column]);
      const sign = ascending ? 1 : -1;
      if (isText) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
      // What is missing comes last, either way.
      return !a.dataset.key - !b.dataset.key || sign * (a.dataset.key - b.dataset.key);
    };
    const sort = (node) => node.children.sort(order).forEach(sort);
    sort(root);
    lay(root, false);
  }));
}

const cellsOfMaps = new Map();

function cellUnder(event) {
  const map = event.target.closest(".map");
  if (!map || !event.target.matches("image:first-of-type")) return null;
  if (!cellsOfMaps.has(map)) cellsOfMaps.set(map, JSON.parse(map.querySelector("script").text));
  const { width, height, unit } = map.dataset;
  const box = event.target.getBoundingClientRect();
  const along = (offset, length, cells) => Math.max(0, Math.min(cells - 1, Math.floor((offset / length) * cells)));
  const x = along(event.clientX - box.left, box.width, width);
  const y = along(event.clientY - box.top, box.height, height);
  const value = cellsOfMaps.get(map)[y * width + x];
  const digits = Number.isInteger(value) ? {} : { maximumSignificantDigits: 6 };
  return `(${x}, ${y}): ${value === null ? "missing" : `${value.toLocaleString("en", digits)} ${unit}`.trim()}`;
}

// A picture's own title would pop up over the value.
document.querySelectorAll(".map svg").forEach((svg) => {
  svg.ariaLabel = svg.querySelector("title").textContent;
  svg.querySelector("title").remove();
});

document.onpointermove = (event) => {
  const tip = document.getElementById("tip");
  tip.textContent = event.target.closest?.("[data-tip]")?.dataset.tip ?? (event.target.closest && cellUnder(event));
  tip.hidden = !tip.textContent;
  tip.style.left = "0";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight)}px`;
};
