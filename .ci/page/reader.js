// Makes pages, and reads them as a user would.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { WIDE, load } from "./browser.js";

/** Runs hwtally, and gives its standard output. The tests run in a folder of their own. */
export function hwtally(words, status = 0) {
  const run = spawnSync(process.env.HWTALLY, words.split(" "), { encoding: "utf8", maxBuffer: Infinity });
  assert.equal(run.status, status, run.stderr);
  return run.stdout;
}

export const read = (file) => readFileSync(file, "utf8");

export function save(file, result) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, JSON.stringify(result));
  return file;
}

/** A number as the page writes it, and the first number of a text. */
export const grouped = (number) => number.toLocaleString("en");
export const numberIn = (text) => Number(text.match(/-?\d[\d,.]*/)[0].replaceAll(",", ""));

export class Reader {
  /** Opens a page for the length of a test, which fails if the page throws, fetches or runs a user's text. */
  static async open(test, browser, file, viewport = WIDE) {
    const [page, faults] = [await browser.newPage(), []];
    page.on("pageerror", (error) => faults.push(error));
    page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
    page.on("request", (request) => /^(file|data):/.test(request.url()) || faults.push(request.url()));
    test.after(async () => {
      await page.close();
      assert.deepEqual(faults, []);
    });
    await page.setViewport(viewport);
    await load(page, file);
    return Object.assign(new Reader(), { page, hasTouch: viewport.hasTouch });
  }

  /** The text of each element that is shown. */
  texts(selector) {
    return this.page.$$eval(selector, (all) =>
      all.filter((it) => it.checkVisibility()).map((it) => it.textContent),
    );
  }

  async text(selector) {
    return (await this.texts(selector)).join("\n");
  }

  /** The rows of the first table that is shown in a place, each with its cells by their headings. */
  rows(place) {
    return this.page.$$eval(`${place} table`, (tables) => {
      const [head, ...rows] = tables.find((it) => it.checkVisibility()).rows;
      const cells = (row) => [...row.cells].map((cell, at) => [head.cells[at].textContent, cell.textContent]);
      return rows.filter((row) => !row.hidden).map((row) => Object.fromEntries(cells(row)));
    });
  }

  /**
   * Waits for the first element that is shown and whose text begins so, and brings it into view. `read`
   * runs on it in the page at once, before anything can draw it anew.
   */
  #inView(selector, start, read) {
    const find = (selector, start) => {
      const all = [...document.querySelectorAll(selector)];
      const it = all.find((it) => it.checkVisibility() && it.textContent.startsWith(start));
      it?.scrollIntoView({ block: "center", inline: "nearest" });
      return it ? [it] : [];
    };
    const script = `(${find})(...${JSON.stringify([selector, start])}).map(${read})[0]`;
    return this.page.waitForFunction(script, { polling: 20 });
  }

  find(selector, start = "") {
    return this.#inView(selector, start, (it) => it);
  }

  /** Where a point of an element is, given as fractions of its size. */
  async place(selector, start = "", across = 0.5, down = 0.5) {
    const box = await this.#inView(selector, start, (it) => it.getBoundingClientRect().toJSON());
    const { x, y, width, height } = await box.jsonValue();
    return [x + across * width, y + down * height];
  }

  /** Clicks, or taps. */
  async press(...where) {
    const point = await this.place(...where);
    await (this.hasTouch ? this.page.touchscreen.tap(...point) : this.page.mouse.click(...point));
  }

  /** The tip that pointing, or a tap, brings up. */
  async tip(...where) {
    const point = await this.place(...where);
    await this.page.$eval("#tip", (old) => (old.hidden = true));
    await (this.hasTouch ? this.page.touchscreen.tap(...point) : this.page.mouse.move(...point));
    await this.find("#tip");
    return this.text("#tip");
  }

  async keys(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  choose(event) {
    return this.page.select("#event", event);
  }

  /** The share of the whole width that the first frame of a name has, and its red, green and blue. */
  async frame(name) {
    const seen = await this.#inView(".frame", name, (frame) => {
      const canvas = frame.closest(".sheet").querySelector("canvas");
      const [own, all] = [frame, canvas].map((it) => it.getBoundingClientRect());
      const [x, y] = [own.left - all.left + 5, own.top - all.top + 5].map((it) => it * devicePixelRatio);
      return {
        share: own.width / all.width,
        colour: [...canvas.getContext("2d").getImageData(x, y, 1, 1).data],
      };
    });
    return seen.jsonValue();
  }
}
