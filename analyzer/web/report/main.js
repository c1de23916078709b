// Puts the report's timeline and tables together.

import { addChart } from "./charts.js";
import { data } from "./data.js";
import { element } from "./dom.js";
import { enableEvidence, scrollToTimeline } from "./evidence.js";
import { figures } from "./figure.js";
import { enableKeyboard } from "./keyboard.js";
import { addRowFigures } from "./rows.js";
import { enableSorting } from "./tables.js";
import { addTaskLanes } from "./task_lanes.js";
import { addTaskTable } from "./task_tables.js";
import { formatElapsed } from "./time.js";
import { enableToolbar } from "./toolbar.js";
import { announceView, onViewChange, view } from "./view.js";

addRowFigures();
// The flame graph and the lanes go below the CPU chart, so that they are visible while zooming.
const afterCpuChart = data.charts.findIndex((chart) => chart.topic === "cpu") + 1;
data.charts.slice(0, afterCpuChart).forEach(addChart);
element("charts").append(...document.querySelectorAll("#flame"));
addTaskLanes("processes");
addTaskLanes("threads");
data.charts.slice(afterCpuChart).forEach(addChart);
figures.forEach(enableKeyboard);

addTaskTable("processes");
addTaskTable("threads");
for (const table of document.querySelectorAll("table")) if (table.matches(".sortable")) enableSorting(table);

enableToolbar();
enableEvidence();
// flame.js is a separate script, which only a report with stacks has.
onViewChange(() => {
  document.dispatchEvent(new CustomEvent("viewchange", { detail: { ...view, formatTime: formatElapsed } }));
});
announceView();
if (location.hash.includes("=")) scrollToTimeline();
