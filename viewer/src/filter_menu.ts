/** The menu that filters by label: each value of a key, with its share. */

import { type Dimension, valueText } from "./dimensions";
import { button, element } from "./dom";
import type { Model } from "./model";
import { matcherFor } from "./search";
import { has, toggled } from "./state";
import { count, percent } from "./wording";

const MOST_VALUES = 200;

function valueRows(model: Model, dimension: Dimension, query: string): HTMLElement[] {
  const { key, values } = dimension;
  const totals = model.totalsBy(dimension, model.originsWhere(model.state.where, key));
  const whole = totals.reduce((sum, it) => sum + it, 0);
  const matcher = matcherFor(query);
  const found = [...values.keys()].filter((index) => matcher(valueText(values[index])));
  const rows: HTMLElement[] = found.slice(0, MOST_VALUES).map((index) => {
    const box = element("input", { type: "checkbox" });
    box.checked = has(model.state.where, [key, values[index]]);
    box.addEventListener("change", () =>
      model.store.update({ where: toggled(model.state.where, [key, values[index]]) }),
    );
    const text = valueText(values[index]);
    return element(
      "label",
      { title: text },
      box,
      element("span", {}, text),
      element("small", {}, percent(totals[index], whole)),
    );
  });
  if (found.length > rows.length)
    rows.push(element("p", {}, `${count(found.length - rows.length)} more. Type to find them.`));
  return rows;
}

export function filterMenu(model: Model): HTMLElement {
  const choices = model.choices();
  const keys = element("select", { id: "filter-key", "aria-label": "Label" });
  for (const { key, title } of choices) keys.append(element("option", { value: key }, title));
  const query = element("input", {
    type: "text",
    placeholder: "Find a value",
    "aria-label": "Find a value",
  });
  const list = element("div", { class: "values" });
  const menu = element(
    "div",
    { id: "filter-menu", hidden: "" },
    element("div", {}, keys, query),
    list,
  );
  const fill = () =>
    list.replaceChildren(...valueRows(model, choices[keys.selectedIndex], query.value));
  keys.addEventListener("change", fill);
  query.addEventListener("input", fill);

  const show = (shown: boolean) => {
    menu.hidden = !shown;
    opener.ariaExpanded = String(shown);
    if (!shown) return;
    fill();
    keys.focus();
  };
  const attributes = {
    id: "filter",
    class: "plain",
    title: "Filter by label (f)",
    "aria-expanded": "false",
  };
  const opener = button(attributes, () => show(menu.hidden === true), "Filter");
  const holder = element("div", { class: "menu-holder" }, opener, menu);
  for (const type of ["pointerdown", "focusin"]) {
    addEventListener(
      type,
      ({ target }) => target instanceof Node && !holder.contains(target) && show(false),
    );
  }
  holder.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || menu.hidden) return;
    event.preventDefault();
    show(false);
    opener.focus();
  });
  return holder;
}
