/** Sorts and filters the page that the `table` format writes. */

const collator = new Intl.Collator("en", { numeric: true });

function sortBy(table: HTMLTableElement, heading: HTMLTableCellElement): void {
  const isCost = heading.classList.contains("cost");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : isCost;
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const body = table.tBodies[0];
  const keyed = Array.from(body.rows, (row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, amount: Number(cell.dataset.amount), text: cell.textContent };
  });
  const sign = descending ? -1 : 1;
  keyed.sort((a, b) => sign * (isCost ? a.amount - b.amount : collator.compare(a.text, b.text)));
  // Taking the rows out one by one would cost time for each that is left.
  body.replaceChildren();
  for (const { row } of keyed) body.append(row);
}

function filterRows(table: HTMLTableElement, query: string, status: HTMLElement): void {
  const rows = Array.from(table.tBodies[0].rows);
  const wanted = query.toLowerCase();
  for (const row of rows) {
    row.hidden = !Array.from(row.cells).some(
      (cell) => !cell.dataset.amount && cell.textContent.toLowerCase().includes(wanted),
    );
  }
  const shown = rows.filter((row) => !row.hidden).length;
  status.textContent = query ? `${String(shown)} of ${String(rows.length)}` : "";
}

function start(): void {
  const table = document.querySelector("table");
  const filter = document.querySelector("input");
  const status = document.getElementById("shown");
  if (!table || !filter || !status) return;
  for (const heading of table.querySelectorAll("th")) {
    heading.addEventListener("click", () => {
      sortBy(table, heading);
    });
  }
  filter.hidden = false;
  filter.addEventListener("input", () => {
    filterRows(table, filter.value, status);
  });
}

start();

export {};
