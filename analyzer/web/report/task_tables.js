// Fills the tables of the processes and threads in the visible time.

import { data, hasSeveralRuns } from "./data.js";
import { addElement, element } from "./dom.js";
import { formatDuration, formatPercent, formatSize } from "./format.js";
import { applySort } from "./tables.js";
import { coveredMs, peakInView, taskStepsInView, tasks, totalInView } from "./tasks.js";
import { formatElapsed } from "./time.js";
import { onViewChange, view } from "./view.js";

/**
 * @typedef {import("./tasks.js").Task} Task
 * @typedef {{ name: string, text: (task: Task) => string }} TextColumn
 * @typedef {{ name: string, value: (task: Task) => number | null, format: (value: number) => string }} NumberColumn
 */

/** @param {number} milliseconds */
const formatMilliseconds = (milliseconds) => formatDuration(milliseconds / 1e3);

/**
 * @param {string} name
 * @param {import("./data.js").TaskMetric} metric
 * @param {(value: number) => string} format
 * @returns {NumberColumn}
 */
function usageColumn(name, metric, format, combine = totalInView) {
  return { name, format, value: ({ values, run }) => combine(values[metric], run) };
}

/** @param {Task} task */
function cpuPercentInView({ values, run }) {
  const [used, covered] = [totalInView(values.cpu_ms, run), totalInView(coveredMs[run], run)];
  return used !== null && covered ? (100 * used) / covered : null;
}

/**
 * @param {import("./tasks.js").TaskKind} kind
 * @returns {(TextColumn | NumberColumn)[]}
 */
function taskColumns(kind) {
  /** @type {(TextColumn | NumberColumn)[]} */
  const shared = [
    ...(hasSeveralRuns ? [{ name: "Run", text: (/** @type {Task} */ task) => data.runs[task.run].label }] : []),
    { name: "Name", text: (task) => task.label },
    { name: kind === "processes" ? "Pid" : "Tid", value: (task) => task.id, format: String },
    usageColumn("CPU", "cpu_ms", formatMilliseconds),
    { name: "Mean CPU", value: cpuPercentInView, format: formatPercent },
  ];
  if (kind === "threads") {
    const process = { name: "Process", text: (/** @type {Task} */ task) => task.process ?? "" };
    return [...shared, usageColumn("Run queue", "wait_ms", formatMilliseconds), process];
  }
  return [
    ...shared,
    usageColumn("Peak RSS", "rss_kib", formatSize, peakInView),
    usageColumn("Read", "read_kib", formatSize),
    usageColumn("Written", "write_kib", formatSize),
  ];
}

/** Describes the time that the tables add up, which is the view widened to whole steps. */
function describeTaskSteps() {
  const edges = data.runs.flatMap(({ from }, run) => {
    const [first, end] = taskStepsInView(run);
    return first < end ? [first, end].map((index) => from + index * data.tasks[run].step) : [];
  });
  const [from, to] = edges.length > 0 ? [Math.min(...edges), Math.max(...edges)] : [view.min, view.max];
  return `This table follows the zoom. It covers ${formatElapsed(from)} to ${formatElapsed(to)} of elapsed time.`;
}

/** @param {import("./tasks.js").TaskKind} kind */
export function addTaskTable(kind) {
  const section = element(`${kind}-in-view`);
  const [table, scope] = [section.querySelector("table"), section.querySelector("output")];
  if (tasks[kind].length === 0 || !table || !scope) return;
  section.hidden = false;
  const [columns, headings, body] = [taskColumns(kind), table.createTHead().insertRow(), table.createTBody()];
  for (const column of columns) {
    const heading = addElement(headings, "th", "text" in column ? "text" : "");
    heading.scope = "col";
    addElement(heading, "button", "", column.name);
  }
  headings.cells[columns.findIndex((column) => "value" in column) + 1].setAttribute("aria-sort", "descending");

  onViewChange(() => {
    scope.textContent = describeTaskSteps();
    body.replaceChildren();
    const wasRead = (/** @type {Task} */ { values, run }) => Object.values(values).some((it) => peakInView(it, run) !== null);
    for (const task of tasks[kind].filter(wasRead)) {
      const row = body.insertRow();
      for (const column of columns) {
        if ("text" in column) {
          addElement(row, "td", "text", column.text(task));
          continue;
        }
        const value = column.value(task);
        const cell = addElement(row, "td", "", value === null ? "-" : column.format(value));
        if (value !== null) cell.dataset.n = `${value}`;
      }
    }
    applySort(table);
  });
}
