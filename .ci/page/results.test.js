// Regions, timelines and heat maps.

import assert from "node:assert/strict";
import { test } from "node:test";
import { browser, has, named, readBursts } from "./pages.js";
import { Reader, grouped, hwtally, read, save } from "./reader.js";
import { bursts } from "./results.js";

test("the worst imbalance can be sorted to the top, beside its name", async (t) => {
  const reader = await Reader.open(t, browser, "ranks.html", { width: 760, height: 600 });
  const names = async () => (await reader.rows("#regions")).map((row) => row.region);
  await reader.press("#regions thead button", "imbalance");
  assert.deepEqual(
    (await reader.rows("#regions")).map((row) => row.imbalance),
    ["300.0%", "100.0%", "13.0%", "0.0%", "–"],
  );
  assert.equal((await names())[0], "write in solve");
  assert.ok(await (await reader.find("#regions td", "300.0%")).isIntersectingViewport({ threshold: 0.9 }));
  await reader.find("#regions thead button", "calls");
  assert.ok(await (await reader.page.$("#regions tbody th")).isIntersectingViewport({ threshold: 0.9 }));
  // The first cell of this column is blank.
  await reader.press("#regions thead button", "region");
  await reader.press("#regions thead button", "inclusive");
  assert.equal((await names())[0], "solve");
  await reader.press("#regions thead button", "region");
  await reader.press("#regions tbody button", "solve");
  assert.deepEqual(await names(), ["set-up", "read", "solve"]);

  await reader.choose("cache-misses");
  await (await reader.find("#regions table")).focus();
  await reader.keys("ArrowDown", "ArrowRight");
  assert.equal(await reader.text("#tip"), "not counted in this region");
  await reader.keys("ArrowDown");
  assert.equal(await reader.text("#tip"), "scaled from 25.0%, hardware");
  await reader.keys("ArrowDown");
  assert.equal(await reader.text("#tip"), "missing: it never had a counter");
});

test("a timeline keeps every burst, zooms, and says what is missing", async (t) => {
  const reader = await Reader.open(t, browser, "bursts.html");
  await readBursts(reader);
  has(await reader.text("#runs"), "100 of 1,200 intervals, in grey, are missing: it had no counter then");
  has(await reader.text("#runs"), "Every interval is missing: there is no such counter");
  const { mouse } = reader.page;
  const [from, to] = [await reader.place(".chart", "", 0.15), await reader.place(".chart", "", 0.3)];
  await mouse
    .move(...from)
    .then(() => mouse.down())
    .then(() => mouse.move(...to))
    .then(() => mouse.up());
  has(await reader.text("#runs figcaption"), "peak: 8,000 in 17.000 s");
  await reader.keys("Escape", "ArrowUp");
  has(await reader.text("#tip"), "10,000 (100K a second)");
  await reader.keys("+", "ArrowRight");
  has(await reader.text("#tip"), "84.900 s to 85.000 s\n0 (");

  const ipc = named(await reader.rows("#summary"), "ipc in db.slice");
  assert.deepEqual(
    [ipc.total, ipc.obtained],
    ["0.5000", "scaled from 25.0%, hardware; = instructions / cycles"],
  );
});

test("each of many runs has its timeline", async (t) => {
  for (let run = 0; run < 20; run++) save(`runs/${run}.json`, bursts(100));
  hwtally("report runs --html runs.html");
  const reader = await Reader.open(t, browser, "runs.html");
  assert.equal((await reader.texts("#runs figure")).length, 20);
  await reader.find("#runs figcaption", "runs/9.json");
  await reader.find("#runs figcaption", "runs/9.json: page-faults per second · peak: 1,000");
});

test("a heat map has its numbers, and regions their awkward names", async (t) => {
  const reader = await Reader.open(t, browser, "map.html");
  const [{ values }] = JSON.parse(read("instructions.json")).layers;
  const names = await reader.texts(".tree .name");
  assert.ok(
    names.includes("</script><script>alert(1)</script>") && names.some((name) => name.length === 10_000),
  );
  await reader.choose("instructions");
  has(await reader.text("#regions .stand-in"), "instructions was not counted here");
  assert.equal(
    await reader.tip(".map img", "", 240.5 / 480, 160.5 / 320),
    `(240, 160): ${grouped(values[160 * 480 + 240])}`,
  );
  await reader.choose("branches");
  await reader.press("#logarithmic");
  assert.match(await reader.text(".map figcaption"), /^branches per cell.*logarithmic/);
  await reader.choose("instructions");
  await (await reader.find(".map img")).focus();
  await reader.keys("ArrowRight");
  assert.equal(await reader.text("#tip"), `(241, 160): ${grouped(values[160 * 480 + 241])}`);
});
