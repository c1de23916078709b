// The legend of a chart. It shows the values under the cursor, and its buttons hide and show lines.

import { data, hasSeveralRuns } from "./data.js";
import { addElement } from "./dom.js";

/** @typedef {import("./data.js").Line} Line */

/** The lengths of the dashes and gaps of each pattern, in pixels. */
const PATTERNS = [[], [2, 3], [9, 3, 2, 3], [5, 3], [14, 3]];

/** @param {Line} line */
export const dashes = (line) => (line.is_limit ? [6, 6] : PATTERNS[line.pattern % PATTERNS.length]);

/**
 * Returns a step's mean. Its minimum and maximum follow if they say more than that: in a downsampled
 * run, and for memory, whose maximum can be a peak between two samples.
 * @param {Line} line
 * @param {number} step
 * @param {string} topic
 */
function readout({ run, mean, min, max }, step, topic) {
  const [low, high] = [(min ?? mean)[step], (max ?? mean)[step]];
  if (mean[step] === null) return "-";
  const hasRange = low !== high && (data.runs[run].is_downsampled || topic === "memory");
  return hasRange ? `${mean[step]} (${low} to ${high})` : `${mean[step]}`;
}

/**
 * Returns a CSS background that looks like the line.
 * @param {Line} line
 */
function swatch(line) {
  let end = 0;
  const stops = dashes(line).map((length, index) => {
    return `${index % 2 === 0 ? line.colour : "transparent"} ${end}px ${(end += length)}px`;
  });
  return stops.length > 0 ? `repeating-linear-gradient(90deg, ${stops.join(", ")})` : line.colour;
}

/**
 * Adds a legend with a row for each run. Returns a function that shows the values of a time step,
 * which it gets for each line: null outside the line's run, or undefined if there is no cursor.
 * @param {HTMLElement} parent
 * @param {import("./data.js").Chart} chart
 * @param {{ toggle: (index: number) => void, highlight: (line: Line | null) => void }} actions
 */
export function addLegend(parent, { lines, topic }, { toggle, highlight }) {
  const legend = addElement(parent, "div", "legend");
  let row = legend;
  const readouts = lines.map((line, index) => {
    if (line.run !== lines[index - 1]?.run) {
      row = addElement(legend, "div", "legend-row");
      const { label, colour } = data.runs[line.run];
      if (hasSeveralRuns) addElement(row, "span", "run", label).style.setProperty("--run", colour);
    }
    const button = addElement(row, "button");
    addElement(button, "span", "swatch").style.background = swatch(line);
    addElement(button, "span", "label", line.label);
    button.setAttribute("aria-pressed", `${line.is_shown}`);
    button.addEventListener("click", () => {
      toggle(index);
      button.setAttribute("aria-pressed", `${line.is_shown}`);
    });
    // A tap would leave the line highlighted, because it has no `pointerleave` or `blur`.
    button.addEventListener("pointerenter", (event) => event.pointerType === "mouse" && highlight(line));
    button.addEventListener("focus", () => button.matches(":focus-visible") && highlight(line));
    for (const type of ["pointerleave", "blur"]) button.addEventListener(type, () => highlight(null));

    // Room for the longest readout keeps the page from moving as the cursor does.
    const value = addElement(button, "span", "value");
    value.style.width = `${Math.max(...line.mean.map((_, step) => readout(line, step, topic).length))}ch`;
    return value;
  });
  return (/** @type {(line: Line) => number | null | undefined} */ stepOf) => {
    lines.forEach((line, index) => {
      const step = stepOf(line);
      readouts[index].textContent = step === undefined ? "" : step === null ? "-" : readout(line, step, topic);
    });
  };
}
