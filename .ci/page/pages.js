// The pages that the tests open, the browser that they share, and what the saved results say.
// The current folder has `busy`, `nested.json` and the heat map `instructions.json`, and HWTALLY is set.

import assert from "node:assert/strict";
import { after } from "node:test";
import { chromium } from "./browser.js";
import { grouped, hwtally, read, save } from "./reader.js";
import { BURSTS, bursts, rank, sampled } from "./results.js";

export const MISSES = "L1-dcache-load-misses";
const counting = `-e instructions,${MISSES},estimated-cycles,flops,bytes-loaded,bytes-stored -M l1d_mpki`;
hwtally(`profile ${counting} -o busy.json --html busy.html ./busy`);
hwtally(`profile ${counting} -o busier.json ./busy more`);
hwtally(`report ${[0, 1, 2, 3].map((n) => save(`ranks/${n}.json`, rank(n))).join(" ")} --html ranks.html`);
hwtally(`report ${save("bursts.json", bursts())} --html bursts.html`);
hwtally(`report ${save("sampled.json", sampled())} --html sampled.html`);
hwtally("report nested.json instructions.json --html map.html");
hwtally("compare busy.json busier.json --limit flops=1% --html change.html", 1);

export const browser = await chromium();
after(() => browser.close());

/** The sum of an event over the stacks of a saved profile that are wanted. A stack begins with its innermost frame. */
export function sum(event, isWanted, file = "busy.json") {
  const { strings, functions, frames, stacks, rows, events } = JSON.parse(read(file)).profile;
  const counts = event === "calls" ? rows.calls : events.find(({ name }) => name === event).counts;
  const stack = (at) => {
    if (at === null) return [];
    const [callee, , line] = frames[stacks.frame[at]];
    return [{ name: strings[functions[callee][0]], line }, ...stack(stacks.parent[at])];
  };
  return counts.reduce((sum, count, row) => sum + (isWanted(stack(rows.stack[row])) ? count : 0), 0);
}
export const all = () => true;
export const own = (name) => (stack) => stack[0].name === name;
export const within = (name) => (stack) => stack.some((frame) => frame.name === name);
export const named = (rows, name) => rows.find((row) => `${Object.values(row)[0]} `.startsWith(`${name} `));
export const near = (got, wanted, part) =>
  assert.ok(Math.abs(got / wanted - 1) < part, `${got} is not ${wanted}`);
export const has = (text, part) => assert.ok(text.includes(part), `no "${part}" in: ${text.slice(0, 2000)}`);
export const redness = ({ colour: [red, , blue] }) => red - blue;

/** Points at each burst of the first chart, whose margins are 56 and 10 pixels wide. */
export async function readBursts(reader) {
  const { width } = await (await reader.find(".chart:has(svg)")).boundingBox();
  for (const [index, count] of BURSTS) {
    const tip = await reader.tip(".chart", "", (56 + ((index + 0.5) / 1200) * (width - 66)) / width);
    has(tip, `${(index / 10).toFixed(3)} s to ${((index + 1) / 10).toFixed(3)} s\n${grouped(count)} (`);
  }
  assert.equal(
    await reader.page.$eval(".chart .bars", (bars) => bars.getAttribute("d").split("M").length - 1),
    BURSTS.size,
  );
}
