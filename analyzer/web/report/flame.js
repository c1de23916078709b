// Draws the flame graph of the time range that the charts show. src/render/report/flame.rs writes
// its data. Each frame is an element, so names are only ever text.

/**
 * @typedef {[name: string, module: number, kind: string]} SampledFunction
 * @typedef {[node: number, microseconds: number, samples: number]} SelfTime
 * @typedef {{ from: number, to: number, times: SelfTime[] }} Step
 * @typedef {{ label: string, note: string, modules: string[], functions: SampledFunction[],
 *   nodes: [parent: number | null, function: number][], steps: Step[] }} Profile
 *   A node comes after its parent, and siblings are in order of name.
 * @typedef {{ min: number, max: number, formatTime: (seconds: number) => string }} View
 *
 * @typedef {object} Frame A node of the call tree. Its times cover the steps in view.
 * @property {string} name
 * @property {string} module
 * @property {string} kind
 * @property {Frame | null} parent
 * @property {Frame[]} children
 * @property {number} depth
 * @property {number} selfTime
 * @property {number} time
 * @property {number} samples
 */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {Profile[]} */
const profiles = JSON.parse(element("flame-data").textContent ?? "");
const graph = element("flame-graph");
const search = /** @type {HTMLInputElement} */ (element("flame-search"));
const runMenu = /** @type {HTMLSelectElement} */ (element("flame-run"));
const ROW_HEIGHT = 19;
/** The graph scrolls if it is deeper. Its height is fixed, so that zooming never moves the charts. */
const MAX_VISIBLE_ROWS = 22;
/** A narrower frame is not drawn. This is about two pixels. */
const MIN_WIDTH_FRACTION = 0.002;

let profile = profiles[0];
/** The first frame is the root, and the others correspond to the profile's nodes. */
let frames = buildFrames();
/** The frame that fills the graph's width, and the frame that has the keyboard's focus. */
let [zoomed, focused] = [frames[0], frames[0]];
/** @type {Map<Frame, HTMLElement>} The frames that are drawn, in depth-first order. */
const boxes = new Map();
/** @type {View | undefined} */
let view;

function buildFrames() {
  /** @type {(name: string, module: string, kind: string, parent: Frame | null) => Frame} */
  const newFrame = (name, module, kind, parent) => {
    const depth = parent ? parent.depth + 1 : 0;
    const frame = { name, module, kind, parent, children: [], depth, selfTime: 0, time: 0, samples: 0 };
    parent?.children.push(frame);
    return frame;
  };
  const all = [newFrame("all", "", "group", null)];
  for (const [parent, index] of profile.nodes) {
    const [name, module, kind] = profile.functions[index];
    all.push(newFrame(name, profile.modules[module], kind, all[parent === null ? 0 : parent + 1]));
  }
  const rows = all.reduce((max, frame) => Math.max(max, frame.depth + 1), 0);
  graph.style.height = `${Math.min(rows, MAX_VISIBLE_ROWS) * ROW_HEIGHT}px`;
  return all;
}

/**
 * Returns the steps that are mostly in view, or the step that contains the middle of the view.
 * @param {View} view
 */
function stepsInView({ min, max }) {
  const inside = profile.steps.filter(({ from, to }) => min <= (from + to) / 2 && (from + to) / 2 <= max);
  const middle = (min + max) / 2;
  return inside.length > 0 ? inside : profile.steps.filter(({ from, to }) => from <= middle && middle < to);
}

/** Sums the samples in view, and redraws the graph. */
function update() {
  if (!view) return;
  const steps = stepsInView(view);
  for (const frame of frames) frame.selfTime = frame.time = frame.samples = 0;
  for (const [node, time, samples] of steps.flatMap((step) => step.times)) {
    frames[node + 1].selfTime += time;
    frames[node + 1].samples += samples;
  }
  for (const frame of [...frames].reverse()) {
    frame.time += frame.selfTime;
    if (!frame.parent) continue;
    frame.parent.time += frame.time;
    frame.parent.samples += frame.samples;
  }
  const [from, to] = [steps[0]?.from ?? view.min, steps.at(-1)?.to ?? view.max].map(view.formatTime);
  element("flame-range").textContent = `${formatSamples(frames[0].samples)} from ${from} to ${to}`;
  element("flame-note").textContent = profile.note;
  draw();
}

function draw() {
  while (zoomed.time === 0 && zoomed.parent) zoomed = zoomed.parent;
  const hadFocus = graph.contains(document.activeElement);
  boxes.clear();
  const callers = [];
  for (let frame = zoomed.parent; frame; frame = frame.parent) callers.push(frame);
  for (const frame of callers.reverse()) addBox(frame, 0, 1).classList.add("caller");

  // A loop is used because recursion in the target can be deeper than JavaScript's stack.
  const pending = zoomed.time > 0 ? [{ frame: zoomed, left: 0 }] : [];
  for (let next; (next = pending.pop()); ) {
    const width = next.frame.time / zoomed.time;
    if (width < MIN_WIDTH_FRACTION) continue;
    addBox(next.frame, next.left, width);
    let right = next.left + (next.frame.time - next.frame.selfTime) / zoomed.time;
    for (const frame of [...next.frame.children].reverse()) {
      right -= frame.time / zoomed.time;
      pending.push({ frame, left: right });
    }
  }
  const content = document.createDocumentFragment();
  for (const box of boxes.values()) content.append(box);
  graph.replaceChildren(content);
  element("flame-reset").toggleAttribute("disabled", !zoomed.parent);
  setFocus(boxes.has(focused) ? focused : zoomed, hadFocus);
  highlightMatches();
}

/**
 * @param {Frame} frame
 * @param {number} left A fraction of the graph's width.
 * @param {number} width
 */
function addBox(frame, left, width) {
  const box = document.createElement("div");
  box.textContent = frame.name;
  box.className = `frame ${frame.kind}`;
  box.tabIndex = -1;
  box.setAttribute("role", "treeitem");
  box.setAttribute("aria-level", `${frame.depth + 1}`);
  box.setAttribute("aria-describedby", "flame-readout");
  box.style.cssText = `left: ${100 * left}%; width: ${100 * width}%; top: ${frame.depth * ROW_HEIGHT}px`;
  box.style.setProperty("--shade", `${shade(frame.name)}`);
  box.addEventListener("pointerenter", () => showReadout(frame));
  box.addEventListener("click", () => zoomTo(frame));
  boxes.set(frame, box);
  return box;
}

/**
 * Returns a number from 0 to 1 that depends only on the name, so that a function keeps its colour.
 * @param {string} name
 */
const shade = (name) => [...name].reduce((hash, letter) => (31 * hash + letter.charCodeAt(0)) % 101, 0) / 100;

/** @param {Frame} frame */
function zoomTo(frame) {
  zoomed = focused = frame;
  draw();
}

/**
 * Makes a frame the graph's only tab stop.
 * @param {Frame} frame
 * @param {boolean} takesFocus
 */
function setFocus(frame, takesFocus) {
  boxes.get(focused)?.setAttribute("tabindex", "-1");
  focused = frame;
  boxes.get(frame)?.setAttribute("tabindex", "0");
  if (takesFocus) boxes.get(frame)?.focus({ preventScroll: true });
  showReadout(frame);
}

/** @param {Frame} frame */
function showReadout({ name, module, time, selfTime, samples }) {
  const hasSamples = frames[0].time > 0;
  element("flame-function").textContent = hasSamples ? name + (module && ` (${module})`) : "";
  element("flame-times").textContent = hasSamples
    ? `${formatShare(time)} · ${formatDuration(time)} total, ${formatDuration(selfTime)} self · ${formatSamples(samples)}`
    : "No stacks were sampled in this time.";
}

/** Highlights the frames whose name or module contains the search text, and shows their share. */
function highlightMatches() {
  const text = search.value.trim().toLowerCase();
  const matches = (/** @type {Frame} */ { parent, name, module }) =>
    text !== "" && parent !== null && `${name}\n${module}`.toLowerCase().includes(text);
  for (const [frame, box] of boxes) box.classList.toggle("match", matches(frame));
  graph.classList.toggle("searching", text !== "");

  // A match below another match is already counted.
  const counted = new Set();
  let [time, samples] = [0, 0];
  for (const frame of frames) {
    if (counted.has(frame.parent)) {
      counted.add(frame);
    } else if (matches(frame)) {
      counted.add(frame);
      time += frame.time;
      samples += frame.samples;
    }
  }
  element("flame-matches").textContent = text && `${formatShare(time)} match (${formatSamples(samples)})`;
}

/** @param {number} time */
const formatShare = (time) => `${((100 * time) / (frames[0].time || 1)).toFixed(1)}%`;

/** @param {number} count */
const formatSamples = (count) => `${count.toLocaleString("en")} sample${count === 1 ? "" : "s"}`;

/** @param {number} microseconds */
function formatDuration(microseconds) {
  const [value, unit] = microseconds < 999_500 ? [microseconds / 1e3, "ms"] : [microseconds / 1e6, "s"];
  return `${value === 0 || value >= 999.5 ? Math.round(value) : value.toPrecision(3)} ${unit}`;
}

/**
 * Returns the frame that an arrow key leads to, if there is one.
 * @param {string} key
 */
function neighbour(key) {
  const row = [...boxes.keys()].filter((frame) => frame.depth === focused.depth);
  const callees = focused.children.filter((frame) => boxes.has(frame));
  return {
    ArrowUp: focused.parent,
    ArrowDown: callees.sort((a, b) => b.time - a.time)[0],
    ArrowLeft: row[row.indexOf(focused) - 1],
    ArrowRight: row[row.indexOf(focused) + 1],
  }[key];
}

graph.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key.startsWith("Arrow")) {
    setFocus(neighbour(event.key) ?? focused, true);
    boxes.get(focused)?.scrollIntoView({ block: "nearest" });
  } else if (event.key === "Enter" || event.key === " ") {
    zoomTo(focused);
  } else if (event.key === "Escape") {
    zoomed = frames[0];
    draw();
  } else {
    return;
  }
  event.preventDefault();
});
graph.addEventListener("pointerleave", () => showReadout(focused));
search.addEventListener("input", highlightMatches);
element("flame-reset").addEventListener("click", () => zoomTo(frames[0]));

runMenu.append(...profiles.map(({ label }) => new Option(label)));
runMenu.hidden = profiles[0].label === "";
runMenu.addEventListener("change", () => {
  profile = profiles[runMenu.selectedIndex];
  frames = buildFrames();
  zoomed = focused = frames[0];
  update();
});
// charts.js sends this event when it starts, and whenever the charts are zoomed or moved.
document.addEventListener("viewchange", (event) => {
  view = /** @type {CustomEvent<View>} */ (event).detail;
  update();
});
