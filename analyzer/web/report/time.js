// Formats times as elapsed time and as the time of day, and places the ticks of the time axis.

import { data } from "./data.js";
import { view } from "./view.js";

/** The possible intervals between ticks, in seconds. Each is a round time on a clock. */
export const TICK_INTERVALS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30]
  .concat([1, 2, 5, 10, 15, 30].map((minutes) => 60 * minutes))
  .concat([1, 2, 3, 6, 12, 24, 48, 120, 240, 720, 2400].map((hours) => 3600 * hours));

export const LOCAL_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "local time";

/** The time of day is in UTC, like the header, unless the reader chose the local zone. */
export const zoneName = () => (view.axis === "local" ? LOCAL_ZONE : "UTC");

export const axisName = () => (view.axis === "elapsed" ? "elapsed time" : `time of day, ${zoneName()}`);

/**
 * Formats a time as `95.5 s` in a short run, and as `1:01:35` in a long one.
 * @param {number} seconds
 */
export function formatElapsed(seconds) {
  const rounded = Number(seconds.toFixed(view.max - view.min < 20 ? 3 : 1));
  if (data.to < 600) return `${rounded} s`;
  const pad = (/** @type {number} */ part) => (part < 10 ? "0" : "") + Number(part.toFixed(3));
  return `${Math.floor(rounded / 3600)}:${pad(Math.floor(rounded / 60) % 60)}:${pad(rounded % 60)}`;
}

/**
 * Returns what must be added to an elapsed time to get the clock's reading in the chosen zone.
 * @param {number} seconds
 */
function clockOffset(seconds, run = 0) {
  const [, offset] = data.runs[run].clock.filter(([time], index) => index === 0 || time <= seconds).at(-1) ?? [0, 0];
  const minutesBehind = view.axis === "local" ? new Date(1e3 * (seconds + offset)).getTimezoneOffset() : 0;
  return offset - 60 * minutesBehind;
}

/**
 * Returns the date and the time of day, as in `["2026-03-01", "14:30:05"]`.
 * @param {number} seconds
 * @param {number} decimals
 * @param {number} run The time axis follows the clock of the first run.
 */
export function dateAndTime(seconds, decimals = view.max - view.min < 20 ? 3 : 0, run = 0) {
  const date = new Date(Math.round(1e3 * (seconds + clockOffset(seconds, run))));
  if (Number.isNaN(date.getTime())) return ["-", "-"];
  const [day, time] = date.toISOString().split("T");
  return [day, time.slice(0, 9 + decimals).replace(/\.0*$|(\.\d*?)0+$/, "$1")];
}

/**
 * Returns the ticks in view, which are at round elapsed times or at round times of day.
 * @param {number} interval
 */
export function tickTimes(interval) {
  const offset = view.axis === "elapsed" ? 0 : clockOffset((view.min + view.max) / 2) % 86400;
  const first = Math.ceil((view.min + offset) / interval - 1e-6);
  const last = Math.floor((view.max + offset) / interval + 1e-6);
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * interval - offset);
}

/**
 * A tick at midnight shows the date.
 * @param {number} seconds
 */
export function tickLabel(seconds) {
  if (view.axis === "elapsed") return formatElapsed(seconds);
  const [day, time] = dateAndTime(seconds);
  return time === "00:00:00" ? day : time;
}
