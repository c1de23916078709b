// Draws a lane for each of the processes or threads that were busiest in the visible time.

import { data, withRunLabel } from "./data.js";
import { addElement, themeColour } from "./dom.js";
import { FRAME_HEIGHT, addFigure, cursorTime } from "./figure.js";
import { formatDuration, formatPercent, formatSize } from "./format.js";
import { addSpanRect, drawMarks, paint } from "./paint.js";
import { coveredMs, peakInView, taskStepsInView, tasks, totalInView } from "./tasks.js";
import { announceView, onViewChange, selectedMark } from "./view.js";

/**
 * @typedef {import("./tasks.js").Task} Task
 *
 * @typedef {object} Resource What a lane can show.
 * @property {string} name
 * @property {string} statistic What a step's value is.
 * @property {(task: Task) => number} rank How much of it a task used in view.
 * @property {(task: Task, step: number) => number | null} at
 * @property {(value: number) => string} format
 */

const LANE_HEIGHT = 22;
const MAX_LANES = 8;

/**
 * Returns how fast some counters of a task rose together in a step, per second.
 * @param {Task} task
 * @param {number} step
 * @param {import("./data.js").TaskMetric[]} metrics
 */
function rateAt(task, step, ...metrics) {
  const known = metrics.map((metric) => task.values[metric]?.[step] ?? null).filter((value) => value !== null);
  const milliseconds = coveredMs[task.run][step];
  return known.length > 0 && milliseconds ? (1e3 * known.reduce((sum, value) => sum + value)) / milliseconds : null;
}

/** @type {Record<string, Resource>} */
const RESOURCES = {
  cpu: {
    name: "CPU",
    statistic: "mean",
    rank: ({ values, run }) => totalInView(values.cpu_ms, run) ?? 0,
    at: (task, step) => rateAt(task, step, "cpu_ms"),
    format: (msPerSecond) => formatPercent(msPerSecond / 10),
  },
  memory: {
    name: "RSS",
    statistic: "peak",
    rank: ({ values, run }) => peakInView(values.rss_kib, run) ?? 0,
    at: (task, step) => task.values.rss_kib?.[step] ?? null,
    format: formatSize,
  },
  io: {
    name: "Storage I/O",
    statistic: "mean",
    rank: ({ values, run }) => (totalInView(values.read_kib, run) ?? 0) + (totalInView(values.write_kib, run) ?? 0),
    at: (task, step) => rateAt(task, step, "read_kib", "write_kib"),
    format: (kibPerSecond) => `${formatSize(kibPerSecond)}/s`,
  },
};

/**
 * Returns the tasks that used most of a resource in view. The process of a selected spike comes first.
 * @param {Task[]} candidates
 * @param {Resource} resource
 */
function busiestInView(candidates, resource) {
  const mark = selectedMark();
  const isBlamed = (/** @type {Task} */ task) =>
    mark?.run === task.run && task.process === null && task.id !== null && task.id === mark.pid;
  const ranked = candidates.map((task) => ({ task, rank: isBlamed(task) ? Number.MAX_VALUE : resource.rank(task) }));
  const used = ranked.filter(({ rank }) => rank > 0).sort((a, b) => b.rank - a.rank);
  return used.slice(0, MAX_LANES).map(({ task }) => task);
}

/**
 * Returns the span and the value of each of a task's steps in view in which it used the resource.
 * @param {Task} task
 * @param {Resource} resource
 */
function barsInView(task, resource) {
  const [{ from }, { step }, [first, end]] = [data.runs[task.run], data.tasks[task.run], taskStepsInView(task.run)];
  /** @type {{ span: import("./data.js").Span, value: number }[]} */
  const bars = [];
  for (let at = first; at < end; at++) {
    const value = resource.at(task, at);
    if (value) bars.push({ span: [from + at * step, from + (at + 1) * step], value });
  }
  return bars;
}

/**
 * @param {Task} task
 * @param {Resource} resource
 * @param {number} seconds
 */
function laneReadout(task, resource, seconds) {
  const [{ from }, { step }] = [data.runs[task.run], data.tasks[task.run]];
  const value = resource.at(task, step && Math.floor((seconds - from) / step));
  return value === null ? "-" : resource.format(value);
}

/**
 * Adds a menu of resources to a figure. Selecting a finding or a spike chooses its resource.
 * @param {HTMLElement} header
 */
function addResourceMenu(header) {
  const menu = document.createElement("select");
  menu.setAttribute("aria-label", "Resource");
  menu.append(...Object.entries(RESOURCES).map(([key, { name }]) => new Option(name, key)));
  menu.addEventListener("change", announceView);
  header.firstElementChild?.after(menu);
  return menu;
}

/** @param {import("./tasks.js").TaskKind} kind */
export function addTaskLanes(kind) {
  const candidates = tasks[kind].filter(({ values }) => Object.values(values).some((steps) => steps.some(Boolean)));
  if (candidates.length === 0) return;
  let resource = RESOURCES.cpu;
  /** @type {{ task: Task, bars: ReturnType<typeof barsInView>, readout: HTMLElement }[]} */
  let lanes = [];
  /** The value that fills a lane's height. All lanes share it, so that they can be compared. */
  let fullHeight = 0;
  /** @type {import("./data.js").Mark | null} */
  let lastMark = null;

  // This listener comes before the figure's own, which redraws it.
  onViewChange(() => {
    const mark = selectedMark();
    if (menu && mark && mark !== lastMark) menu.value = mark.resource;
    lastMark = mark;
    resource = RESOURCES[menu?.value ?? "cpu"];
    labels.replaceChildren();
    lanes = busiestInView(candidates, resource).map((task) => {
      const lane = addElement(labels, "div", "lane");
      const name = task.id === null ? task.label : `${task.label} (${task.id})`;
      addElement(lane, "span", "label", withRunLabel(task.run, name));
      return { task, bars: barsInView(task, resource), readout: addElement(lane, "span", "value") };
    });
    if (lanes.length === 0) addElement(labels, "div", "muted", "No use was recorded in this time.");
    fullHeight = lanes.flatMap(({ bars }) => bars).reduce((highest, { value }) => Math.max(highest, value), 0);
    showLaneValues(cursorTime(plot));
  });

  /** @param {number | null} seconds */
  function showLaneValues(seconds) {
    for (const { task, readout } of lanes) readout.textContent = seconds === null ? "" : laneReadout(task, resource, seconds);
  }

  /** @param {uPlot} plot */
  function drawLanes(plot) {
    const [{ top, left, width }, pixel] = [plot.bbox, uPlot.pxRatio];
    drawMarks(plot);
    lanes.forEach(({ task, bars }, row) => {
      const bottom = top + (row + 1) * LANE_HEIGHT * pixel;
      paint(plot, themeColour("border"), 1, (context) => context.rect(left, bottom - pixel, width, pixel));
      paint(plot, data.runs[task.run].colour, 0.55, () => {
        for (const { span, value } of bars) {
          const height = ((LANE_HEIGHT - 4) * pixel * value) / fullHeight;
          addSpanRect(plot, span, bottom - pixel - height, height);
        }
      });
    });
  }

  function laneNote() {
    const step = Math.max(0, ...data.tasks.filter((ofRun) => ofRun.is_downsampled).map((ofRun) => ofRun.step));
    const scale = fullHeight > 0 ? `a full lane is ${resource.format(fullHeight)}` : "";
    return [scale, step > 0 ? `${resource.statistic} of ${formatDuration(step)} steps` : ""].filter(Boolean).join(" · ");
  }

  const { plot, header } = addFigure({
    title: kind === "processes" ? "Busiest processes in view" : "Busiest threads in view, CPU",
    topic: kind,
    height: Math.min(candidates.length, MAX_LANES) * LANE_HEIGHT + FRAME_HEIGHT,
    draw: drawLanes,
    note: laneNote,
    onCursor: showLaneValues,
  });
  const labels = addElement(plot.over, "div", "lanes");
  const menu = kind === "processes" ? addResourceMenu(header) : null;
}
