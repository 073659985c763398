// Starts every view. The body is busy until they are drawn.

async function start() {
  document.body.ariaBusy = "true";
  startTips();
  findAll(".panes", HTMLElement).forEach(switchPanes);
  for (const table of findAll("table", HTMLTableElement)) {
    if (table.matches(".sortable")) sortable(table);
    labelCells(table);
    walkByArrows(table);
  }
  await Promise.all([
    ...findAll("#profile", HTMLElement).map(showProfile),
    ...findAll("#runs", HTMLElement).map(showTimelines),
    ...findAll(".map", HTMLElement).map(showMap),
    ...findAll(".benchmark", HTMLDetailsElement).map(showBenchmark),
    ...findAll("section > .difference", HTMLElement).map(showDifference),
  ]);
  document.body.ariaBusy = "false";
}

start().catch((error) => {
  findOne("header", HTMLElement).append(
    make("p", { className: "problem" }, `Some views could not be drawn: ${error}`),
  );
  throw error;
});
