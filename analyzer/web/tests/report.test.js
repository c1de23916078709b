// Tests the report's charts, tables and flame graph.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { BIN, SIMULATED, column, figure, legendEntry, megahertz, point, range } from "./harness.js";
import { record, scratch, waitForRender, withPage, withReport } from "./harness.js";

test("findings come first, and the page fits a phone in dark mode", () =>
  withReport([SIMULATED], async (page) => {
    const ids = await page.locator("section").evaluateAll((all) => all.map((it) => it.id));
    assert.deepEqual(ids.slice(0, 3), ["findings", "summary", "timeline"]);
    assert.match(await page.locator("header").innerText(), /SIMULATED/);
    assert.ok((await column(page, "memory", 1)).includes("model"));

    await page.emulateMedia({ colorScheme: "dark" });
    await page.setViewportSize({ width: 360, height: 700 });
    await waitForRender(page);
    assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= 360);
  }));

test("a drag on one chart zooms them all, and a double click resets them", () =>
  withReport([SIMULATED], async (page) => {
    assert.equal(await megahertz(page, "npu", 0.1), "1000");
    await point(page, "CPU, %", 0.6);
    await page.mouse.down();
    await point(page, "CPU, %", 0.9);
    await page.mouse.up();
    assert.deepEqual(await range(page), [108, 162]);
    assert.equal(await megahertz(page, "npu", 0.1), "800");

    await page.locator(".u-over").last().dblclick();
    assert.deepEqual(await range(page), [0, 180]);
    assert.equal(await megahertz(page, "npu", 0.1), "1000");
    await page.getByLabel("Zoom in").click();
    await page.getByLabel("Later").click();
    assert.deepEqual(await range(page), [90, 180]);
  }));

test("clicking a finding zooms to its time range", () =>
  withReport([SIMULATED], async (page) => {
    await page.locator(".finding", { hasText: "throttled" }).first().getByRole("button").click();
    const [from, to] = await range(page);
    assert.ok(from > 60 && from < 95 && to === 180, `${from} to ${to}`);
  }));

test("tables sort by value, not by formatted text", () =>
  withReport([SIMULATED], async (page) => {
    const peak = page.locator("#memory").getByRole("button", { name: "Peak" });
    await peak.click();
    const largestFirst = ["model", "device", "heap", "libraries", "stack"];
    assert.deepEqual((await column(page, "memory", 1)).slice(0, 5), largestFirst);
    await peak.click();
    assert.deepEqual((await column(page, "memory", 1)).slice(-5), largestFirst.reverse());

    await page.locator("#threads").getByRole("button", { name: "Name" }).click();
    const names = await column(page, "threads", 1);
    assert.deepEqual([names[2], names[10], names[63]], ["http-pool-2", "http-pool-10", "npu-worker-2"]);
  }));

test("a real run with markup in its names is overlaid, and the names are escaped", async () => {
  const name = "<img src=x>\"'`";
  const [program, capture] = [join(scratch, name), join(scratch, "real.tacho")];
  symlinkSync("/bin/sh", program);
  const script = 'echo "begin <!--<script>" >>"$TACHO_MARKS"; sleep 1; : "</script><b>"';
  execFileSync(join(BIN, "tacho-record"), ["-o", capture, "--", program, "-c", script], { stdio: "pipe" });

  await withReport([capture, SIMULATED], async (page) => {
    assert.ok((await column(page, "processes", 2)).includes(name));
    assert.equal(await page.locator("img, b").count(), 0);
    assert.equal(await megahertz(page, "npu", 0.9, "simulated-rk3588"), "800");
    assert.equal(await legendEntry(figure(page, "CPU, %"), "running", "real").count(), 1);
  });
});

test("a run that has ended has no values in any legend", () =>
  // The simulated run lasts 180 s. Some charts have both runs, and some only the short one.
  withReport([record("short", "sleep 1.2"), SIMULATED], async (page) => {
    const values = page.locator('.legend-row:has(.run:text-is("short")) .value');
    await point(page, "CPU, %", 0.003);
    assert.ok((await values.allTextContents()).some((value) => /\d/.test(value)));
    await point(page, "CPU, %", 0.5);
    assert.deepEqual(new Set(await values.allTextContents()), new Set(["-"]));
    assert.equal(await megahertz(page, "npu", 0.1, "simulated-rk3588"), "1000");
  }));

test("axis labels of millions fit beside their chart", () =>
  withReport([record("fast", "for n in 1 2 3; do sleep 0.3; echo count items 90000000; done")], async (page) => {
    /** @type {{ text: string, left: number }[]} */
    const labels = [];
    await page.exposeFunction("onLabel", labels.push.bind(labels));
    await page.evaluate(() => {
      const { fillText } = CanvasRenderingContext2D.prototype;
      /** @type {(this: CanvasRenderingContext2D, text: string, x: number, y: number) => void} */
      CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
        const left = x - this.measureText(text).actualBoundingBoxLeft;
        if (this.textAlign === "right") Reflect.get(window, "onLabel")({ text, left });
        fillText.call(this, text, x, y);
      };
    });
    await page.setViewportSize({ width: 1000, height: 900 });
    await waitForRender(page);
    assert.deepEqual(labels.filter(({ left }) => left < 0), []);
    assert.ok(labels.some(({ text }) => /^\d+M$/.test(text)), JSON.stringify(labels));
  }));

test("a window of one instant gives a report", () =>
  withReport([SIMULATED, "--from", "100", "--to", "100"], async (page) => {
    assert.deepEqual(await range(page), [100, 100]);
  }));

/** Returns the capture of a simulated minute with stacks. */
function simulateStacks() {
  const capture = join(scratch, "stacks.tacho");
  execFileSync(join(BIN, "examples/simulate"), ["-o", capture, "--stacks"]);
  return capture;
}

/**
 * Returns what `tacho profile` says about a range of a capture.
 * @param {string[]} args
 * @returns {{ samples: number, functions: { name: string, self_s: number }[] }}
 */
const profile = (args) =>
  JSON.parse(execFileSync(join(BIN, "tacho"), ["profile", ...args, "--format=json"], { encoding: "utf8" }));

test("the flame graph follows the zoom, and agrees with tacho profile", () => {
  const capture = simulateStacks();
  return withReport([capture], async (page) => {
    const samples = async () => parseInt((await page.locator("#flame-range").innerText()).replaceAll(",", ""));
    assert.equal(await samples(), profile([capture]).samples);
    await page.getByLabel("Zoom in").click();
    assert.deepEqual(await range(page), [15, 45]);
    const zoomed = profile([capture, "--from=15", "--to=45"]);
    assert.ok(Math.abs((await samples()) / zoomed.samples - 1) < 0.01, `${await samples()} samples`);

    const hottest = page.locator(".frame").getByText(zoomed.functions[0].name, { exact: true }).first();
    await hottest.click();
    const [frame, graph] = [await hottest.boundingBox(), await page.locator("#flame-graph").boundingBox()];
    assert.ok(frame && graph && frame.width > 0.95 * graph.width, JSON.stringify({ frame, graph }));
    await page.getByLabel("Search functions").fill(zoomed.functions[0].name);
    assert.match(await page.locator("#flame-matches").innerText(), /^[1-9][\d.]*% match/);
  });
});

test("markup in a real function's name stays text in the report and in the SVG", async () => {
  const name = "</script><img src=x>]]>&";
  const [capture, svg] = [join(scratch, "markup.tacho"), join(scratch, "markup.svg")];
  const program = `
import time
def spin():
    while time.process_time() < 1.5: pass
spin.__code__ = spin.__code__.replace(**{it: ${JSON.stringify(name)} for it in ["co_name", "co_qualname"] if hasattr(spin.__code__, it)})
spin()`;
  execFileSync(join(BIN, "tacho-record"), ["-o", capture, "--stacks", "--", "python3", "-c", program], { stdio: "pipe" });
  await withReport([capture], async (page) => {
    assert.ok((await page.locator(".frame").allTextContents()).includes(name));
    assert.equal(await page.locator("img").count(), 0);
  });

  execFileSync(join(BIN, "tacho"), ["profile", capture, "-o", svg]);
  await withPage(svg, async (page) => {
    const frame = page.locator("#frames g", { hasText: name });
    await frame.click();
    assert.equal(await frame.locator("text").textContent(), name);
    assert.equal(Math.round(Number(await frame.locator("rect").getAttribute("width"))), 1176);
    await page.locator("input").fill("img");
    assert.equal(await page.locator("#frames .match").count(), 1);
    assert.equal(await page.locator("img, parsererror").count(), 0);
  });
});

test("NPU jobs are drawn in lanes, and each is in one bar of the histogram", () => {
  const capture = join(scratch, "jobs.tacho");
  execFileSync(join(BIN, "examples/simulate"), ["-o", capture, "--npu-jobs"]);
  const summary = execFileSync(join(BIN, "tacho"), ["summary", capture, "--format=json"], { encoding: "utf8" });
  return withReport([capture], async (page) => {
    const bars = await page.locator("#npu-latency dd").allInnerTexts();
    const jobs = bars.reduce((sum, text) => sum + parseInt(text.replaceAll(",", "")), 0);
    assert.equal(jobs, JSON.parse(summary).npu_jobs.count);

    const lanes = page.locator("figure", { hasText: "NPU jobs, coloured by thread" }).locator("canvas");
    const colours = await lanes.evaluate((/** @type {HTMLCanvasElement} */ canvas) => {
      const column = canvas.getContext("2d")?.getImageData(canvas.width / 2, 0, 1, canvas.height).data;
      const pixels = Array.from(new Uint32Array(column?.buffer ?? new ArrayBuffer(0)));
      // A lane is a run of at least ten pixels of one colour that is mostly opaque.
      const inLanes = pixels.filter((pixel, row) => pixel >>> 24 > 127 && pixel === pixels[row + 10]);
      return new Set(inLanes).size;
    });
    assert.equal(colours, 3);
  });
});
