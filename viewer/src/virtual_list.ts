/** A list of any length, of which only the rows in sight are in the document. */

import { clamp, element, onResize } from "./dom";

const SPARE_ROWS = 2;

export class VirtualList {
  readonly element: HTMLElement;
  private readonly body = element("div", { class: "rows" });
  private count = 0;
  private made = new Map<number, HTMLElement>();
  private makeRow: (index: number) => HTMLElement = () => element("div");

  constructor(
    attributes: Readonly<Record<string, string>>,
    private readonly rowHeight: number,
  ) {
    this.element = element("div", attributes, this.body);
    this.element.addEventListener("scroll", () => this.fill());
    onResize(this.element, () => this.fill());
  }

  show(count: number, makeRow: (index: number) => HTMLElement): void {
    this.count = count;
    this.makeRow = makeRow;
    this.made = new Map();
    this.body.replaceChildren();
    this.body.style.height = `${count * this.rowHeight}px`;
    this.fill();
  }

  reveal(index: number): void {
    const { element: list, rowHeight } = this;
    list.scrollTop = clamp(
      list.scrollTop,
      (index + 1) * rowHeight - list.clientHeight,
      index * rowHeight,
    );
    this.fill();
  }

  row(index: number): HTMLElement | undefined {
    return this.made.get(index);
  }

  /** Rows that stay in sight stay in place, so they keep the focus. */
  private fill(): void {
    const { element: list, rowHeight, made, body } = this;
    const first = Math.max(Math.floor(list.scrollTop / rowHeight) - SPARE_ROWS, 0);
    const end = Math.min(
      Math.ceil((list.scrollTop + list.clientHeight) / rowHeight) + SPARE_ROWS,
      this.count,
    );
    for (const [index, row] of made) {
      if (index >= first && index < end) continue;
      row.remove();
      made.delete(index);
    }
    for (let index = end - 1; index >= first; index--) {
      if (made.has(index)) continue;
      const row = this.makeRow(index);
      Object.assign(row.style, { top: `${index * rowHeight}px`, height: `${rowHeight}px` });
      body.insertBefore(row, made.get(index + 1) ?? null);
      made.set(index, row);
    }
  }
}
