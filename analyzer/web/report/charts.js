// Draws the charts on one time axis. src/render/report/charts.rs writes their data.

/**
 * @typedef {(number | null)[]} Values One value for each time step of a run, or null if none was read.
 * @typedef {{ from: number, step: number }} TimeSteps The start and the step length, in seconds.
 * @typedef {{ run: number, label: string, colour: string, is_limit: boolean, mean: Values,
 *   min: Values | null, max: Values | null }} Line A null minimum or maximum equals the mean.
 * @typedef {{ title: string, is_cpu: boolean, from_zero: boolean, min_range: number, lines: Line[] }} Chart
 * @typedef {{ label: string, colour: string, is_shaded: boolean, spans: [number, number][] }} Phase
 * @typedef {{ label: string, spans: Record<string, [number, number, number][]> }} JobLane The spans of
 *   each colour. The third number is the share of the span that was busy.
 * @typedef {{ from: number, to: number, runs: TimeSteps[], phases: Phase[], job_lanes: JobLane[],
 *   charts: Chart[] }} ChartData
 */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {ChartData} */
const data = JSON.parse(element("data").textContent ?? "");
const FONT = "system-ui, sans-serif";
const AXIS_WIDTH = 54;
const PHASE_HEIGHT = 18;
/** The view can show four time steps, or less to tell NPU jobs apart. */
const MIN_VIEW_SECONDS = Math.min(
  data.to - data.from,
  ...data.runs.map((run) => 4 * run.step || 1),
  data.job_lanes.length > 0 ? 0.02 : Infinity,
);
/** The possible intervals between ticks, in seconds. Each is a round time on a clock. */
const TICK_INTERVALS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30]
  .concat([1, 2, 5, 10, 15, 30].map((minutes) => 60 * minutes))
  .concat([1, 2, 3, 6, 12, 24, 48, 120, 240, 720, 2400].map((hours) => 3600 * hours));

/** @type {uPlot[]} */
const plots = [];
let view = { min: data.from, max: data.to };

/** @param {string} name */
const themeColour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/**
 * Formats a time as `95.5 s` in a short run, and as `1:01:35` in a long one.
 * @param {number} seconds
 */
function formatTime(seconds) {
  const rounded = Number(seconds.toFixed(view.max - view.min < 20 ? 3 : 1));
  if (data.to < 600) return `${rounded} s`;
  const pad = (/** @type {number} */ part) => (part < 10 ? "0" : "") + Number(part.toFixed(3));
  return `${Math.floor(rounded / 3600)}:${pad(Math.floor(rounded / 60) % 60)}:${pad(rounded % 60)}`;
}

/**
 * Returns labels that fit in `AXIS_WIDTH`. Large and small values take an SI prefix, as in `1.5M`.
 * @param {number[]} ticks
 */
function valueLabels(ticks) {
  const largest = Math.max(...ticks.map(Math.abs));
  const isPlain = largest === 0 || (largest >= 0.01 && largest < 1e5);
  const thousands = isPlain ? 0 : Math.min(Math.max(Math.floor(Math.log10(largest) / 3), -4), 8);
  const prefix = "pnµm kMGTPEZY"[thousands + 4].trim();
  return ticks.map((tick) => {
    const scaled = Number((tick / 1000 ** thousands).toPrecision(6));
    return scaled === 0 ? "0" : scaled.toLocaleString(undefined, { maximumFractionDigits: 4 }) + prefix;
  });
}

/**
 * Shows this time range in every chart, or the nearest range that lies within the runs.
 * @param {number} from
 * @param {number} to
 */
function showRange(from, to) {
  const length = Math.min(Math.max(to - from, MIN_VIEW_SECONDS), data.to - data.from);
  const min = Math.min(Math.max((from + to - length) / 2, data.from), data.to - length);
  view = { min, max: min + length };
  for (const plot of plots) plot.setScale("x", view);
  element("range").textContent = `${formatTime(view.min)} to ${formatTime(view.max)}`;
  document.dispatchEvent(new CustomEvent("viewchange", { detail: { ...view, formatTime } }));
}

/**
 * Moves each edge of the view by a fraction of its length.
 * @param {number} left
 * @param {number} right
 */
function moveViewEdges(left, right) {
  const length = view.max - view.min;
  showRange(view.min + left * length, view.max + right * length);
}

/**
 * Returns the indexes of a line's first visible step and of the step after its last.
 * @param {Line} line
 */
function stepsInView(line) {
  const { from, step } = data.runs[line.run];
  if (step === 0) return [0, line.mean.length];
  const first = Math.max(Math.floor((view.min - from) / step), 0);
  return [first, Math.max(Math.min(Math.ceil((view.max - from) / step), line.mean.length), 0)];
}

/**
 * Returns the data index of a line's step under the cursor, or null outside the line's run.
 * The nearest point would be wrong: it may belong to another run, or to a run that has ended.
 * @param {uPlot} plot
 * @param {Line} line
 * @param {number} seconds
 */
function indexAt(plot, line, seconds) {
  const { from, step } = data.runs[line.run];
  // A run of one instant has no length. The page gives it a millisecond.
  const to = from + (step * line.mean.length || 0.001);
  const pixel = (view.max - view.min) / plot.over.clientWidth;
  if (seconds < from - pixel / 2 || seconds > to + pixel / 2) return null;
  const at = step && Math.min(Math.max(Math.floor((seconds - from) / step), 0), line.mean.length - 1);
  return plot.valToIdx(from + (at + 0.5) * step);
}

/**
 * Returns a range that includes the bands of the visible lines, so that no spike is cut off.
 * @param {uPlot} plot
 * @param {Chart} chart
 * @returns {uPlot.Range.MinMax}
 */
function valueRange(plot, chart) {
  let [low, high] = [Infinity, -Infinity];
  for (const line of chart.lines.filter((_, index) => plot.series[index + 1].show)) {
    const [first, end] = stepsInView(line);
    for (let step = first; step < end; step++) {
      low = Math.min(low, (line.min ?? line.mean)[step] ?? low);
      high = Math.max(high, (line.max ?? line.mean)[step] ?? high);
    }
  }
  if (low > high) return [0, 1];
  low = chart.from_zero ? Math.min(low, 0) : low - 1;
  return [low, low + (Math.max(high - low, chart.min_range) || 1) * 1.04];
}

/**
 * Lets `draw` fill shapes inside a chart's frame.
 * @param {uPlot} plot
 * @param {string} colour
 * @param {number} opacity
 * @param {(context: CanvasRenderingContext2D) => void} draw
 */
function paint({ ctx, bbox }, colour, opacity, draw) {
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.beginPath();
  ctx.fillStyle = colour;
  ctx.globalAlpha = opacity;
  draw(ctx);
  ctx.fill();
  ctx.restore();
}

/**
 * Adds a rectangle over a time span. It is at least a pixel wide, so that a brief spike is visible.
 * @param {uPlot} plot
 * @param {[number, number]} span
 * @param {number} top
 * @param {number} height
 */
function addSpanRect(plot, span, top, height) {
  const [left, right] = span.map((seconds) => Math.round(plot.valToPos(seconds, "x", true)));
  plot.ctx.rect(left, top, Math.max(right - left, uPlot.pxRatio), height);
}

/**
 * @param {uPlot} plot
 * @param {Chart} chart
 */
function drawShadingAndBands(plot, chart) {
  for (const { colour, spans } of data.phases.filter((phase) => phase.is_shaded)) {
    paint(plot, colour, 0.08, () => {
      for (const span of spans) addSpanRect(plot, span, plot.bbox.top, plot.bbox.height);
    });
  }
  for (const line of chart.lines.filter((_, index) => plot.series[index + 1].show)) {
    const { from, step } = data.runs[line.run];
    const [first, end] = stepsInView(line);
    paint(plot, line.colour, 0.3, () => {
      for (let at = first; at < end; at++) {
        const [min, max] = [(line.min ?? line.mean)[at], (line.max ?? line.mean)[at]];
        if (min === null || max === null) continue;
        const [top, bottom] = [max, min].map((value) => plot.valToPos(value, "y", true));
        addSpanRect(plot, [from + at * step, from + (at + 1) * step], top - 1, bottom - top + 2);
      }
    });
  }
}

/**
 * Draws a row for each phase, with its label at the first visible span.
 * @param {uPlot} plot
 */
function drawPhases(plot) {
  const { bbox } = plot;
  const pixel = uPlot.pxRatio;
  const height = PHASE_HEIGHT * pixel;
  data.phases.forEach(({ label, colour, spans }, row) => {
    const top = bbox.top + row * height;
    const inView = spans.filter(([from, to]) => to >= view.min && from <= view.max);
    if (inView.length === 0) return;
    paint(plot, colour, 0.45, () => inView.forEach((it) => addSpanRect(plot, it, top, height - 2 * pixel)));
    drawLabel(plot, label, plot.valToPos(inView[0][0], "x", true), top);
  });
}

/**
 * Draws a row for each NPU core below its label. A span's height shows how busy the core was.
 * @param {uPlot} plot
 */
function drawJobLanes(plot) {
  const height = PHASE_HEIGHT * uPlot.pxRatio;
  data.job_lanes.forEach(({ label, spans }, row) => {
    const top = plot.bbox.top + 2 * row * height;
    drawLabel(plot, label, plot.bbox.left, top);
    for (const [colour, all] of Object.entries(spans)) {
      paint(plot, colour, 0.8, () => {
        for (const [from, to, share] of all.filter(([from, to]) => to >= view.min && from <= view.max)) {
          addSpanRect(plot, [from, to], top + (2 - share) * height, share * height);
        }
      });
    }
  });
}

/**
 * Writes the label of a row, as near to `left` as it fits.
 * @param {uPlot} plot
 * @param {string} label
 * @param {number} left
 * @param {number} top
 */
function drawLabel(plot, label, left, top) {
  const [{ bbox }, pixel] = [plot, uPlot.pxRatio];
  paint(plot, themeColour("text"), 1, (context) => {
    context.font = `${12 * pixel}px ${FONT}`;
    context.textAlign = "left";
    context.textBaseline = "middle";
    const latest = bbox.left + bbox.width - context.measureText(label).width;
    const start = Math.min(Math.max(left, bbox.left) + 4 * pixel, latest);
    context.fillText(label, start, top + (PHASE_HEIGHT / 2 - 1) * pixel);
  });
}

/**
 * Adds a figure of rows, which has no values.
 * @param {string} title
 * @param {number} rows
 * @param {(plot: uPlot) => void} draw
 */
function addRows(title, rows, draw) {
  if (rows === 0) return;
  const options = { height: rows * PHASE_HEIGHT + 28, series: [{}, {}], legend: { show: false } };
  addFigure(title, options, [[data.from, data.to], [null, null]], () => [0, 1], draw);
}

/**
 * Adds a figure that follows the shared view and cursor.
 * @param {string} title
 * @param {Pick<uPlot.Options, "height" | "series" | "legend" | "cursor">} options
 * @param {uPlot.AlignedData} values
 * @param {uPlot.Scale["range"]} range
 * @param {(plot: uPlot) => void} draw
 */
function addFigure(title, options, values, range, draw) {
  const figure = element("charts").appendChild(document.createElement("figure"));
  figure.appendChild(document.createElement("figcaption")).textContent = title;
  const hasLines = options.legend?.show !== false;
  /** @type {uPlot.Axis} */
  const axis = {
    font: `11px ${FONT}`,
    stroke: () => themeColour("muted"),
    grid: { stroke: () => themeColour("grid"), width: 1 },
    ticks: { show: false },
  };
  /** @type {uPlot.Axis} */
  const valueAxis = hasLines ? { values: (_, ticks) => valueLabels(ticks) } : { splits: () => [] };
  /** @type {uPlot.Options} */
  const shared = {
    ...options,
    width: figure.clientWidth,
    padding: [6, 30, 0, 0],
    scales: { x: { time: false, range: () => [view.min, view.max] }, y: { range } },
    axes: [
      { ...axis, size: 22, space: 75, incrs: TICK_INTERVALS, values: (_, ticks) => ticks.map(formatTime) },
      { ...axis, size: AXIS_WIDTH, space: 26, ...valueAxis },
    ],
    cursor: { ...options.cursor, y: false, drag: { x: true, setScale: false }, sync: { key: "time" } },
    hooks: { drawAxes: [draw], setSelect: [zoomToSelection], setCursor: [showCursor] },
  };
  const plot = new uPlot(shared, values, figure);
  plot.over.addEventListener("dblclick", () => showRange(data.from, data.to));
  plots.push(plot);
}

/** @param {uPlot} plot */
function zoomToSelection(plot) {
  const { left, width } = plot.select;
  if (width > 3 && plot.cursor.event) {
    showRange(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
  }
  plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
}

/** @param {uPlot} plot */
function showCursor(plot) {
  const left = plot.cursor.left ?? -1;
  element("cursor").textContent = left < 0 ? "" : `at ${formatTime(plot.posToVal(left, "x"))}`;
}

/** @param {Chart} chart */
function addChart(chart) {
  const tables = data.runs.flatMap(({ from, step }, run) => {
    const means = chart.lines.filter((line) => line.run === run).map((line) => line.mean);
    const times = means[0]?.map((_, at) => from + (at + 0.5) * step);
    return times ? [/** @type {uPlot.AlignedData} */ ([times, ...means])] : [];
  });
  /** @type {uPlot.Series[]} */
  const series = chart.lines.map((line) => ({
    label: line.label,
    stroke: line.colour,
    width: line.is_limit ? 1 : 1.5,
    dash: line.is_limit ? [6, 6] : undefined,
    points: { show: line.mean.length === 1 },
    value: (plot, value) => value ?? (typeof plot.cursor.idx === "number" ? "-" : ""),
  }));
  /** @type {uPlot.Cursor} */
  const cursor = {
    dataIdx: (plot, index, nearest, seconds) =>
      index === 0 ? nearest : indexAt(plot, chart.lines[index - 1], seconds),
  };
  /** @type {uPlot.Legend} */
  const legend = { markers: { fill: (_, index) => markerFill(chart.lines[index - 1]) } };
  addFigure(
    chart.title,
    { height: 160, series: [{}, ...series], legend, cursor },
    uPlot.join(tables),
    (plot) => valueRange(plot, chart),
    (plot) => drawShadingAndBands(plot, chart),
  );
}

/** @param {Line | undefined} line */
const markerFill = (line) => (line && !line.is_limit ? line.colour : "transparent");

addRows("Phases", data.phases.length, drawPhases);
addRows("NPU jobs, coloured by thread, or red if they failed", 2 * data.job_lanes.length, drawJobLanes);
for (const chart of data.charts) {
  addChart(chart);
  // The flame graph goes below the CPU chart, so that both are visible while zooming.
  const flameGraph = document.getElementById("flame");
  if (chart.is_cpu && flameGraph) element("charts").append(flameGraph);
}
showRange(data.from, data.to);

element("zoom-in").addEventListener("click", () => moveViewEdges(0.25, -0.25));
element("zoom-out").addEventListener("click", () => moveViewEdges(-0.5, 0.5));
element("earlier").addEventListener("click", () => moveViewEdges(-0.5, -0.5));
element("later").addEventListener("click", () => moveViewEdges(0.5, 0.5));
element("whole").addEventListener("click", () => showRange(data.from, data.to));
for (const button of element("findings").querySelectorAll("button")) {
  button.addEventListener("click", () => {
    showRange(Number(button.dataset.from), Number(button.dataset.to));
    moveViewEdges(-0.15, 0.15);
    element("timeline").scrollIntoView();
  });
}
new ResizeObserver(() => {
  const width = element("charts").clientWidth;
  for (const plot of plots) if (plot.width !== width) plot.setSize({ width, height: plot.height });
}).observe(element("charts"));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const plot of plots) plot.redraw();
});
