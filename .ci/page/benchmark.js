// The size of the page of large profiles, the time until it is drawn, and that of each kind of click.
// usage: node benchmark.js HWTALLY [PROFILE.json...]

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { WIDE, chromium, load } from "./browser.js";

const ROUNDS = 5;
const TARGETS = { size: 10, load: 2000, click: 100 };

const [hwtally, ...given] = process.argv.slice(2).map((path) => resolve(path));
const folder = mkdtempSync(join(tmpdir(), "page-"));
const run = (...words) => execFileSync(hwtally, words, { cwd: folder, stdio: "pipe" });

function compiled(file, source, ...command) {
  writeFileSync(join(folder, file), source);
  run("profile", "-e", "instructions,branches,loads", "-o", `${file}.json`, "--", ...command, file);
  return `${file}.json`;
}

/** Stacks of 20,000 functions, each of which has a count, a call and one of ten lines. */
function manyStacks(count) {
  let seed = 1;
  const random = (below) => Math.floor(((seed = (seed * 48271) % 2147483647) / 2147483647) * below);
  const list = (length, item) => Array.from({ length }, (_, index) => item(index));
  const event = (name) => ({ name, status: "exact", source: "emulated", scope: "user", caveats: [] });
  const names = list(20_000, (n) => `compiler::passes::Pass${n}::run(compiler::Unit const&, unsigned)`);
  const profile = {
    call_stacks: true,
    runs: 1,
    values: [0, 1],
    threads: [{ pid: 1, tid: 1, name: "", program: "" }],
    strings: ["/opt/compiler", "pass.cpp", ...names],
    functions: names.map((_, n) => [n + 2, 0]),
    frames: list(10 * names.length, (n) => [n % names.length, 1, n + 1, false]),
    stacks: {
      parent: list(count, (n) => (n ? n - 1 - random(n / 3) : null)),
      frame: list(
        count,
        () => random(1 + random(10)) * names.length + random(1 + random(1 + random(names.length))),
      ),
    },
    rows: {
      thread: list(count, () => 0),
      stack: list(count, (n) => n),
      calls: list(count, () => 1 + random(99)),
    },
    events: ["instructions", "loads"].map((name) => ({
      ...event(name),
      counts: list(count, () => random(1e5)),
    })),
  };
  writeFileSync(join(folder, "stacks.json"), JSON.stringify({ format: 1, events: [], profile }));
  return "stacks.json";
}

/** Runs in the page. Each time is from the input until the frame after it has been drawn. */
async function clicks() {
  const drawn = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const all = (selector) => [...document.querySelectorAll(selector)];
  const change = (selector, property, value, type) => {
    Object.assign(all(selector)[0], { [property]: value }).dispatchEvent(new Event(type));
  };
  const zoom = () => {
    const { x, y } = all(".frame:not(.note)").at(-1).getBoundingClientRect();
    all(".sheet")[0].dispatchEvent(new MouseEvent("click", { clientX: x + 3, clientY: y + 3 }));
  };
  const steps = [
    ["#flame-graph", "zoom", zoom],
    ["#flame-graph", "colour", () => change("#colour", "selectedIndex", 1, "change")],
    ["#flame-graph", "invert", () => all("#profile [type=checkbox]")[0].click()],
    ["#flame-graph", "event", () => change("#event", "selectedIndex", 1, "change")],
    ["#functions", "sort", () => all("#functions thead button")[2].click()],
    ["#functions", "select", () => all("#functions tbody button")[5].click()],
    ["#functions", "search", () => change("#search", "value", "e", "input")],
  ];
  const times = {};
  for (const [section, name, step] of steps) {
    all(section)[0].scrollIntoView();
    // A reader's pause.
    await new Promise((done) => setTimeout(done, 300));
    const start = performance.now();
    step();
    await drawn();
    times[name] = performance.now() - start;
  }
  return times;
}

const profiles = given.length
  ? given.map((file) => [file, file])
  : [
      ["g++", compiled("a.cpp", '#include <regex>\nstd::regex pattern("a+");', "g++", "-O2", "-c")],
      [
        "rustc",
        compiled(
          "a.rs",
          'fn main() { print!("{:?}", std::collections::BTreeSet::from_iter(std::env::args())) }',
          "rustc",
          "-O",
          "--emit=obj",
          "--edition=2021",
        ),
      ],
      ["100,000 stacks", manyStacks(100_000)],
    ];
const browser = await chromium();
const lines = [];
for (const [name, file] of profiles) {
  run("report", file, "--html", "page.html");
  const rounds = [];
  while (rounds.length < ROUNDS) {
    const page = await browser.newPage();
    await page.setViewport(WIDE);
    await load(page, join(folder, "page.html"));
    const drawn = () =>
      new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))));
    rounds.push({ load: await page.evaluate(drawn), ...(await page.evaluate(clicks)) });
    await page.close();
  }
  const kinds = Object.keys(rounds[0]);
  const median = (kind) => rounds.map((round) => round[kind]).sort((a, b) => a - b)[ROUNDS >> 1];
  const judged = (value, digits, unit, target) =>
    `${value.toFixed(digits)} ${unit}${value > target ? " (missed)" : ""}`;
  if (lines.length === 0) lines.push(["Profile", "size", ...kinds], ["", "", ...kinds].fill("---"));
  const size = judged(statSync(join(folder, "page.html")).size / 1e6, 1, "MB", TARGETS.size);
  lines.push([
    name,
    size,
    ...kinds.map((kind) => judged(median(kind), 0, "ms", TARGETS[kind] ?? TARGETS.click)),
  ]);
}
await browser.close();
rmSync(folder, { recursive: true });
for (const cells of lines) console.log(`| ${cells.join(" | ")} |`);
