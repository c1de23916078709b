// Sorts a table by the column whose heading is clicked.

const collator = new Intl.Collator(undefined, { numeric: true });

/**
 * The first click sorts numbers in descending order, and text in ascending order. Unknown values
 * always come last.
 * @param {HTMLTableElement} table
 * @param {HTMLTableCellElement} heading
 */
function sort(table, heading) {
  const isText = heading.classList.contains("text");
  const before = heading.getAttribute("aria-sort");
  const isAscending = before ? before === "descending" : isText;
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", isAscending ? "ascending" : "descending");

  const body = table.tBodies[0];
  const rows = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, text: cell.textContent ?? "", number: Number(cell.dataset.n) };
  });
  const known = rows.filter(({ number }) => isText || !Number.isNaN(number));
  known.sort((a, b) => {
    const order = isText ? collator.compare(a.text, b.text) : a.number - b.number;
    return isAscending ? order : -order;
  });
  body.prepend(...known.map(({ row }) => row));
}

for (const table of document.querySelectorAll("table")) {
  for (const heading of table.tHead?.querySelectorAll("th") ?? []) {
    heading.addEventListener("click", () => sort(table, heading));
  }
}
