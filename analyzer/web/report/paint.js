// Draws shapes over time spans on a figure's canvas.

import { data } from "./data.js";
import { themeColour } from "./dom.js";
import { selectedMark } from "./view.js";

export const FONT = "system-ui, sans-serif";

/**
 * Lets `draw` fill shapes inside a chart's frame, and in the padding above it.
 * @param {uPlot} plot
 * @param {string} colour
 * @param {number} opacity
 * @param {(context: CanvasRenderingContext2D) => void} draw
 */
export function paint({ ctx, bbox }, colour, opacity, draw) {
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, 0, bbox.width, bbox.top + bbox.height);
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
export function addSpanRect(plot, span, top, height) {
  const [left, right] = span.map((seconds) => Math.round(plot.valToPos(seconds, "x", true)));
  plot.ctx.rect(left, top, Math.max(right - left, uPlot.pxRatio), height);
}

/**
 * Draws a bar above a figure for each finding and spike. The selected one is also shaded,
 * and has a line at each end.
 * @param {uPlot} plot
 */
export function drawMarks(plot) {
  const [{ top, height }, colour, selected] = [plot.bbox, themeColour("mark"), selectedMark()];
  paint(plot, colour, 0.6, () => {
    for (const { span } of data.marks) addSpanRect(plot, span, 0, top - uPlot.pxRatio);
    for (const time of selected?.span ?? []) addSpanRect(plot, [time, time], 0, top + height);
  });
  if (selected) paint(plot, colour, 0.1, () => addSpanRect(plot, selected.span, top, height));
}
