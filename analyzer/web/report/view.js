// Holds the view that all figures and tables follow, and keeps it in the browser's history.

import { parseFragment, toFragment } from "./address.js";
import { data } from "./data.js";

/** @typedef {import("./address.js").View} View */

/** The view can show four time steps, or less to tell NPU jobs apart. */
const MIN_VIEW_SECONDS = Math.min(
  data.to - data.from,
  ...data.runs.map((run) => 4 * run.step || 1),
  data.job_lanes.length > 0 ? 0.02 : Infinity,
);

/** @type {(() => void)[]} */
const viewListeners = [];

export const view = withinRuns(parseFragment(location.hash));

/**
 * Returns the nearest view that lies within the runs, and is not too short.
 * @param {View} wanted
 * @returns {View}
 */
function withinRuns(wanted) {
  const length = Math.min(Math.max(wanted.max - wanted.min, MIN_VIEW_SECONDS), data.to - data.from);
  const min = Math.max(Math.min((wanted.min + wanted.max - length) / 2, data.to - length), data.from);
  return { ...wanted, min, max: min + length };
}

/** @param {() => void} listener */
export function onViewChange(listener) {
  viewListeners.push(listener);
}

/** Updates everything that follows the view. */
export function announceView() {
  for (const listener of viewListeners) listener();
}

/**
 * @param {Partial<View>} change
 * @param {"pushState" | "replaceState"} entry Whether Back undoes this change by itself.
 */
export function changeView(change, entry = "pushState") {
  Object.assign(view, withinRuns({ ...view, ...change }));
  const fragment = toFragment(view);
  try {
    if (fragment !== location.hash) history[entry](null, "", location.href.split("#")[0] + fragment);
  } catch (error) {
    // A sandboxed frame, such as a CI server's preview, may not change its address.
    if (!(error instanceof DOMException)) throw error;
  }
  announceView();
}

/**
 * Scales the length of the view, and keeps one time at its place on the screen.
 * @param {number} factor
 * @param {number} fixedTime
 */
export function zoomView(factor, fixedTime = (view.min + view.max) / 2) {
  const scale = Math.max(factor, MIN_VIEW_SECONDS / (view.max - view.min));
  changeView({ min: fixedTime + (view.min - fixedTime) * scale, max: fixedTime + (view.max - fixedTime) * scale });
}

/**
 * @param {number} seconds
 * @param {"pushState" | "replaceState"} [entry]
 */
export function panView(seconds, entry) {
  changeView({ min: view.min + seconds, max: view.max + seconds }, entry);
}

export function resetZoom() {
  changeView({ min: data.from, max: data.to });
}

/** @param {readonly number[]} span */
export const isInView = ([from, to]) => to >= view.min && from <= view.max;

export const selectedMark = () => (view.mark === null ? null : data.marks[view.mark]);

addEventListener("popstate", () => {
  Object.assign(view, withinRuns(parseFragment(location.hash)));
  announceView();
});
