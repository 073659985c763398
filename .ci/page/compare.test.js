// The pages of comparisons.

import assert from "node:assert/strict";
import { test } from "node:test";
import { browser, has, redness, sum, within } from "./pages.js";
import { Reader, grouped, hwtally, numberIn, save } from "./reader.js";
import { sampled } from "./results.js";

test("two profiles have a differential flame graph", async (t) => {
  const reader = await Reader.open(t, browser, "change.html");
  has(await reader.text("#conclusion"), "Past the limit: flops +200.00%");
  await reader.choose("instructions");
  const [base, next] = ["busy.json", "busier.json"].map((file) => sum("instructions", within("solve"), file));
  has(
    await reader.tip(".frame", "solve"),
    `${grouped(base)} → ${grouped(next)}\nchange: +${grouped(next - base)}`,
  );
  assert.ok(redness(await reader.frame("triad")) > 100 && redness(await reader.frame("fib")) === 0);
});

test("a suite has its table, and a graph for each benchmark in which noise is no change", async (t) => {
  const benchmarks = { steady: [610, 290, 100], slower: [600, 900, 100], faster: [100, 300, 100] };
  for (const [benchmark, samples] of Object.entries(benchmarks)) {
    save(`base/${benchmark}.json`, { ...sampled(), benchmark });
    save(`new/${benchmark}.json`, { ...sampled(samples), benchmark });
  }
  const saved = JSON.parse(hwtally("compare base new --limit cycles=5% --format json --html suite.html", 1));
  const reader = await Reader.open(t, browser, "suite.html");
  const shown = (await reader.rows("#summary")).map((row) => [
    row.benchmark,
    numberIn(row["%"]),
    row.verdict,
  ]);
  assert.deepEqual(
    shown,
    saved.benchmarks.map((it) => [it.name, it.comparison.changes[0].percent, it.verdict]),
  );
  assert.ok(redness(await reader.frame("solve")) > 100);
  for (const [name, isExpected] of [
    ["faster", (red) => red < -100],
    ["steady", (red) => red === 0],
  ]) {
    await reader.press("[open] > summary");
    await reader.press("#summary a", name);
    assert.ok(isExpected(redness(await reader.frame("parse"))), name);
  }
  has(await reader.tip(".frame", "parse"), "within the noise of sampling");
});
