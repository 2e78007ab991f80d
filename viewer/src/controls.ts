/** The two bars: which samples count, and how they are shown. */

import type { View } from "./data";
import { conditionText } from "./dimensions";
import { button, element } from "./dom";
import { filterMenu } from "./filter_menu";
import { derived, type Model } from "./model";
import type { Condition } from "./state";
import { count, moment, percent, printable, samples } from "./wording";

export const TABS = {
  flame: "Flame graph",
  table: "Table",
  calls: "Callers & callees",
  source: "Source",
};

export const SWITCHES = [
  {
    name: "inverted",
    key: "i",
    title: "Invert",
    help: "Start from the functions that were running, and show their callers",
  },
  { name: "lines", key: "l", title: "Lines", help: "Tell the lines of a function apart" },
  {
    name: "hideLibraries",
    key: "h",
    title: "Hide libraries",
    help: "Give the cost of library frames to the code that called them",
  },
] as const;

export interface Part {
  readonly element: HTMLElement;
  update(): void;
}

export function tabOf({ state }: Model): string {
  return Object.hasOwn(TABS, state.tab) ? state.tab : "flame";
}

export function dropdown(
  id: string,
  label: string,
  options: readonly Condition[],
  choose: (value: string) => void,
) {
  const select = element("select", { id });
  for (const [value, title] of options) select.append(element("option", { value }, title));
  select.addEventListener("change", () => choose(select.value));
  return { select, element: element("label", { class: "dropdown" }, label, select) };
}

/** An event keeps its own spelling. */
export function viewTitle({ name, isEvent }: View): string {
  if (isEvent) return name;
  return name === "cpu" || name === "gil"
    ? name.toUpperCase()
    : name.charAt(0).toUpperCase() + name.slice(1);
}

function chips(model: Model): HTMLElement[] {
  const { store, state, profile } = model;
  const chip = (text: string, remove: () => void) =>
    button(
      { class: "chip", title: `Remove the filter ${text}` },
      remove,
      element("span", {}, text),
    );
  const made = [...new Set(state.where.map(([key]) => key))].map((key) => {
    const values = state.where.filter(([name]) => name === key).map(([, value]) => value);
    const more = values.length > 1 ? ` and ${count(values.length - 1)} more` : "";
    const remove = () => store.update({ where: state.where.filter(([name]) => name !== key) });
    return chip(printable(conditionText(key, values[0])) + more, remove);
  });
  const range = model
    .steps()
    ?.map((step) => moment(step * profile.stepSeconds, profile.stepSeconds));
  return range ? [...made, chip(range.join(" to "), () => store.update({ range: null }))] : made;
}

function allocationsText(model: Model): string {
  const { view, state, profile } = model;
  const { peaks = [] } = model.amounts();
  const at = (step: number) => moment(step * profile.stepSeconds, profile.stepSeconds);
  let { meaning } = view;
  if (peaks.length === 1) meaning = `alive at the peak (${at(peaks[0])})`;
  else if (peaks.length) meaning = "alive at each recording's peak";
  else if (view.name === "leaks" && state.range) meaning = "allocated then and still alive";
  const number = model.stacks().samples;
  const untouched = model.companions()?.untouched.total[0];
  return [
    `${model.isEstimated() ? " (estimated)" : ""} ${meaning}`,
    `${model.allocations(number)} ${number === 1 ? "allocation" : "allocations"}`,
    ...(untouched ? [`${model.amount(untouched)} never touched`] : []),
  ].join(", ");
}

/** What follows the total. */
function scopeText(model: Model): string {
  const { view } = model;
  if (view.ofAllocations) return allocationsText(model);
  const joint = view.unit === "bytes" && view.isEvent ? " of " : " ";
  const hasSamples = view.unit !== "samples" && view.name !== "growth";
  return joint + view.meaning + (hasSamples ? `, ${samples(model.stacks().samples)}` : "");
}

export function scopeBar(model: Model): Part {
  const { store, profile } = model;
  const views = profile.views.map((view) =>
    button(
      { title: `${view.meaning} (v)` },
      () => store.update({ view: view.name }),
      viewTitle(view),
    ),
  );
  const offered = [...model.dimensions.values()].filter(
    ({ key, varies }) => varies || key === profile.opening.group,
  );
  const options = offered.map(({ key, title }): Condition => [key, title]);
  const groups = dropdown("group-by", "Group by", [["", "nothing"], ...options], (group) =>
    store.update({ group }),
  );
  const filters = element("div", { id: "filters" });
  const scope = element("output", { id: "scope" });
  const bar = element(
    "div",
    { class: "bar" },
    element("div", { id: "views", class: "segments" }, ...views),
  );
  if (offered.length) bar.append(groups.element);
  if (model.choices().length) bar.append(filterMenu(model));
  bar.append(filters, scope);

  const update = derived(
    () => [model.stacks(), model.view],
    (stacks, view) => {
      views.forEach((it, index) => (it.ariaPressed = String(profile.views[index] === view)));
      groups.select.value = model.dimensions.has(model.state.group) ? model.state.group : "";
      filters.replaceChildren(...chips(model));
      const total = view.unit === "events" ? count(stacks.total[0]) : model.amount(stacks.total[0]);
      scope.replaceChildren(element("b", {}, total), scopeText(model));
      scope.title = scope.textContent;
    },
  );
  return { element: bar, update };
}

function matchedText(model: Model): string {
  const matches = model.matches();
  if (!matches) return "";
  return matches.after[0]
    ? `${percent(matches.after[0], model.stacks().total[0])} matched`
    : "No match";
}

export function displayBar(model: Model): Part {
  const { store } = model;
  const tabs = Object.entries(TABS).map(([tab, title], index) =>
    button(
      { role: "tab", "data-tab": tab, title: `Key ${index + 1}` },
      () => store.update({ tab }),
      title,
    ),
  );
  const switches = SWITCHES.map(({ name, key, title, help }) =>
    button(
      { id: name, title: `${help} (${key})` },
      () => store.update({ [name]: !model.state[name] }),
      title,
    ),
  );
  const attributes = {
    placeholder: "Search, or a regex",
    "aria-label": "Search",
    spellcheck: "false",
    autocomplete: "off",
  };
  const search = element("input", { id: "search", type: "text", ...attributes });
  search.addEventListener("input", () => store.update({ search: search.value }, "typing"));
  const matched = element("output", { id: "matched" });

  const update = () => {
    for (const tab of tabs) tab.ariaSelected = String(tab.dataset.tab === tabOf(model));
    SWITCHES.forEach(
      ({ name }, index) => (switches[index].ariaPressed = String(model.state[name])),
    );
    switches[0].disabled = tabOf(model) !== "flame";
    if (search.value !== model.state.search) search.value = model.state.search;
    matched.textContent = matchedText(model);
  };
  const bar = element(
    "div",
    { class: "bar display" },
    element("div", { id: "tabs", role: "tablist" }, ...tabs),
    element("div", { class: "switches" }, ...switches),
    element("label", { class: "search" }, search, matched),
  );
  return { element: bar, update };
}
