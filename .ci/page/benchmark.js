// The size of the page of large profiles, the time until it is drawn, and that of each kind of click.
// usage: node benchmark.js HWTALLY [PROFILE.json...]

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { WIDE, chromium, load } from "./browser.js";

const ROUNDS = 5;
/** A reader's, before each click, in milliseconds. */
const PAUSE = 500;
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

const CLICKS = {
  zoom: "#flame-graph",
  colour: "#flame-graph",
  invert: "#flame-graph",
  event: "#flame-graph",
  sort: "#functions",
  select: "#functions",
  search: "#functions",
};

/** Runs in the page. Gives the time from the input, or else from the start of loading, until the next frame is drawn. */
async function timed(kind) {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const change = (selector, property, value, type) => {
    Object.assign(all(selector)[0], { [property]: value }).dispatchEvent(new Event(type));
  };
  const inputs = {
    zoom: () => {
      const { x, y } = all(".frame:not(.note)").at(-1).getBoundingClientRect();
      all(".sheet")[0].dispatchEvent(new MouseEvent("click", { clientX: x + 3, clientY: y + 3 }));
    },
    colour: () => change("#colour", "selectedIndex", 1, "change"),
    invert: () => all("#profile [type=checkbox]")[0].click(),
    event: () => change("#event", "selectedIndex", 1, "change"),
    sort: () => all("#functions thead button")[2].click(),
    select: () => all("#functions tbody button")[5].click(),
    search: () => change("#search", "value", "e", "input"),
  };
  const start = kind ? performance.now() : 0;
  inputs[kind]?.();
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}

/** For loading and each click: the wall time, and the processor time of the page's thread. */
async function round(browser, file) {
  const page = await browser.newPage();
  await page.setViewport(WIDE);
  const session = await page.createCDPSession();
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  const busy = async () => {
    const { metrics } = await session.send("Performance.getMetrics");
    return 1000 * metrics.find(({ name }) => name === "TaskDuration").value;
  };
  await load(page, file);
  const times = { load: [await page.evaluate(timed), await busy()] };
  for (const [kind, section] of Object.entries(CLICKS)) {
    await page.$eval(section, (it) => it.scrollIntoView());
    await new Promise((done) => setTimeout(done, PAUSE));
    const before = await busy();
    times[kind] = [await page.evaluate(timed, kind), (await busy()) - before];
  }
  await page.close();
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
const kinds = ["load", ...Object.keys(CLICKS)];
console.log(`| Profile | size | ${kinds.join(" | ")} |\n${"|---".repeat(kinds.length + 2)}|`);
const missed = (value, target) => (value > target ? " missed" : "");
for (const [name, file] of profiles) {
  run("report", file, "--html", "page.html");
  const [page, rounds] = [join(folder, "page.html"), []];
  while (rounds.length < ROUNDS) rounds.push(await round(browser, page));
  const cell = (kind) => {
    const median = (clock) => rounds.map((times) => times[kind][clock]).sort((a, b) => a - b)[ROUNDS >> 1];
    const [wall, busy] = [0, 1].map(median).map(Math.round);
    return `${wall} (${busy})${missed(wall, TARGETS[kind] ?? TARGETS.click)}`;
  };
  const size = statSync(page).size / 1e6;
  console.log(
    `| ${name} | ${size.toFixed(1)} MB${missed(size, TARGETS.size)} | ${kinds.map(cell).join(" | ")} |`,
  );
}
await browser.close();
rmSync(folder, { recursive: true });
