// Tests finding a moment and its cause in the report, by mouse, keyboard and touch.
//
// The simulated run starts at 12:00:00 UTC on 2026-01-01 and lasts 180 s. Its NPU clock falls from
// 1000 MHz to 800 MHz at 95 s.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";

import { BIN, SIMULATED, column, figure, legendEntry, point, range } from "./harness.js";
import { record, scratch, waitForRender, withPage, withReport } from "./harness.js";

/**
 * @typedef {import("playwright-core").Page} Page
 * @typedef {import("playwright-core").Locator} Locator
 */

const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true };

/**
 * Writes a simulated capture, and returns its path.
 * @param {string} name
 * @param {string[]} options
 */
function simulate(name, ...options) {
  const capture = join(scratch, name);
  execFileSync(join(BIN, "examples/simulate"), ["-o", capture, ...options]);
  return capture;
}

/**
 * Goes to another fragment of the page, as editing the address does.
 * @param {Page} page
 * @param {string} fragment
 */
async function goTo(page, fragment) {
  await page.goto(page.url().split("#")[0] + fragment);
  await waitForRender(page);
}

/**
 * Counts the pixels of a figure that are close to a colour, between two fractions of its width.
 * @param {Locator} chart
 * @param {number[]} rgb
 */
async function countPixels(chart, rgb, from = 0, to = 1) {
  await waitForRender(chart.page());
  return chart.locator("canvas").evaluate(
    (/** @type {HTMLCanvasElement} */ canvas, { rgb, from, to }) => {
      const { width, height } = canvas;
      const bytes = canvas.getContext("2d")?.getImageData(from * width, 0, (to - from) * width, height).data ?? [];
      let count = 0;
      for (let at = 0; at < bytes.length; at += 4) {
        if (bytes[at + 3] > 127 && rgb.every((value, index) => Math.abs(bytes[at + index] - value) < 12)) count++;
      }
      return count;
    },
    { rgb, from, to },
  );
}

/** @param {Locator} locator */
const isOnScreen = (locator) =>
  locator.evaluate((it) => {
    const { left, top, right, bottom } = it.getBoundingClientRect();
    return left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight && it.scrollWidth <= it.clientWidth;
  });

/** @param {Page} page */
const evidenceTitles = (page) => page.locator("#evidence figcaption").allTextContents();

test("the address keeps the zoom through a reload, Back and Forward", () =>
  withReport([SIMULATED], async (page) => {
    await point(page, "CPU, %", 0.6);
    await page.mouse.down();
    await point(page, "CPU, %", 0.9);
    await page.mouse.up();
    await page.getByLabel("Zoom in").click();
    await page.getByLabel("Time axis").selectOption("utc");
    const zoomed = await range(page);
    assert.ok(Math.abs(zoomed[0] - 121.5) < 1 && Math.abs(zoomed[1] - 148.5) < 1, `${zoomed}`);

    await page.reload();
    assert.deepEqual(await range(page), zoomed);
    assert.equal(await page.getByLabel("Time axis").inputValue(), "utc");
    await page.goBack();
    await page.goBack();
    assert.deepEqual(await range(page), [108, 162]);
    await page.goBack();
    assert.deepEqual(await range(page), [0, 180]);
    await page.goForward();
    assert.deepEqual(await range(page), [108, 162]);
  }));

test("the invalid parts of an address are ignored", () =>
  withReport([SIMULATED], async (page) => {
    for (const [fragment, expected] of Object.entries({
      "#from=30&to=60&mark=99&axis=<b>": [30, 60],
      "#from=soon&to=60": [0, 60],
      "#from=60&to=30&mark=length": [0, 180],
      "#from=-1e308&to=1e308&mark=0.5": [0, 180],
      "#from=900&to=910": [170, 180],
      "#%E0%A4%A&from=&to=NaN": [0, 180],
    })) {
      await goTo(page, fragment);
      assert.deepEqual(await range(page), expected, fragment);
      assert.equal(await page.locator("#evidence").isVisible(), false);
    }
    await page.reload();
    assert.deepEqual(await range(page), [0, 180]);
  }));

test("times are given as elapsed time and as the time of day, in UTC or the reader's zone", () =>
  withReport(
    [SIMULATED],
    async (page) => {
      await goTo(page, "#from=60&to=120");
      assert.match(await page.locator(".times").innerText(), /Elapsed 60 s to 120 s\s+Time of day 12:01:00 to 12:02:00 UTC/);
      const note = (await point(page, "CPU, %", 0.51)).locator(".figure-note");
      assert.match(await page.locator("#cursor").innerText(), /90\.\d s elapsed 12:01:30 UTC/);
      assert.equal(await note.innerText(), "elapsed time");

      /** @type {string[]} */
      const labels = [];
      await page.exposeFunction("onLabel", labels.push.bind(labels));
      await page.evaluate(() => (CanvasRenderingContext2D.prototype.fillText = Reflect.get(window, "onLabel")) && null);
      await page.getByLabel("Time axis").selectOption({ label: "Time of day, Asia/Tokyo" });
      await waitForRender(page);
      assert.equal(await page.locator("#range-of-day").innerText(), "21:01:00 to 21:02:00 Asia/Tokyo");
      assert.equal(await note.innerText(), "time of day, Asia/Tokyo");
      assert.ok(labels.includes("21:01:30") && !labels.includes("90 s"), `${labels}`);
    },
    { timezoneId: "Asia/Tokyo" },
  ));

test("a finding is marked on the charts, and selecting it puts its evidence on the screen", () =>
  withReport(
    [SIMULATED],
    async (page) => {
      const [red, memory] = [[0xcf, 0x22, 0x2e], figure(page, "Memory, MiB")];
      assert.equal(await countPixels(memory, red, 0, 0.5), 0);
      assert.ok((await countPixels(memory, red, 0.6, 0.9)) > 1000);

      await page.locator(".finding", { hasText: "heat capped" }).getByRole("button").press("Enter");
      await page.reload();
      await waitForRender(page);
      assert.deepEqual(await evidenceTitles(page), ["Throughput, per s", "Clocks, MHz", "Temperature, °C"]);
      assert.ok(await isOnScreen(page.locator("#evidence")));
      assert.match(await page.locator("#evidence-text").innerText(), /heat capped/);

      await page.getByRole("button", { name: "Close" }).click();
      const titles = await page.locator("#charts figcaption").allTextContents();
      assert.deepEqual(titles.slice(0, 4), ["Findings and spikes", "Phases", "Throughput, per s", "CPU, %"]);
    },
    { viewport: { width: 1280, height: 680 } },
  ));

test("the keyboard reads values, zooms and hides a line", () =>
  withReport([SIMULATED], async (page) => {
    const clocks = figure(page, "Clocks, MHz");
    const npu = legendEntry(clocks, "npu").locator(".value");
    await clocks.locator(".u-over").focus();
    await page.keyboard.press("Home");
    for (let presses = 0; presses < 5; presses++) await page.keyboard.press("Shift+ArrowRight");
    assert.match(await page.locator("#cursor-elapsed").innerText(), /^90(\.1)? s/);
    assert.equal(await npu.innerText(), "1000");
    for (let presses = 0; presses < 5; presses++) await page.keyboard.press("ArrowRight");
    assert.equal(await npu.innerText(), "800");
    assert.match((await page.locator("#spoken-values").textContent()) ?? "", /12:01:39 UTC.* npu 800/);

    await page.keyboard.press("+");
    assert.deepEqual(await range(page), [50, 140]);
    await waitForRender(page);
    assert.match(await page.locator("#cursor-elapsed").innerText(), /^99(\.1)? s/);
    await page.keyboard.press("End");
    await page.keyboard.press("Shift+ArrowRight");
    assert.deepEqual(await range(page), [59, 149]);
    await page.keyboard.press("0");
    assert.deepEqual(await range(page), [0, 180]);

    const blue = [0x2b, 0x7b, 0xd6];
    assert.ok((await countPixels(clocks, blue)) > 500);
    await page.keyboard.press("Tab");
    await page.keyboard.press("Space");
    assert.equal(await legendEntry(clocks, "cpu0-3").getAttribute("aria-pressed"), "false");
    assert.equal(await countPixels(clocks, blue), 0);
    await legendEntry(clocks, "cpu0-3").click();
    assert.ok((await countPixels(clocks, blue)) > 500);
  }));

test("on a phone, a tap shows the whole time of the cursor, and the hint is about touch", () =>
  withReport(
    [SIMULATED],
    async (page) => {
      const hint = await page.locator("#timeline > p").innerText();
      assert.match(hint, /Tap a chart/);
      assert.doesNotMatch(hint, /drag|click|keyboard/i);
      await goTo(page, "#from=100&to=110&axis=local");
      const clocks = figure(page, "Clocks, MHz");
      await clocks.locator(".u-over").tap();
      await waitForRender(page);
      assert.match(await page.locator("#cursor").innerText(), /10[45].* elapsed 04:01:4[45].* America\/Los_Angeles/);
      assert.ok(await isOnScreen(page.locator("#cursor")));
      assert.equal(await legendEntry(clocks, "npu").locator(".value").innerText(), "800");
      await legendEntry(clocks, "npu").tap();
      assert.equal(await legendEntry(clocks, "npu").getAttribute("aria-pressed"), "false");
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
    },
    { ...PHONE, timezoneId: "America/Los_Angeles" },
  ));

test("a downsampled chart states its step, and gives a command that shows the detail", () => {
  const capture = simulate("it's $(false) `long`.tacho", "-d", "20m");
  return withReport([capture, "--phase=inference", "--process=infer-server"], async (page) => {
    const cpu = await point(page, "CPU, %", 0.5);
    assert.match(await cpu.locator(".figure-note").innerText(), /^mean \(min to max\) of \d{3} ms steps/);
    const readout = await legendEntry(cpu, "running").locator(".value").innerText();
    const [mean, min, max] = readout.match(/^(.+) \((.+) to (.+)\)$/)?.slice(1).map(Number) ?? [];
    assert.ok(min < mean && mean < max, readout);
    assert.equal(await page.locator("#detail").isVisible(), false);

    await goTo(page, "#from=300&to=305");
    const command = await page.locator("#detail-command").innerText();
    execFileSync("/bin/sh", ["-c", command], { cwd: scratch, env: { PATH: BIN } });
    await withPage(join(scratch, "detail.html"), async (detail) => {
      const header = await detail.locator(".scope").innerText();
      assert.match(header, /Phase\s+inference\s+Process\s+infer-server\s+Window\s+300 s to 305 s/);
      assert.equal(await figure(detail, "CPU, %").locator(".figure-note").innerText(), "elapsed time");
      await detail.getByLabel("Zoom in").click();
      assert.equal(await detail.locator("#detail").isVisible(), false);
    });
  });
});

test("a table either follows the zoom and agrees with tacho summary, or says that it does not", () =>
  withReport([SIMULATED], async (page) => {
    const options = ["summary", SIMULATED, "--from=100", "--to=130", "--format=json"];
    const [process] = JSON.parse(execFileSync(join(BIN, "tacho"), options, { encoding: "utf8" })).processes;
    await page.locator("#threads-in-view").getByRole("button", { name: "Tid" }).click();
    await goTo(page, "#from=100&to=130");
    assert.match(await page.locator("#processes-in-view p").innerText(), /follows the zoom. It covers 100 s to 130 s/);
    const [cpu] = await column(page, "processes-in-view", 3);
    assert.ok(Math.abs(parseFloat(cpu) - process.cpu_s) < 0.06, `${cpu} and ${process.cpu_s}`);
    const tids = process.threads.map((/** @type {{ tid: number }} */ thread) => `${thread.tid}`);
    assert.deepEqual(await column(page, "threads-in-view", 2), tids.sort().reverse());
    assert.match(await page.locator("#threads p").innerText(), /\(0 s to 180 s elapsed\) and does not follow the zoom/);
  }));

test("a real spike is listed, and selecting it shows the lane of its process", () => {
  // A launched command's first ten seconds are its start-up, which has no spikes.
  const hog = "python3 -c 'import time; held = b\"x\" * (300 << 20); time.sleep(3)'";
  return withReport([record("spike", `sleep 12; ${hog}; sleep 12`)], async (page) => {
    const spike = page.locator("#spikes li", { hasText: "Memory" });
    assert.match(await spike.innerText(), /\d\d:\d\d:\d\d UTC\s+.* to 3\d\d MiB. The process responsible is python3/);
    await spike.getByRole("button").click();
    assert.deepEqual(await evidenceTitles(page), ["Memory, MiB", "Busiest processes in view"]);
    const lanes = figure(page, "Busiest processes in view");
    assert.equal(await lanes.getByLabel("Resource").inputValue(), "memory");
    await point(page, "Busiest processes in view", 0.5);
    assert.match(await lanes.locator(".lane").first().innerText(), /^python3.*\s3\d\d MiB$/);

    await goTo(page, "#from=2&to=8");
    const names = (await lanes.locator(".lane .label").allTextContents()).map((label) => label.split(" ")[0]);
    assert.deepEqual(names.sort(), ["sh", "sleep"]);
    assert.equal((await column(page, "processes-in-view", 1)).length, 2);
  });
});

test("several runs have short names with their tags, and start with their differences", () => {
  const shared = ["-d", "180s", "--tag", "model=yolo"];
  const cooled = simulate("nightly-detector-a-rk3588.tacho", ...shared, "--tag", "fan=on");
  const hot = simulate("nightly-detector-b-rk3588.tacho", ...shared, "--tag", "fan=off", "--scenario=throttling");
  return withReport([cooled, hot], async (page) => {
    assert.deepEqual(await page.locator(".scope .run").allTextContents(), ["a (fan=on)", "b (fan=off)"]);
    assert.match(await page.locator(".warning").innerText(), /^All runs: SIMULATED/);
    assert.equal(await page.locator("section").first().getAttribute("id"), "differences");
    const rows = page.locator("#differences tbody tr");
    assert.match(await rows.first().innerText(), /throttled\s+-\s+new/);
    assert.match(await rows.filter({ hasText: "frames.per_s" }).first().innerText(), /-1\d\.\d%/);

    // These are the clocks that the heat lowers.
    const clocks = figure(page, "Clocks, MHz");
    const shown = clocks.locator('.legend-row:last-child [aria-pressed="true"]');
    const labels = await shown.locator(".label").allTextContents();
    assert.deepEqual(labels.filter((label) => !label.endsWith("cap")), ["cpu4-5", "cpu6-7", "npu"]);
    const swatches = clocks.locator('[aria-pressed="true"]', { hasNotText: "cap" }).locator(".swatch");
    assert.equal(new Set(await swatches.evaluateAll((all) => all.map((it) => it.style.background))).size, 6);

    const [throughput, orange] = [figure(page, "Throughput, per s"), [0xe8, 0x71, 0x0a]];
    assert.ok((await countPixels(throughput, orange)) > 500);
    await legendEntry(throughput, "frames", "a (fan=on)").hover();
    assert.equal(await countPixels(throughput, orange), 0);
  });
});

test("the report of a batch names its selection and tags, and links back to the index", () => {
  const [capture, results] = [simulate("tagged.tacho", "--tag", "note=<b>fast</b>"), join(scratch, "batch")];
  execFileSync(join(BIN, "tacho"), ["batch", capture, "-o", results, "--with=report", "--phase=inference", "--to=50"]);
  return withPage(join(results, "index.html"), async (page) => {
    const index = page.url();
    await page.getByRole("link", { name: "report" }).click();
    const header = await page.locator(".scope").innerText();
    assert.match(header, /Phase\s+inference\s+Window\s+[\d.]+ s to 50.0 s elapsed\s+Tags\s+note=<b>fast<\/b>/);
    await page.getByRole("link", { name: "All runs" }).click();
    await page.waitForURL(index);
  });
});
