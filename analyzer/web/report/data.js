// The data of the timeline, which src/render/report/charts.rs writes. Times are elapsed seconds.

/**
 * @typedef {[from: number, to: number]} Span
 * @typedef {(number | null)[]} Values One value for each time step of a run, or null if none was read.
 *
 * @typedef {object} Run
 * @property {string} label
 * @property {string} colour
 * @property {number} from
 * @property {number} to
 * @property {number} step The length of the charts' time steps.
 * @property {boolean} is_downsampled Whether a step holds several samples.
 * @property {[time: number, offset: number][]} clock From each time on, Unix time is the elapsed time
 *   plus this offset.
 * @property {string} argument The run's capture, quoted for a shell.
 *
 * @typedef {object} Line
 * @property {number} run
 * @property {string} label
 * @property {string} colour
 * @property {number} pattern Lines of one colour have different patterns.
 * @property {boolean} is_limit
 * @property {boolean} is_shown The reader can change this.
 * @property {Values} mean
 * @property {Values | null} min This is null if it equals the mean, and so is the maximum.
 * @property {Values | null} max
 *
 * @typedef {{ title: string, topic: string, from_zero: boolean, min_range: number, lines: Line[] }} Chart
 * @typedef {{ label: string, colour: string, is_shaded: boolean, spans: Span[] }} Phase
 * @typedef {{ label: string, spans: Record<string, [number, number, number][]> }} JobLane The spans of
 *   each colour. The third number is the share of the span that was busy.
 *
 * @typedef {object} Mark A finding or a spike.
 * @property {number} run
 * @property {string} label
 * @property {string} text
 * @property {Span} span
 * @property {string[][]} evidence The figures that show it. Each item lists topics in order of preference.
 * @property {string} resource What the lanes of processes should show for it.
 * @property {number | null} pid The process that is responsible.
 *
 * @typedef {(number | null | [value: number | null, repeats: number])[]} Encoded Values with run-length encoding.
 * @typedef {"cpu_ms" | "wait_ms" | "rss_kib" | "read_kib" | "write_kib"} TaskMetric
 * @typedef {{ label: string, id: number | null, process: string | null,
 *   values: Partial<Record<TaskMetric, Encoded>> }} TaskData
 * @typedef {{ step: number, is_downsampled: boolean, covered_ms: Encoded, processes: TaskData[],
 *   threads: TaskData[] }} RunTasks Tasks have their own time steps, which may be longer than the charts'.
 *
 * @typedef {object} TimelineData
 * @property {number} from
 * @property {number} to
 * @property {Run[]} runs
 * @property {string[]} filter_arguments The options that selected a phase or a process, quoted for a shell.
 * @property {Mark[]} marks
 * @property {Phase[]} phases
 * @property {JobLane[]} job_lanes
 * @property {Chart[]} charts
 * @property {RunTasks[]} tasks One item for each run.
 */

import { element } from "./dom.js";

/** @type {TimelineData} */
export const data = JSON.parse(element("data").textContent ?? "");

export const hasSeveralRuns = data.runs.length > 1;

/**
 * Puts a run's label before a name, if there are several runs.
 * @param {number} run
 * @param {string} name
 */
export const withRunLabel = (run, name) => (hasSeveralRuns ? `${data.runs[run].label}: ${name}` : name);
