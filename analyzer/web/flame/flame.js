// Adds zoom and search to a flame graph. The picture is complete without this script.

const root = /** @type {SVGSVGElement} */ (document.querySelector("svg"));
const container = /** @type {SVGGElement} */ (document.querySelector("#frames"));
const statusLine = /** @type {SVGTextElement} */ (document.querySelector("#status"));
const [left, width, characterWidth, padding, fullHeight] =
  String(container.dataset.layout).split(" ").map(Number);

// Each frame is followed by its descendants. The first one spans the whole graph.
const frames = [...container.querySelectorAll("g")].map((element) => {
  const [depth, start, length] = String(element.dataset.at).split(" ").map(Number);
  return {
    element,
    depth,
    start,
    end: start + length,
    name: String(element.dataset.name),
    title: element.querySelector("title")?.textContent ?? "",
    box: /** @type {SVGRectElement} */ (element.querySelector("rect")),
    label: /** @type {SVGTextElement} */ (element.querySelector("text")),
  };
});

/** @param {string} name @param {number} pixels */
function fit(name, pixels) {
  const room = Math.floor((pixels - 2 * padding) / characterWidth);
  const characters = [...name];
  if (characters.length <= room) return name;
  return room < 3 ? "" : characters.slice(0, room - 1).join("") + "…";
}

/** Stretches one frame to the full width. @param {(typeof frames)[number]} target */
function zoom(target) {
  const scale = width / (target.end - target.start);
  for (const frame of frames) {
    const [start, end] = [Math.max(frame.start, target.start), Math.min(frame.end, target.end)];
    frame.element.classList.toggle("hidden", start >= end);
    frame.element.classList.toggle("caller", frame.depth < target.depth);
    if (start >= end) continue;
    const [x, pixels] = [left + (start - target.start) * scale, (end - start) * scale];
    frame.box.setAttribute("x", String(x));
    frame.box.setAttribute("width", String(pixels));
    frame.label.setAttribute("x", String(x + padding));
    frame.label.textContent = fit(frame.name, pixels);
  }
}

/** Highlights the frames whose name or file contains some text. @param {string} text */
function search(text) {
  let [matched, matchedUntil] = [0, 0];
  for (const frame of frames) {
    const place = frame.title.split("\n")[0].toLowerCase();
    const isMatch = text !== "" && frame.depth > 0 && place.includes(text.toLowerCase());
    frame.element.classList.toggle("match", isMatch);
    // A match inside another match adds no time.
    if (isMatch && frame.start >= matchedUntil) {
      matched += frame.end - frame.start;
      matchedUntil = frame.end;
    }
  }
  statusLine.textContent = text
    ? `Matches have ${((100 * matched) / frames[0].end).toFixed(1)}% of the time`
    : "Click a frame to zoom in, and press Esc to reset";
}

function addSearchBox() {
  const input = /** @type {HTMLInputElement} */ (
    document.createElementNS("http://www.w3.org/1999/xhtml", "input")
  );
  Object.assign(input, { type: "search", placeholder: "Search functions and files" });
  input.addEventListener("input", () => search(input.value));
  const holder = document.createElementNS(root.namespaceURI, "foreignObject");
  const place = { x: left + width - 220, y: 8, width: 220, height: 26 };
  Object.entries(place).forEach(([name, value]) => holder.setAttribute(name, String(value)));
  holder.append(input);
  root.append(holder);
  return input;
}

// The static picture leaves out the rows that hold only narrow frames. Here it also fills the window.
root.viewBox.baseVal.height = fullHeight;
root.setAttribute("width", "100%");
const fitWindow = () => root.setAttribute("height", `${(fullHeight * innerWidth) / (width + 2 * left)}`);
addEventListener("resize", fitWindow);
fitWindow();

const input = addSearchBox();
frames.forEach((frame) => frame.element.addEventListener("click", () => zoom(frame)));
addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  input.value = "";
  search("");
  zoom(frames[0]);
});
search("");
