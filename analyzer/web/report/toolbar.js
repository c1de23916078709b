// The toolbar, which stays on the screen: the zoom buttons, the visible time and the cursor's time,
// and the command that makes a more detailed report.

import { TIME_AXES } from "./address.js";
import { data } from "./data.js";
import { element } from "./dom.js";
import { cursorListeners } from "./figure.js";
import { LOCAL_ZONE, dateAndTime, formatElapsed, zoneName } from "./time.js";
import { changeView, isInView, onViewChange, panView, resetZoom, view, zoomView } from "./view.js";

/** A downsampled view lacks detail if it has fewer steps than these, in the charts or in the lanes. */
const MIN_CHART_STEPS = 100;
const MIN_TASK_STEPS = 10;

const hasClock = data.runs[0].clock.length > 0;

/** Describes the view as times of day, with their dates if those differ. */
function viewAsTimeOfDay() {
  const [from, to] = [view.min, view.max].map((seconds) => dateAndTime(seconds));
  const [start, end] = [from, to].map(([day, time]) => (from[0] === to[0] ? time : `${day} ${time}`));
  return `${start} to ${end} ${zoneName()}`;
}

/** Returns the command that makes a report of the view, or "" if this report has enough detail. */
function detailCommand() {
  const length = view.max - view.min;
  const isTooCoarse = (/** @type {{ is_downsampled: boolean, step: number }} */ steps, /** @type {number} */ count) =>
    steps.is_downsampled && length < count * steps.step;
  const lacksDetail =
    data.runs.some((run) => isTooCoarse(run, MIN_CHART_STEPS)) || data.tasks.some((it) => isTooCoarse(it, MIN_TASK_STEPS));
  if (!lacksDetail || length > 0.9 * (data.to - data.from)) return "";
  const captures = new Set(data.runs.filter(({ from, to }) => isInView([from, to])).map((run) => run.argument));
  const [from, to] = [view.min, view.max].map((seconds) => Number(seconds.toFixed(3)));
  return ["tacho report", ...captures, ...data.filter_arguments, `--from=${from} --to=${to} -o detail.html`].join(" ");
}

function enableAxisMenu() {
  const menu = /** @type {HTMLSelectElement} */ (element("time-axis"));
  const names = { elapsed: "Elapsed time", utc: "Time of day, UTC", local: `Time of day, ${LOCAL_ZONE}` };
  const axes = TIME_AXES.filter((axis) => axis !== "local" || LOCAL_ZONE !== "UTC" || view.axis === "local");
  menu.append(...axes.map((axis) => new Option(names[axis], axis)));
  menu.hidden = !hasClock;
  menu.addEventListener("change", () => changeView({ axis: axes[menu.selectedIndex] }));
  onViewChange(() => (menu.value = view.axis));
}

/** @param {number | null} seconds */
function showCursorTime(seconds) {
  element("cursor").classList.toggle("empty", seconds === null);
  if (seconds === null) return;
  element("cursor-elapsed").textContent = `${formatElapsed(seconds)} elapsed`;
  element("cursor-of-day").textContent = hasClock ? `${dateAndTime(seconds)[1]} ${zoneName()}` : "";
}

/** Gives each listed finding and spike its time of day, in the zone that the toolbar shows. */
function showMarkTimes() {
  for (const label of document.querySelectorAll("[data-time-of-day]")) {
    const { run, span } = data.marks[Number(label.getAttribute("data-time-of-day"))];
    if (data.runs[run].clock.length > 0) label.textContent = `${dateAndTime(span[0], 0, run)[1]} ${zoneName()}`;
  }
}

export function enableToolbar() {
  element("zoom-in").addEventListener("click", () => zoomView(0.5));
  element("zoom-out").addEventListener("click", () => zoomView(2));
  element("earlier").addEventListener("click", () => panView((view.min - view.max) / 2));
  element("later").addEventListener("click", () => panView((view.max - view.min) / 2));
  element("whole").addEventListener("click", resetZoom);
  element("copy-command").hidden = !navigator.clipboard;
  element("copy-command").addEventListener("click", () => {
    getSelection()?.selectAllChildren(element("detail-command"));
    // If the browser refuses, the command is still selected for copying by hand.
    navigator.clipboard.writeText(detailCommand()).catch(() => {});
  });
  enableAxisMenu();
  element("time-of-day").hidden = !hasClock;
  cursorListeners.push(showCursorTime);
  onViewChange(() => {
    element("range").textContent = `${formatElapsed(view.min)} to ${formatElapsed(view.max)}`;
    if (hasClock) element("range-of-day").textContent = viewAsTimeOfDay();
    showMarkTimes();
    const command = detailCommand();
    element("detail-command").textContent = command;
    element("detail").hidden = command === "";
  });
}
