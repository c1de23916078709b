// Gives each chart a selected dot, whose values are shown below it. The mouse, a finger and the arrow
// keys move the selection, and a chart is one tab stop. Without this script, every dot is a plain link.

/** @typedef {{ link: SVGAElement, x: number, y: number }} Dot */

/**
 * @param {Dot[]} dots
 * @param {(dot: Dot) => number} distance
 */
const nearest = (dots, distance) => dots.reduce((best, dot) => (distance(dot) < distance(best) ? dot : best));

/**
 * Returns the dots of each line that has any, from left to right.
 * @param {SVGSVGElement} chart
 * @returns {Dot[][]}
 */
function linesOf(chart) {
  /** @param {SVGCircleElement} circle */
  const dot = (circle) => ({
    link: /** @type {SVGAElement} */ (circle.parentNode),
    x: circle.cx.baseVal.value,
    y: circle.cy.baseVal.value,
  });
  /** @param {Element} line */
  const circles = (line) => [...line.querySelectorAll("circle")].filter((circle) => !circle.matches(".ring"));
  return [...chart.children].map((line) => circles(line).map(dot)).filter((dots) => dots.length > 0);
}

/**
 * Returns the dot that a key moves to, or `undefined` if the key is not one of ours.
 * @param {Dot[][]} lines
 * @param {Dot} from
 * @param {string} key
 */
function dotAfterKey(lines, from, key) {
  const lineIndex = lines.findIndex((line) => line.includes(from));
  const line = lines[lineIndex];
  /** @param {number} by */
  const onOtherLine = (by) => nearest(lines[(lineIndex + by) % lines.length], (dot) => Math.abs(dot.x - from.x));
  switch (key) {
    case "ArrowLeft":
      return line[line.indexOf(from) - 1] ?? from;
    case "ArrowRight":
      return line[line.indexOf(from) + 1] ?? from;
    case "ArrowUp":
      return lines.length > 1 ? onOtherLine(lines.length - 1) : undefined;
    case "ArrowDown":
      return lines.length > 1 ? onOtherLine(1) : undefined;
    case "Home":
      return line[0];
    case "End":
      return line[line.length - 1];
  }
}

/** @param {SVGSVGElement} chart */
function addSelection(chart) {
  const lines = linesOf(chart);
  const dots = lines.flat();
  const readout = Object.assign(document.createElement("p"), { className: "readout" });
  const runLink = Object.assign(document.createElement("a"), { textContent: "Show run", tabIndex: -1 });
  chart.after(readout);

  let selected = dots.find((dot) => dot.link.matches(".largest")) ?? nearest(dots, (dot) => -dot.x);
  /** @param {Dot} dot */
  function select(dot) {
    selected.link.tabIndex = -1;
    selected.link.classList.remove("selected");
    selected = dot;
    dot.link.tabIndex = 0;
    dot.link.classList.add("selected");
    runLink.href = dot.link.href.baseVal;
    readout.replaceChildren(dot.link.querySelector("title")?.textContent ?? "", " ", runLink);
  }
  /** @param {MouseEvent} event */
  function selectNearPointer(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM()?.inverse());
    select(nearest(dots, (dot) => Math.hypot(dot.x - x, dot.y - y)));
  }
  for (const dot of dots) {
    dot.link.tabIndex = -1;
    dot.link.addEventListener("focus", () => select(dot));
  }
  select(selected);

  chart.addEventListener("keydown", (event) => {
    const isPlain = !(event.altKey || event.ctrlKey || event.metaKey);
    const next = isPlain ? dotAfterKey(lines, selected, event.key) : undefined;
    if (next) {
      event.preventDefault();
      next.link.focus();
    }
  });
  // A finger cannot hover, so a tap only shows the values. The link among them leads to the run.
  let isTouch = false;
  chart.addEventListener("pointerdown", (event) => (isTouch = event.pointerType !== "mouse"));
  chart.addEventListener("pointermove", (event) => event.pointerType === "mouse" && selectNearPointer(event));
  chart.addEventListener("click", (event) => {
    if (isTouch && event.detail > 0) {
      event.preventDefault();
      selectNearPointer(event);
    }
  });
}

document.querySelectorAll("svg").forEach(addSelection);
document.getElementById("keys")?.removeAttribute("hidden");
