// Selects a finding or a spike. The timeline zooms to it, and the figures that show its effect and
// its cause move to the top, at a height that lets them share the screen.

import { data } from "./data.js";
import { element } from "./dom.js";
import { figures } from "./figure.js";
import { changeView, onViewChange, selectedMark } from "./view.js";

/** @typedef {import("./data.js").Mark} Mark */

const MIN_CHART_HEIGHT = 90;

/**
 * Zooms to a mark, with enough time on each side to show the usual level.
 * @param {number} index
 */
function selectMark(index) {
  const { run, span } = data.marks[index];
  const margin = Math.max(0.15 * (span[1] - span[0]), 20 * data.runs[run].step, 5);
  changeView({ min: span[0] - margin, max: span[1] + margin, mark: index });
  scrollToTimeline();
  // The keyboard continues from the evidence, rather than from the list of findings.
  element("evidence").focus({ preventScroll: true });
}

export function scrollToTimeline() {
  element("figures").scrollIntoView();
}

/** @param {Mark} mark */
function evidenceFigures(mark) {
  const withTopic = (/** @type {string} */ topic) => figures.find((figure) => figure.spec.topic === topic);
  const found = mark.evidence.map((topics) => topics.map(withTopic).find(Boolean));
  return [...new Set(found.filter((figure) => figure !== undefined))];
}

/**
 * Shrinks the charts among the evidence until all of it fits on the screen.
 * @param {import("./figure.js").Figure[]} evidence
 */
function fitToScreen(evidence) {
  const charts = evidence.filter(({ spec }) => spec.lines);
  const excess = element("toolbar").offsetHeight + element("evidence").offsetHeight + 8 - innerHeight;
  // A new size takes effect later, so the measured height may still be that of an earlier fit.
  const measured = charts.reduce((sum, { plot }) => sum + (plot.root.querySelector("canvas")?.offsetHeight ?? 0), 0);
  for (const { spec, plot } of charts) {
    const height = Math.floor(Math.min(Math.max((measured - excess) / charts.length, MIN_CHART_HEIGHT), spec.height));
    plot.setSize({ width: plot.width, height });
  }
}

/** This must follow the making of the figures. */
export function enableEvidence() {
  const usualOrder = [...element("charts").children];
  /** @type {Mark | null} */
  let shown = null;
  onViewChange(() => {
    const mark = selectedMark();
    if (mark === shown) return;
    shown = mark;
    element("charts").append(...usualOrder);
    for (const { spec, plot } of figures) {
      if (plot.height !== spec.height) plot.setSize({ width: plot.width, height: spec.height });
    }
    element("evidence").hidden = !mark;
    if (!mark) return;
    element("evidence-label").textContent = mark.label;
    element("evidence-text").textContent = mark.text;
    const evidence = evidenceFigures(mark);
    element("evidence").append(...evidence.map((figure) => figure.element));
    fitToScreen(evidence);
  });
  for (const button of document.querySelectorAll("button[data-mark]")) {
    button.addEventListener("click", () => selectMark(Number(button.getAttribute("data-mark"))));
  }
  element("close-evidence").addEventListener("click", () => {
    changeView({ mark: null });
    element("whole").focus({ preventScroll: true });
  });
}
