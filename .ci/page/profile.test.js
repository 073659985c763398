// The views of a profile.

import assert from "node:assert/strict";
import { test } from "node:test";
import { MISSES, all, browser, has, named, near, own, redness, sum, within } from "./pages.js";
import { Reader, grouped, hwtally, numberIn, save } from "./reader.js";
import { listed } from "./results.js";

test("the flame graph zooms, searches, inverts and takes its colour from a second event", async (t) => {
  const reader = await Reader.open(t, browser, "busy.html");
  const [whole, solve] = [sum("instructions", all), sum("instructions", within("solve"))];
  near((await reader.frame("solve")).share, solve / whole, 0.01);
  has(await reader.tip(".frame", "solve"), `instructions: ${grouped(solve)} (`);
  await reader.press(".frame", "solve");
  near((await reader.frame("triad")).share, sum("instructions", within("triad")) / solve, 0.01);
  has(await reader.text("#selected h3"), "solve");

  await reader.page.select("#colour", MISSES);
  assert.ok(redness(await reader.frame("triad")) > redness(await reader.frame("fib")) + 30);
  const ratio = sum(MISSES, own("triad")) / sum("instructions", own("triad"));
  near(numberIn((await reader.tip(".frame", "triad")).split("/ instructions")[1]), ratio, 0.001);

  await reader.page.type("#search", "FIB");
  has(await reader.text(".matches"), grouped(sum("instructions", within("fib"))));
  assert.deepEqual(
    (await reader.rows("#functions")).map((row) => row.function),
    ["fib busy"],
  );

  await reader.press("#profile label", " inverted");
  near((await reader.frame("fib")).share, sum("instructions", own("fib")) / whole, 0.01);
  await reader.page.focus(".flame");
  await reader.keys("ArrowDown", "ArrowDown", "Enter");
  has(
    await reader.text(".readout"),
    grouped(sum("instructions", (stack) => own("fib")(stack) && stack[1].name === "fib")),
  );
  await reader.keys("Escape", "ArrowDown", "ArrowRight");
  const second = Math.max(...["square", "triad", "misses"].map((name) => sum("instructions", own(name))));
  has(await reader.text(".readout"), `instructions: ${grouped(second)} (`);
});

test("every function is ranked, and has its callers, callees and lines", async (t) => {
  const reader = await Reader.open(t, browser, "busy.html");
  const fib = named(await reader.rows("#functions"), "fib");
  const counts = [
    sum("instructions", own("fib")),
    sum("instructions", within("fib")),
    sum("calls", own("fib")),
  ];
  assert.deepEqual([fib.own, fib.inclusive, fib.calls].map(numberIn), counts);

  await reader.page.$eval("#functions .scroll", (box) => box.scrollTo(0, 200));
  await reader.press("#functions thead button", MISSES);
  const [first] = await reader.rows("#functions");
  assert.deepEqual([first.function, numberIn(first[MISSES])], ["misses busy", sum(MISSES, own("misses"))]);
  near(
    numberIn(first.l1d_mpki),
    (1000 * sum(MISSES, own("misses"))) / sum("instructions", own("misses")),
    0.001,
  );
  assert.equal(await reader.page.$eval("#functions .scroll", (box) => box.scrollTop), 0);
  await reader.press("#functions .controls button", "Show 30 more");
  assert.equal((await reader.rows("#functions")).length, 60);

  await reader.press("#functions tbody button", "fib");
  const [callers, callees] = [
    await reader.rows(".pair > :first-child"),
    await reader.rows(".pair > :last-child"),
  ];
  const fromSolve = sum("instructions", (stack) => within("solve")(stack) && within("fib")(stack));
  assert.equal(numberIn(named(callers, "solve").instructions), fromSolve);
  assert.equal(numberIn(named(callers, "fib").calls), counts[2] - 2);
  assert.deepEqual(
    callees.slice(0, 2).map((row) => numberIn(row.instructions)),
    [counts[0], counts[1] - counts[0]],
  );

  await reader.choose(MISSES);
  await reader.press("#source .ranking tbody button");
  const line = (await reader.rows("#listing")).find((row) =>
    row[""].includes("</template><script>alert(1)</script>"),
  );
  assert.equal(
    numberIn(line.own),
    sum(MISSES, (stack) => own("misses")(stack) && stack[0].line === Number(line.line)),
  );
  assert.ok(numberIn(line.own) > 60_000);
  has(await reader.text("#embedded summary"), "only for the hot functions of your own files");
});

test("a light function with the misses comes to the top, past 220 busy ones", async (t) => {
  hwtally(`report ${save("listed.json", listed())} --html listed.html`);
  const reader = await Reader.open(t, browser, "listed.html");
  await reader.press("#functions thead button", "cache-misses");
  assert.deepEqual((await reader.rows("#functions"))[0], {
    function: "light app",
    own: "1 0.0%",
    "cache-misses": "7,113 97.0%",
  });
  await reader.choose("cache-misses");
  assert.deepEqual(await reader.rows("#listing"), [{ own: "7,113 97.0%", line: "9", "": "" }]);
});

test("the estimate has its parts, and flops their roofline", async (t) => {
  const reader = await Reader.open(t, browser, "busy.html");
  const memory = "estimated-memory-cycles";
  assert.equal(numberIn(named(await reader.rows("#kinds-of-cost"), "data memory").cycles), sum(memory, all));
  await reader.press("#kinds-by-function thead button", "data memory");
  const [first] = await reader.rows("#kinds-by-function");
  assert.deepEqual(
    [first.function, numberIn(first["data memory"])],
    ["misses busy", sum(memory, own("misses"))],
  );

  // Two flops for each three doubles.
  const [name, speed, intensity] = (await reader.tip(".plot .function")).split("\n");
  assert.deepEqual([name, numberIn(intensity)], ["triad", 0.0833]);
  const cycles = numberIn(named(await reader.rows("#functions"), "triad")["estimated-cycles"]);
  near(numberIn(speed), sum("flops", own("triad")) / cycles, 0.01);
});

test("sampled and missing counts say so", async (t) => {
  const reader = await Reader.open(t, browser, "sampled.html");
  const rows = await reader.rows("#functions");
  assert.equal(rows[0].own, "600,000,000 ± 50M 60.0%");
  assert.deepEqual(
    rows.map((row) => row.odd.split(" ")[0]),
    ["-8.333", "1", "missing", "missing"],
  );
  assert.equal(await reader.tip("#functions td"), "cycles: sampled, hardware; 600 samples");
  has(await reader.tip("#functions .missing"), "missing: its buffer was lost");
  await reader.choose("cache-misses");
  has(await reader.tip(".frame", "solve"), "900,000 ± 60.7K");
  has(await reader.tip(".frame", "main"), "missing: its buffer was lost");
});
