/** The hottest functions under the zoomed frame. Choosing one highlights it in the graph. */

import { element } from "./dom";
import type { FunctionCost } from "./layout";
import { swatch } from "./palette";
import type { State } from "./state";
import { percent, place, samples } from "./wording";

const ROW_LIMIT = 30;

function costCells(value: number, whole: number): HTMLElement[] {
  const bar = element("span", { style: `width: ${String((100 * value) / whole)}%` });
  return [
    element("td", { class: "number share" }, percent(value, whole)),
    element("td", { class: "bar" }, element("div", {}, bar)),
    element("td", { class: "count" }, samples(value)),
  ];
}

function row(state: State, { func, self, total }: FunctionCost): HTMLElement {
  const whole = state.layout.total[state.zoom];
  const where = place(func.file, func.line);
  const made = element(
    "tr",
    {},
    element("td", { title: func.name }, swatch(func.category), element("button", {}, func.name)),
    element("td", { class: "place", title: where }, where),
    ...costCells(self, whole),
    ...costCells(total, whole),
  );
  made.addEventListener("click", () => {
    state.pick(state.picked === func ? null : func);
  });
  return made;
}

function head(): HTMLElement[] {
  const cost = ["share", "bar", "count"];
  const columns = ["name", "place", ...cost, ...cost].map((name) => element("col", { class: name }));
  const cells = [
    element("th", {}, "Hottest functions"),
    element("th", {}, "Defined at"),
    element("th", { class: "number", title: "In the function itself" }, "Self"),
    element("th", { colspan: "2" }),
    element("th", { class: "number", title: "In the function or what it calls" }, "Total"),
    element("th", { colspan: "2" }),
  ];
  return [element("colgroup", {}, ...columns), element("thead", {}, element("tr", {}, ...cells))];
}

export function hotTable(state: State): HTMLElement {
  const body = element("tbody");
  let shown: FunctionCost[] = [];
  state.watch(["view", "zoom"], () => {
    const costs = state.layout.costs(state.profile, state.zoom);
    costs.sort((one, other) => other.self - one.self || other.total - one.total);
    shown = costs.slice(0, ROW_LIMIT);
    body.replaceChildren(...shown.map((cost) => row(state, cost)));
  });
  state.watch(["view", "zoom", "highlight"], () => {
    shown.forEach(({ func }, index) => {
      body.rows[index].classList.toggle("picked", func === state.picked);
    });
  });
  return element("section", { id: "hot" }, element("table", {}, ...head(), body));
}
