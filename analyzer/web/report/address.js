// Converts between the view and the fragment of the page's address, such as `#from=95&to=120`.

import { data } from "./data.js";

/**
 * @typedef {"elapsed" | "utc" | "local"} TimeAxis
 * @typedef {{ min: number, max: number, axis: TimeAxis, mark: number | null }} View The visible time,
 *   how the axes are labelled, and the index of the selected finding or spike.
 */

/** @type {TimeAxis[]} */
export const TIME_AXES = data.runs[0].clock.length > 0 ? ["elapsed", "utc", "local"] : ["elapsed"];

/**
 * A missing or invalid part gets its default.
 * @param {string} fragment
 * @returns {View}
 */
export function parseFragment(fragment) {
  const parts = new URLSearchParams(fragment.slice(1));
  const number = (/** @type {string} */ name) => {
    const value = Number(parts.get(name)?.trim() || NaN);
    return Math.abs(value) < 1e12 ? value : null;
  };
  const [min, max, mark] = [number("from") ?? data.from, number("to") ?? data.to, number("mark")];
  return {
    ...(min <= max ? { min, max } : { min: data.from, max: data.to }),
    axis: TIME_AXES.find((axis) => axis === parts.get("axis")) ?? "elapsed",
    mark: mark !== null && data.marks[mark] ? mark : null,
  };
}

/**
 * The default view has an empty fragment.
 * @param {View} view
 */
export function toFragment({ min, max, axis, mark }) {
  const isZoomed = max - min < data.to - data.from - 1e-6;
  const parts = [
    ...(isZoomed ? [`from=${Number(min.toFixed(4))}`, `to=${Number(max.toFixed(4))}`] : []),
    ...(axis === "elapsed" ? [] : [`axis=${axis}`]),
    ...(mark === null ? [] : [`mark=${mark}`]),
  ];
  return parts.length > 0 ? `#${parts.join("&")}` : "";
}
