/**
 * Every function, or every line, with its cost. A search narrows it, and a row selects its
 * function.
 */

import { naturalOrder } from "./dimensions";
import { button, clamp, element } from "./dom";
import type { Costs, Items } from "./items";
import { derived, type Model } from "./model";
import { swatch } from "./palette";
import { VirtualList } from "./virtual_list";
import { percent } from "./wording";

const ROW_HEIGHT = 24;
const COLUMNS = {
  self: "Self",
  total: "Total",
  count: "Count",
  untouched: "Untouched",
  name: "Function",
  place: "File",
};
const PAGE = 10;

/** By key, with its callees: its allocations, and its bytes that were never touched. */
type Extras = Partial<Record<string, Float64Array>>;

function findExtras(items: Items, companions: ReturnType<Model["companions"]>): Extras {
  if (!companions) return {};
  const { count, untouched } = companions;
  return {
    count: items.costs(count).total,
    ...(untouched.total[0] && { untouched: items.costs(untouched).total }),
  };
}

function sortedKeys(
  items: Items,
  { self, total }: Costs,
  extras: Extras,
  matches: Uint8Array | null,
  sort: string,
): number[] {
  const keys: number[] = [];
  for (let key = 1; key < items.count; key++) {
    if (total[key] && items.funcIndex(key) && (!matches || matches[key])) keys.push(key);
  }
  const column = sort.replace("-", "");
  const sign = sort.startsWith("-") ? -1 : 1;
  if (column === "name" || column === "place") {
    const texts = new Map(
      keys.map((key) => [key, column === "name" ? items.func(key).name : items.place(key)]),
    );
    return keys.sort(
      (one, other) => sign * naturalOrder(texts.get(one) ?? "", texts.get(other) ?? ""),
    );
  }
  const [first, second] = column === "total" ? [total, self] : [self, total];
  const extra = Object.hasOwn(extras, column) ? extras[column] : undefined;
  if (extra)
    return keys.sort((one, other) => sign * (extra[one] - extra[other] || self[one] - self[other]));
  return keys.sort(
    (one, other) =>
      sign * (first[one] - first[other] || second[one] - second[other]) || one - other,
  );
}

/** A share as a bar, a percentage and an amount. */
export function costCell(model: Model, cost: number, whole: number, name: string): HTMLElement {
  const style = `--share:${whole ? (100 * cost) / whole : 0}%`;
  return element(
    "div",
    {
      class: `cost ${name}${cost ? "" : " zero"}`,
      role: "gridcell",
      style,
      title: model.samples(cost),
    },
    element("span", { class: "share" }, percent(cost, whole)),
    element("span", { class: "amount" }, model.amount(cost)),
  );
}

export function table(model: Model): { element: HTMLElement; update: () => void } {
  const { store } = model;
  const list = new VirtualList(
    { class: "list", role: "rowgroup", tabindex: "0", "aria-label": "Functions" },
    ROW_HEIGHT,
  );
  const none = element("p", { class: "empty" }, "No function matches.");
  const headings = Object.entries(COLUMNS).map(([column, title]) => {
    const first = column === "name" || column === "place" ? column : `-${column}`;
    const second = first === column ? `-${column}` : column;
    const sort = () => store.update({ sort: model.state.sort === first ? second : first });
    return {
      column,
      cell: element("div", { class: column, role: "columnheader" }, button({}, sort, title)),
    };
  });

  const costs = () => (model.state.lines ? model.lineCosts() : model.functionCosts());
  const extras = derived(() => [model.items(), model.companions()], findExtras);
  const keys = derived(
    () => [model.items(), costs(), extras(), model.matchingKeys(), model.state.sort],
    sortedKeys,
  );
  /**
   * Several lines can belong to the selected function, so the keys go on from the one last chosen.
   */
  let lastChosen = -1;
  const position = () => {
    const isSubject = (key: number) => model.items().funcIndex(key) === model.subject();
    return lastChosen in keys() && isSubject(keys()[lastChosen])
      ? lastChosen
      : keys().findIndex(isSubject);
  };
  const choose = (index: number, gesture = "") => {
    lastChosen = index;
    store.update({ func: model.items().funcIndex(keys()[index]) }, gesture);
    list.reveal(index);
  };

  const makeRow = (index: number) => {
    const key = keys()[index];
    const items = model.items();
    const { name, category } = items.func(key);
    const whole = model.stacks().total[0];
    const isSelected = items.funcIndex(key) === model.subject();
    const row = element(
      "div",
      {
        class: "row",
        role: "row",
        "aria-rowindex": String(index + 2),
        "aria-selected": String(isSelected),
      },
      costCell(model, costs().self[key], whole, "self"),
      costCell(model, costs().total[key], whole, "total"),
      ...Object.entries(extras()).map(([column, values]) => {
        const value = values?.[key] ?? 0;
        const text = column === "count" ? model.allocations(value) : model.amount(value);
        return element(
          "div",
          { class: `${column}${value ? "" : " zero"}`, role: "gridcell" },
          text,
        );
      }),
      element("div", { class: "name", role: "gridcell", title: name }, swatch(category), name),
      element(
        "div",
        { class: "place", role: "gridcell", title: items.place(key) },
        items.place(key),
      ),
    );
    row.addEventListener("click", (event) => {
      choose(index);
      if (event.detail === 2) store.update({ tab: "calls" });
    });
    return row;
  };

  list.element.addEventListener("keydown", (event) => {
    const moves: Partial<Record<string, number>> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: PAGE,
      PageUp: -PAGE,
      End: Infinity,
      Home: -Infinity,
    };
    const move = moves[event.key];
    if (event.key === "Enter") store.update({ tab: "calls" });
    else if (move && keys().length) choose(clamp(position() + move, 0, keys().length - 1), "rows");
    else return;
    event.preventDefault();
  });

  const head = element(
    "div",
    { class: "row head", role: "row" },
    ...headings.map(({ cell }) => cell),
  );
  const pane = element("section", { id: "table", role: "grid" }, head, list.element, none);
  let shown: { keys: number[]; subject: number } | undefined;
  const update = () => {
    const old = shown;
    shown = { keys: keys(), subject: model.subject() };
    if (old?.keys === shown.keys && old.subject === shown.subject) return;
    for (const { column, cell } of headings) {
      const { sort } = model.state;
      cell.hidden = (column === "count" || column === "untouched") && !(column in extras());
      cell.setAttribute(
        "aria-sort",
        sort === column ? "ascending" : sort === `-${column}` ? "descending" : "none",
      );
    }
    pane.dataset.extras = String(Object.keys(extras()).length);
    pane.setAttribute("aria-rowcount", String(keys().length + 1));
    none.hidden = keys().length > 0 || !model.state.search;
    list.show(keys().length, makeRow);
    if (old && old.keys !== shown.keys) list.reveal(0);
    else if (model.chosen && position() >= 0) list.reveal(position());
  };
  return { element: pane, update };
}
