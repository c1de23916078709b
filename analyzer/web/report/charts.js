// Draws a chart of lines, with a band for each line's minimum and maximum.

import { data } from "./data.js";
import { addFigure } from "./figure.js";
import { formatDuration } from "./format.js";
import { addLegend, dashes } from "./legend.js";
import { addSpanRect, drawMarks, paint } from "./paint.js";
import { view } from "./view.js";

/**
 * @typedef {import("./data.js").Chart} Chart
 * @typedef {import("./data.js").Line} Line
 */

const CHART_HEIGHT = 160;
/** The opacity of the other lines while one is highlighted. */
const FADED = 0.15;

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
 * Returns the index of a line's step under the cursor, or null outside the line's run.
 * The nearest point would be wrong: it may belong to another run, or to a run that has ended.
 * @param {uPlot} plot
 * @param {Line} line
 * @param {number} seconds
 */
function stepAt(plot, line, seconds) {
  const { from, step } = data.runs[line.run];
  // A run of one instant has no length. The page gives it a millisecond.
  const to = from + (step * line.mean.length || 0.001);
  const pixel = ((view.max - view.min) * uPlot.pxRatio) / plot.bbox.width;
  if (seconds < from - pixel / 2 || seconds > to + pixel / 2) return null;
  return step && Math.min(Math.max(Math.floor((seconds - from) / step), 0), line.mean.length - 1);
}

/**
 * Returns a range that includes the bands of the visible lines, so that no spike is cut off.
 * @param {Chart} chart
 * @returns {uPlot.Range.MinMax}
 */
function valueRange(chart) {
  let [low, high] = [Infinity, -Infinity];
  for (const line of chart.lines.filter((line) => line.is_shown)) {
    const [first, end] = stepsInView(line);
    for (let step = first; step < end; step++) {
      low = Math.min(low, (line.min ?? line.mean)[step] ?? low);
      high = Math.max(high, (line.max ?? line.mean)[step] ?? high);
    }
  }
  if (low > high) return [0, 1];
  low = chart.from_zero ? Math.min(low, 0) : low - 1;
  return [low, low + (Math.max(high - low, chart.min_range) || 1) * 1.08];
}

/**
 * @param {uPlot} plot
 * @param {Chart} chart
 * @param {(line: Line) => number} opacity
 */
function drawShadingAndBands(plot, chart, opacity) {
  // The shading of a selected finding would be lost among that of the phases.
  for (const { colour, spans } of data.phases.filter((phase) => phase.is_shaded && view.mark === null)) {
    paint(plot, colour, 0.08, () => {
      for (const span of spans) addSpanRect(plot, span, plot.bbox.top, plot.bbox.height);
    });
  }
  drawMarks(plot);
  for (const line of chart.lines.filter((line) => line.is_shown)) {
    const { from, step } = data.runs[line.run];
    const [first, end] = stepsInView(line);
    paint(plot, line.colour, 0.3 * opacity(line), () => {
      for (let at = first; at < end; at++) {
        const [min, max] = [(line.min ?? line.mean)[at], (line.max ?? line.mean)[at]];
        // A band without height would fill the gaps of a dashed line.
        if (min === null || max === null || (min === max && dashes(line).length > 0)) continue;
        const [top, bottom] = [max, min].map((value) => plot.valToPos(value, "y", true));
        addSpanRect(plot, [from + at * step, from + (at + 1) * step], top - 1, bottom - top + 2);
      }
    });
  }
}

/**
 * States the length of the steps, if the chart is downsampled.
 * @param {Chart} chart
 */
function stepNote(chart) {
  const runs = data.runs.filter((run, index) => run.is_downsampled && chart.lines.some((line) => line.run === index));
  const steps = [...new Set(runs.map((run) => run.step).sort((a, b) => a - b).map(formatDuration))];
  if (steps.length === 0) return "";
  const statistics = chart.lines.some((line) => line.min || line.max) ? "mean (min to max)" : "mean";
  return `${statistics} of ${steps.length > 1 ? `${steps[0]} to ${steps.at(-1)}` : steps[0]} steps`;
}

/** @param {Chart} chart */
export function addChart(chart) {
  /** @type {Line | null} */
  let highlighted = null;
  const opacity = (/** @type {Line} */ line) => (highlighted?.is_shown && line !== highlighted ? FADED : 1);
  const tables = data.runs.flatMap(({ from, step }, run) => {
    const means = chart.lines.filter((line) => line.run === run).map((line) => line.mean);
    const times = means[0]?.map((_, at) => from + (at + 0.5) * step);
    return times ? [/** @type {uPlot.AlignedData} */ ([times, ...means])] : [];
  });
  /** @type {uPlot.Series[]} */
  const series = chart.lines.map((line) => ({
    show: line.is_shown,
    stroke: () => line.colour + Math.round(255 * opacity(line)).toString(16),
    width: line.is_limit ? 1 : 1.5,
    dash: dashes(line).map((length) => length * uPlot.pxRatio),
    points: { show: line.mean.length === 1 },
  }));
  /** @type {uPlot.Cursor["dataIdx"]} */
  const dataIdx = (plot, index, nearest, seconds) => {
    if (index === 0) return nearest;
    const line = chart.lines[index - 1];
    const [{ from, step }, at] = [data.runs[line.run], stepAt(plot, line, seconds)];
    return at === null ? null : plot.valToIdx(from + (at + 0.5) * step);
  };
  const { plot, element: container } = addFigure({
    title: chart.title,
    topic: chart.topic,
    height: CHART_HEIGHT,
    lines: { series, values: uPlot.join(tables), range: () => valueRange(chart), dataIdx },
    draw: (plot) => drawShadingAndBands(plot, chart, opacity),
    note: () => stepNote(chart),
    onCursor: (seconds) => showValues((line) => (seconds === null ? undefined : stepAt(plot, line, seconds))),
  });
  const showValues = addLegend(container, chart, {
    toggle(index) {
      const line = chart.lines[index];
      line.is_shown = !line.is_shown;
      plot.setSeries(index + 1, { show: line.is_shown });
    },
    highlight(line) {
      highlighted = line;
      plot.redraw(false);
    },
  });
}
