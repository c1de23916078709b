// Makes the figures of the timeline, which share one time axis and one cursor.

import { data } from "./data.js";
import { addElement, element, themeColour } from "./dom.js";
import { valueLabels } from "./format.js";
import { FONT } from "./paint.js";
import { TICK_INTERVALS, axisName, tickLabel, tickTimes } from "./time.js";
import { changeView, onViewChange, resetZoom, view } from "./view.js";

/**
 * @typedef {object} FigureSpec
 * @property {string} title
 * @property {string} topic
 * @property {number} height
 * @property {(plot: uPlot) => void} draw Draws below the lines.
 * @property {() => string} [note] Says what the values are. It is called when the view changes.
 * @property {(seconds: number | null) => void} [onCursor]
 * @property {{ series: uPlot.Series[], values: uPlot.AlignedData, range: uPlot.Scale["range"],
 *   dataIdx: uPlot.Cursor["dataIdx"] }} [lines] A figure without lines has no value axis.
 *
 * @typedef {{ spec: FigureSpec, element: HTMLElement, header: HTMLElement, plot: uPlot }} Figure
 */

const AXIS_WIDTH = 54;
/** The height of a figure's time axis and padding. */
export const FRAME_HEIGHT = 28;

/** @type {Figure[]} */
export const figures = [];
/** @type {((seconds: number | null) => void)[]} */
export const cursorListeners = [];

/**
 * Returns the time under a figure's cursor, or null if it has none.
 * @param {uPlot} plot
 */
export function cursorTime({ cursor: { left = -1 }, bbox }) {
  return left < 0 ? null : view.min + ((view.max - view.min) * left * uPlot.pxRatio) / bbox.width;
}

/**
 * Moves the cursor of every figure to a time, or hides it.
 * @param {number | null} seconds
 */
export function placeCursor(seconds) {
  for (const { plot } of figures) {
    const share = seconds === null ? null : Math.max((seconds - view.min) / (view.max - view.min), 0);
    plot.setCursor(share === null ? { left: -10, top: -10 } : { left: (share * plot.bbox.width) / uPlot.pxRatio, top: 1 });
  }
}

/** @param {FigureSpec} spec */
export function addFigure(spec) {
  const container = addElement(element("charts"), "figure");
  const header = addElement(container, "div", "figure-header");
  addElement(header, "figcaption", "", spec.title);
  const note = addElement(header, "span", "figure-note muted");
  const values = spec.lines?.values ?? [[data.from, data.to], [null, null]];
  const plot = new uPlot(plotOptions(spec, container.clientWidth), values, container);
  plot.over.addEventListener("dblclick", resetZoom);
  onViewChange(() => {
    note.textContent = [spec.note?.(), axisName()].filter(Boolean).join(" · ");
    plot.setScale("x", { min: view.min, max: view.max });
    // The axis or the selected mark may have changed although the range did not.
    plot.redraw(false, true);
  });
  const figure = { spec, element: container, header, plot };
  figures.push(figure);
  return figure;
}

/**
 * @param {FigureSpec} spec
 * @param {number} width
 * @returns {uPlot.Options}
 */
function plotOptions({ height, lines, draw, onCursor }, width) {
  /** @type {uPlot.Axis} */
  const axis = {
    font: `11px ${FONT}`,
    stroke: () => themeColour("muted"),
    grid: { stroke: () => themeColour("grid"), width: 1 },
    ticks: { show: false },
  };
  /** @type {uPlot.Axis} */
  const timeAxis = {
    size: 22,
    space: () => (view.axis !== "elapsed" && view.max - view.min < 20 ? 95 : 75),
    incrs: TICK_INTERVALS,
    splits: (_plot, _axis, _min, _max, interval) => tickTimes(interval),
    values: (_, ticks) => ticks.map(tickLabel),
  };
  /** @type {uPlot.Axis} */
  const valueAxis = lines ? { values: (_, ticks) => valueLabels(ticks) } : { splits: () => [] };
  const showCursor = (/** @type {uPlot} */ plot) => {
    for (const listener of [onCursor, ...cursorListeners]) listener?.(cursorTime(plot));
  };
  return {
    width,
    height,
    padding: [6, 30, 0, 0],
    legend: { show: false },
    series: [{}, ...(lines?.series ?? [{}])],
    scales: { x: { time: false, range: () => [view.min, view.max] }, y: { range: lines?.range ?? [0, 1] } },
    axes: [
      { ...axis, ...timeAxis },
      { ...axis, size: AXIS_WIDTH, space: 26, ...valueAxis },
    ],
    cursor: {
      ...(lines && { dataIdx: lines.dataIdx }),
      y: false,
      drag: { x: true, setScale: false },
      sync: { key: "time" },
    },
    hooks: { drawAxes: [draw], setSelect: [zoomToSelection], setCursor: [showCursor] },
  };
}

/** @param {uPlot} plot */
function zoomToSelection(plot) {
  const { left, width } = plot.select;
  if (width > 3 && plot.cursor.event) {
    changeView({ min: plot.posToVal(left, "x"), max: plot.posToVal(left + width, "x") });
  }
  plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
}

new ResizeObserver(() => {
  const width = element("charts").clientWidth;
  for (const { plot } of figures) if (plot.width !== width) plot.setSize({ width, height: plot.height });
}).observe(element("charts"));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const { plot } of figures) plot.redraw();
});
