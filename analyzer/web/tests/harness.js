// Opens reports in headless Chromium. Build the debug binaries first:
// `cargo build --workspace --bins --examples`.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

// The paths below are relative to the top of the checkout.
process.chdir(fileURLToPath(new URL("../../..", import.meta.url)));

export const BIN = resolve(process.env.CARGO_TARGET_DIR ?? "target", "debug");
export const SIMULATED = "fixtures/captures/simulated-rk3588.tacho";
export const scratch = mkdtempSync(join(tmpdir(), "tacho-report-"));
const scratchUrl = pathToFileURL(scratch).href;
export const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
after(async () => {
  await browser.close();
  rmSync(scratch, { recursive: true });
});

/**
 * Runs `check` on the report of some captures.
 * @param {string[]} args
 * @param {(page: Page) => Promise<void>} check
 * @param {import("playwright-core").BrowserContextOptions} [device]
 */
export async function withReport(args, check, device) {
  const file = join(scratch, "report.html");
  execFileSync(join(BIN, "tacho"), ["report", ...args, "-o", file]);
  await withPage(file, check, device);
}

/**
 * Runs `check` on a file. Any page error or network request fails the test.
 * @param {string} file
 * @param {(page: Page) => Promise<void>} check
 * @param {import("playwright-core").BrowserContextOptions} [device]
 */
export async function withPage(file, check, device) {
  const url = pathToFileURL(file).href;
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 }, ...device });
  /** @type {string[]} */
  const problems = [];
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(String(error)));
  page.on("request", (request) => !(request.isNavigationRequest() && request.url().startsWith(scratchUrl)) && problems.push(request.url()));
  await page.goto(url);
  await check(page);
  await page.close();
  assert.deepEqual(problems, []);
}

/** @param {Page} page */
export const waitForRender = (page) =>
  page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));

/**
 * @param {Page} page
 * @param {string} title
 */
export const figure = (page, title) => page.locator(`figure:has(figcaption:text-is("${title}"))`);

/**
 * Returns the button of a line in a chart's legend.
 * @param {import("playwright-core").Locator} chart
 * @param {string} label
 * @param {string} run The label of the run, if there are several.
 */
export const legendEntry = (chart, label, run = "") =>
  chart.locator(`.legend-row${run && `:has(.run:text-is("${run}"))`} button:has(.label:text-is("${label}"))`);

/**
 * Moves the pointer to a fraction of a chart's width.
 * @param {Page} page
 * @param {string} title
 * @param {number} fraction
 */
export async function point(page, title, fraction) {
  const chart = figure(page, title);
  await chart.scrollIntoViewIfNeeded();
  await waitForRender(page);
  const box = await chart.locator(".u-over").boundingBox();
  assert.ok(box);
  await page.mouse.move(box.x + fraction * box.width, box.y + box.height / 2, { steps: 3 });
  await waitForRender(page);
  return chart;
}

/**
 * Returns a line's value in the legend of the clock chart, at a fraction of its width.
 * @param {Page} page
 * @param {string} label
 * @param {number} fraction
 * @param {string} [run]
 */
export async function megahertz(page, label, fraction, run) {
  const chart = await point(page, "Clocks, MHz", fraction);
  return legendEntry(chart, label, run).locator(".value").textContent();
}

/** @param {Page} page */
export const range = async (page) =>
  (await page.locator("#range").innerText()).split(" to ").map((time) => Math.round(parseFloat(time)));

/**
 * @param {Page} page
 * @param {string} table
 * @param {number} number The first column is 1.
 */
export const column = (page, table, number) =>
  page.locator(`#${table} td:nth-child(${number})`).allTextContents();

/**
 * Records a shell script that writes markers to its stdout, and returns the capture.
 * @param {string} name
 * @param {string} script
 */
export function record(name, script) {
  const capture = join(scratch, `${name}.tacho`);
  const options = ["-o", capture, "--sysroot", "fixtures/boards/rk3588"];
  const command = ["sh", "-c", `exec >>"$TACHO_MARKS"; ${script}`];
  execFileSync(join(BIN, "tacho-record"), [...options, "--", ...command], { stdio: "pipe" });
  return capture;
}
