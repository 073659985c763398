// Drives each view in Chromium, also as on a phone, and loads the pages in Firefox.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PHONE, firefox } from "./browser.js";
import { all, browser, has, readBursts, sum } from "./pages.js";
import { Reader, grouped } from "./reader.js";
import "./profile.test.js";
import "./results.test.js";
import "./compare.test.js";

test("on a phone, a tap tells, and nothing is cut or shrunk", async (t) => {
  const uses = {
    "busy.html": async (reader) => {
      assert.match(await reader.tip(".frame.note"), /^\d+ more, too narrow to draw/);
      await reader.press(".frame", "fib");
      await reader.find(".readout", "fibinstructions: ");
      assert.equal(await reader.tip("#functions td"), "instructions: exact, emulated, user mode only");
      assert.equal((await reader.texts("#functions .object"))[0], "busy");
    },
    "bursts.html": async (reader) => {
      await readBursts(reader);
      assert.deepEqual(await reader.texts("#threads td.words"), ["4000001", "4000002", "4000003"]);
    },
    "ranks.html": async (reader) =>
      assert.equal(await reader.tip("#regions .blank"), "not counted in this region"),
    "map.html": async (reader) => assert.match(await reader.tip(".map img"), /^\(2\d\d, 1\d\d\): \d/),
    "change.html": (reader) => reader.find(".frame", "triad"),
  };
  for (const [file, use] of Object.entries(uses)) {
    const reader = await Reader.open(t, browser, file, PHONE);
    await use(reader);
    const faults = await reader.page.$$eval(
      "td, th, .scale span, .plot span, .chart text, select",
      (all, width) => {
        const isCut = ({ left, right, height }) => height > 0 && (left < 0 || right > width || height < 10);
        return all.filter((it) => isCut(it.getBoundingClientRect())).map((it) => it.textContent);
      },
      PHONE.width,
    );
    assert.deepEqual(
      [faults, await reader.page.evaluate("document.documentElement.scrollWidth")],
      [[], PHONE.width],
      file,
    );
  }
});

test("the page follows the browser into the dark", async (t) => {
  const reader = await Reader.open(t, browser, "sampled.html");
  const paper = () => reader.page.evaluate("getComputedStyle(document.body).backgroundColor");
  const light = await reader.frame("main");
  assert.equal(await paper(), "rgb(255, 255, 255)");
  await reader.page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]);
  await reader.page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))),
  );
  assert.equal(await paper(), "rgb(20, 24, 29)");
  assert.ok((await reader.frame("main")).colour[0] < light.colour[0] - 50);
});

test("Firefox shows the same numbers", async (t) => {
  const other = await firefox();
  const expected = {
    "busy.html": [".readout", grouped(sum("instructions", all))],
    "sampled.html": ["#functions", "600,000,000 ± 50M 60.0%"],
    "bursts.html": ["#runs:has(svg)", "peak: 10,000"],
    "change.html": [".readout", grouped(sum("flops", all, "busier.json"))],
  };
  try {
    for (const [file, [place, text]] of Object.entries(expected)) {
      await t.test(file, async (t) => {
        const reader = await Reader.open(t, other, file);
        await reader.find(place);
        has(await reader.text(place), text);
      });
    }
  } finally {
    await other.close();
  }
});
