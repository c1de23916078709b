// Works out what each process and thread used in the visible time.

import { data } from "./data.js";
import { view } from "./view.js";

/**
 * @typedef {import("./data.js").TaskMetric} TaskMetric
 * @typedef {import("./data.js").Values} Values
 * @typedef {"processes" | "threads"} TaskKind
 * @typedef {{ run: number, label: string, id: number | null, process: string | null,
 *   values: Partial<Record<TaskMetric, Values>> }} Task
 */

/**
 * @param {import("./data.js").Encoded} encoded
 * @returns {Values}
 */
const decodeValues = (encoded) => encoded.flatMap((item) => (Array.isArray(item) ? Array(item[1]).fill(item[0]) : [item]));

/** @type {(kind: TaskKind) => Task[]} */
const decodeTasks = (kind) =>
  data.tasks.flatMap((ofRun, run) =>
    ofRun[kind].map((task) => {
      const entries = Object.entries(task.values).map(([metric, values]) => [metric, decodeValues(values)]);
      return { ...task, run, values: Object.fromEntries(entries) };
    }),
  );

export const tasks = { processes: decodeTasks("processes"), threads: decodeTasks("threads") };

/** For each run, how many milliseconds of each step the report covers. `--phase` can make that less than all. */
export const coveredMs = data.tasks.map((ofRun) => decodeValues(ofRun.covered_ms));

/**
 * Returns the indexes of the first step that the view overlaps, and of the step after the last.
 * @param {number} run
 */
export function taskStepsInView(run) {
  const [{ from }, { step }, count] = [data.runs[run], data.tasks[run], coveredMs[run].length];
  if (step === 0) return [0, count];
  const [first, end] = [Math.floor((view.min - from) / step + 0.01), Math.ceil((view.max - from) / step - 0.01)];
  return [first, Math.max(end, first + 1)].map((index) => Math.min(Math.max(index, 0), count));
}

/**
 * Returns the known values of a run's steps in view.
 * @param {Values | undefined} values
 * @param {number} run
 */
const knownInView = (values, run) => (values ?? []).slice(...taskStepsInView(run)).filter((value) => value !== null);

/**
 * Returns the sum of the steps in view, or null if none was read.
 * @param {Values | undefined} values
 * @param {number} run
 */
export function totalInView(values, run) {
  const known = knownInView(values, run);
  return known.length > 0 ? known.reduce((sum, value) => sum + value) : null;
}

/**
 * Returns the highest of the steps in view, or null if none was read.
 * @param {Values | undefined} values
 * @param {number} run
 */
export function peakInView(values, run) {
  const known = knownInView(values, run);
  return known.length > 0 ? Math.max(...known) : null;
}
