// Lets the keyboard move the cursor and zoom, on whichever figure has the focus.

import { data } from "./data.js";
import { element } from "./dom.js";
import { cursorTime, placeCursor } from "./figure.js";
import { panView, resetZoom, view, zoomView } from "./view.js";

/** An arrow key crosses the view in about this many presses, unless it has fewer time steps. */
const PRESSES_PER_VIEW = 100;

/**
 * Returns the middle of the time step that contains a time.
 * @param {number} seconds
 * @param {number} step
 */
function middleOfStep(seconds, step) {
  const last = Math.max(Math.round((data.to - data.from) / step) - 1, 0);
  const index = Math.min(Math.max(Math.floor((seconds - data.from) / step), 0), last);
  return data.from + (index + 0.5) * step;
}

/**
 * Does what a key asks for, and returns the cursor's new time. Returns null for any other key.
 * @param {KeyboardEvent} event
 * @param {number} seconds The cursor's time.
 */
function applyKey({ key, shiftKey }, seconds) {
  const length = view.max - view.min;
  const step = Math.min(length / 4, ...data.runs.map((run) => run.step || Infinity));
  if (key === "ArrowLeft" || key === "ArrowRight") {
    const steps = Math.max(Math.round(length / PRESSES_PER_VIEW / step), 1) * (shiftKey ? 10 : 1);
    const target = middleOfStep(seconds + (key === "ArrowLeft" ? -steps : steps) * step, step);
    if (target < view.min || target > view.max) panView(target - seconds, "replaceState");
    return target;
  }
  if (key === "Home") return middleOfStep(view.min + step / 2, step);
  if (key === "End") return middleOfStep(view.max - step / 2, step);
  if (key === "+" || key === "=") zoomView(0.5, seconds);
  else if (key === "-") zoomView(2, seconds);
  else if (key === "0") resetZoom();
  else return null;
  return seconds;
}

/** @param {import("./figure.js").Figure} figure */
export function enableKeyboard({ spec, plot, element: container }) {
  const { over } = plot;
  over.tabIndex = 0;
  over.setAttribute("role", "application");
  over.setAttribute("aria-label", spec.title);
  over.setAttribute("aria-describedby", "pointer-hint");
  over.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const seconds = applyKey(event, cursorTime(plot) ?? (view.min + view.max) / 2);
    if (seconds === null) return;
    event.preventDefault();
    placeCursor(seconds);
    const readouts = [element("cursor"), ...container.querySelectorAll(".legend button, .lane")];
    const texts = readouts.map((readout) => [...readout.children].map((part) => part.textContent).join(" "));
    element("spoken-values").textContent = texts.join(", ");
  });
}
