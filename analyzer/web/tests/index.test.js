// Tests the index page of a batch.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";

import { BIN, scratch, withPage } from "./harness.js";

/** @typedef {import("./harness.js").Page} Page */

const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true };

/** Records a program that reports far fewer frames from build 10 on, and returns the batch's index. */
function indexOfBuilds() {
  const captures = join(scratch, "builds");
  for (const [build, frames] of [[8, 400], [9, 400], [10, 10], [11, 10]]) {
    const options = ["-o", join(captures, `build-${build}.tacho`), "--tag", `build=${build}`];
    const command = ["python3", "fixtures/workloads/frames.py", String(frames), "5", "1"];
    execFileSync(join(BIN, "tacho-record"), [...options, "--", ...command], { stdio: "pipe" });
  }
  for (const build of [8, 11]) {
    const capture = join(captures, `npu-${build}.tacho`);
    execFileSync(join(BIN, "examples/simulate"), ["-o", capture, "--npu-jobs", "--tag", `build=${build}`]);
  }
  execFileSync(join(BIN, "tacho"), ["batch", captures, "-o", join(scratch, "results"), "--with", "report"]);
  return join(scratch, "results/index.html");
}
const index = indexOfBuilds();

/**
 * @param {Page} page
 * @param {string} title
 */
const chartOf = (page, title) => page.locator(`figure:has(strong:text-is("${title}"))`).first();

/** @param {Page} page */
const targetRun = async (page) => (await page.locator("tr:target th").innerText()).match(/[\w-]+\.tacho/)?.[0];

test("a drop in throughput is on the first screen, and latency and NPU jobs are charted", () =>
  withPage(index, async (page) => {
    const headline = page.locator("#slowdowns a").first();
    assert.match(await headline.innerText(), /^Throughput of frames is \d+% lower at build=10$/);
    const chart = chartOf(page, "Throughput of frames");
    assert.equal(await chart.locator("a:has(.ring)", { hasText: /^10, / }).count(), 1);
    for (const box of [await headline.boundingBox(), await chart.boundingBox()]) {
      assert.ok(box && box.y + box.height < 900, JSON.stringify(box));
    }
    const titles = await page.locator("figcaption strong").allTextContents();
    for (const title of ["p95 latency of decode", "NPU job rate", "NPU time per job", "NPU queueing per job"]) {
      assert.ok(titles.includes(title), title);
    }
  }));

test("every link leads somewhere, and a dot leads to its run without JavaScript", () =>
  withPage(
    index,
    async (page) => {
      const broken = await page.locator('a[href^="#"]').evaluateAll((links) =>
        links.map((link) => link.getAttribute("href") ?? "").filter((href) => !document.querySelector(href)),
      );
      assert.deepEqual(broken, []);
      await chartOf(page, "p95 latency of decode").locator("a circle:not(.ring)").nth(1).click();
      assert.equal(await targetRun(page), "build-9.tacho");
      await page.locator("tr:target a").click();
      assert.match(page.url(), /captures\/\w+\/report\.html/);
    },
    { javaScriptEnabled: false },
  ));

test("a chart is one tab stop, in which the arrow keys move and Enter goes to the run", () =>
  withPage(index, async (page) => {
    const chart = chartOf(page, "Throughput of frames");
    const focusedChart = () => page.evaluate(() => document.activeElement?.closest("figure")?.id);
    /** @param {string[]} keys */
    async function press(...keys) {
      for (const key of keys) await page.keyboard.press(key);
      return chart.locator(".readout").innerText();
    }
    await page.locator("summary").first().focus();
    assert.match(await press("Tab"), /^10, .*% lower/);
    assert.match(await press("Home", "ArrowLeft"), /^8, /);
    assert.match(await press("ArrowDown"), /^8, Simulated RK3588/);
    assert.match(await press("End"), /^11, Simulated RK3588/);
    assert.match(await press("ArrowUp", "ArrowLeft", "ArrowLeft"), /^9, /);
    await press("Tab");
    assert.equal(await focusedChart(), "chart-0-1");
    await press("Shift+Tab", "Enter");
    assert.equal(await targetRun(page), "build-9.tacho");
    await press("Tab");
    assert.equal(await page.locator("tr:target a:focus").innerText(), "report");
  }));

test("on a phone nothing scrolls sideways, and a tap near a dot shows its values and a link", () =>
  withPage(
    index,
    async (page) => {
      const overflows = await page.locator("html, .scroll").evaluateAll((boxes) =>
        boxes.map((box) => box.scrollWidth > box.clientWidth),
      );
      assert.deepEqual(overflows, [false, false]);
      const chart = chartOf(page, "p95 latency of decode");
      const label = await chart.locator("text").first().boundingBox();
      assert.ok(label && label.height >= 11, JSON.stringify(label));
      await chart.scrollIntoViewIfNeeded();
      const dot = await chart.locator("a circle").first().boundingBox();
      assert.ok(dot);
      await page.touchscreen.tap(dot.x + 15, dot.y + 30);
      await chart.locator(".readout", { hasText: /^8, .* ms/ }).waitFor();
      await chart.getByText("Show run").tap();
      assert.equal(await targetRun(page), "build-8.tacho");
    },
    PHONE,
  ));

test("long axis labels fit in their chart and do not overlap", async () => {
  const [captures, results] = [join(scratch, "long"), join(scratch, "long-results")];
  for (const [number, duration] of ["30m", "60s", "60s", "60s", "60s"].entries()) {
    const options = ["-d", duration, "--tag", `commit=0123456789${number}`];
    execFileSync(join(BIN, "examples/simulate"), ["-o", join(captures, `${number}.tacho`), ...options]);
  }
  execFileSync(join(BIN, "tacho"), ["batch", captures, "-o", results]);
  await withPage(join(results, "index.html"), async (page) => {
    const chart = chartOf(page, "Duration").locator("svg");
    const [frame, label] = [await chart.boundingBox(), await chart.getByText("33 min 20 s").boundingBox()];
    assert.ok(frame && label && label.x >= frame.x, JSON.stringify({ frame, label }));
    const edges = await chart.locator('text[text-anchor="middle"]').evaluateAll((labels) =>
      labels.map((it) => it.getBoundingClientRect()).flatMap(({ left, right }) => [right, left]),
    );
    const rightToLeft = [frame.x + frame.width, ...edges, frame.x];
    assert.ok(edges.length >= 4);
    assert.deepEqual(rightToLeft, [...rightToLeft].sort((a, b) => b - a));
  });
});
