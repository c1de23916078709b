// Sorts a table by the column whose heading is clicked.

const collator = new Intl.Collator(undefined, { numeric: true });

/**
 * Orders the rows as the table's `aria-sort` says. Unknown values always come last.
 * @param {HTMLTableElement} table
 */
export function applySort(table) {
  const heading = /** @type {HTMLTableCellElement | null} */ (table.querySelector("[aria-sort]"));
  if (!heading) return;
  const isText = heading.classList.contains("text");
  const isAscending = heading.getAttribute("aria-sort") === "ascending";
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

/**
 * The first click sorts numbers in descending order, and text in ascending order.
 * @param {HTMLTableElement} table
 */
export function enableSorting(table) {
  for (const heading of table.tHead?.querySelectorAll("th") ?? []) {
    heading.addEventListener("click", () => {
      const before = heading.getAttribute("aria-sort");
      const isAscending = before ? before === "descending" : heading.classList.contains("text");
      table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
      applySort(table);
    });
  }
}
