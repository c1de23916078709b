// Draws the figures that are rows of time spans: findings and spikes, phases, and NPU jobs.

import { data } from "./data.js";
import { themeColour } from "./dom.js";
import { FRAME_HEIGHT, addFigure } from "./figure.js";
import { FONT, addSpanRect, paint } from "./paint.js";
import { isInView } from "./view.js";

/** @typedef {{ label: string, colour?: string, spans: import("./data.js").Span[] }} SpanRow */

const ROW_HEIGHT = 18;
/** Further findings and spikes are still marked above each chart. */
const MAX_MARK_ROWS = 12;

/**
 * Draws rows of spans, each with its label at the first visible span.
 * @param {uPlot} plot
 * @param {SpanRow[]} rows
 */
function drawSpanRows(plot, rows) {
  const pixel = uPlot.pxRatio;
  const height = ROW_HEIGHT * pixel;
  rows.forEach(({ label, colour = themeColour("mark"), spans }, row) => {
    const top = plot.bbox.top + row * height;
    const inView = spans.filter(isInView);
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
  const height = ROW_HEIGHT * uPlot.pxRatio;
  data.job_lanes.forEach(({ label, spans }, row) => {
    const top = plot.bbox.top + 2 * row * height;
    drawLabel(plot, label, plot.bbox.left, top);
    for (const [colour, all] of Object.entries(spans)) {
      paint(plot, colour, 0.8, () => {
        for (const [from, to, share] of all.filter(isInView)) {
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
    context.fillText(label, start, top + (ROW_HEIGHT / 2 - 1) * pixel);
  });
}

/**
 * @param {string} title
 * @param {string} topic
 * @param {number} rows
 * @param {(plot: uPlot) => void} draw
 */
function addRows(title, topic, rows, draw) {
  if (rows > 0) addFigure({ title, topic, height: rows * ROW_HEIGHT + FRAME_HEIGHT, draw });
}

export function addRowFigures() {
  const markRows = [...new Set(data.marks.map((mark) => mark.label))].slice(0, MAX_MARK_ROWS).map((label) => {
    return { label, spans: data.marks.filter((mark) => mark.label === label).map((mark) => mark.span) };
  });
  addRows("Findings and spikes", "marks", markRows.length, (plot) => drawSpanRows(plot, markRows));
  addRows("Phases", "phases", data.phases.length, (plot) => drawSpanRows(plot, data.phases));
  addRows("NPU jobs, coloured by thread, or red if they failed", "job_lanes", 2 * data.job_lanes.length, drawJobLanes);
}
