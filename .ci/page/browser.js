// Starts the browsers that are on the PATH, and opens pages in them.

import { execFileSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";

export const WIDE = { width: 1280, height: 900 };
export const PHONE = { width: 360, height: 740, isMobile: true, hasTouch: true };

const pathOf = (program) => execFileSync("which", [program], { encoding: "utf8" }).trim();

export function chromium() {
  const args = ["--disable-gpu", "--disable-quic", "--disable-component-update"];
  if (process.getuid() === 0) args.push("--no-sandbox");
  return puppeteer.launch({ executablePath: pathOf("chromium"), args, timeout: 120_000 });
}

export const firefox = () =>
  puppeteer.launch({ browser: "firefox", executablePath: pathOf("firefox-esr"), timeout: 120_000 });

/** Loads a file, and waits until its views are drawn. */
export async function load(page, file) {
  page.setDefaultTimeout(120_000);
  await page.goto(pathToFileURL(file).href);
  await page.waitForSelector("body[aria-busy=false]");
}
