/** The bars above and below the graph, and the keys that work anywhere on the page. */

import { frameAt, NO_NODE, ROOT, type View } from "./data";
import { asksForSearch, element } from "./dom";
import { CATEGORIES, swatch } from "./palette";
import type { State } from "./state";
import { percent, samples } from "./wording";

function viewTitle({ name }: View): string {
  return name === "wall" ? "Wall" : name.toUpperCase();
}

function viewSwitch(state: State): HTMLElement {
  const buttons = state.profile.views.map((view) => {
    const button = element("button", { title: `Samples ${view.meaning}` }, viewTitle(view));
    button.addEventListener("click", () => {
      state.showView(view);
    });
    state.watch(["view"], () => {
      button.setAttribute("aria-pressed", String(state.layout.view === view));
    });
    return button;
  });
  return element("div", { id: "views", role: "group", "aria-label": "View" }, ...buttons);
}

function scope(state: State): HTMLElement[] {
  const text = element("span", { id: "scope" });
  const reset = element("button", { id: "reset" }, "Reset zoom");
  reset.addEventListener("click", () => {
    state.zoomTo(ROOT);
  });
  state.watch(["view", "zoom"], () => {
    const { profile, layout, zoom } = state;
    const shown = samples(layout.total[zoom]);
    const share = percent(layout.total[zoom], layout.total[ROOT]);
    reset.hidden = zoom === ROOT;
    text.textContent =
      zoom === ROOT
        ? `${shown} ${layout.view.meaning}`
        : `${shown} (${share}) in ${frameAt(profile, zoom).func.name}`;
  });
  return [reset, text];
}

function search(state: State): HTMLElement[] {
  const result = element("output", { id: "matched" });
  const input = element("input", {
    id: "search",
    type: "search",
    placeholder: "Search (regular expression)",
    "aria-label": "Search",
    autocomplete: "off",
    spellcheck: "false",
  });
  input.addEventListener("input", () => {
    state.search(input.value);
  });
  document.addEventListener("keydown", (event) => {
    if (!asksForSearch(event)) return;
    event.preventDefault();
    input.focus();
    input.select();
  });
  state.watch(["view", "zoom", "highlight"], () => {
    const { layout, zoom, marks, query } = state;
    const matched = marks ? layout.matched(zoom, marks) : 0;
    const text = matched ? `${percent(matched, layout.total[zoom])} matched` : "No match";
    result.textContent = marks ? text : "";
    if (input.value !== query) input.value = query;
  });
  return [result, input];
}

export function toolbar(state: State): HTMLElement {
  return element("div", { class: "toolbar" }, viewSwitch(state), ...scope(state), ...search(state));
}

export function legend({ profile }: State): HTMLElement {
  const present = new Set(profile.functions.slice(1).map(({ category }) => category));
  const entries = CATEGORIES.flatMap(({ name }, category) =>
    present.has(category) ? [element("span", {}, swatch(category), name)] : [],
  );
  const hints = [
    ["Click", "zoom"],
    ["←↑↓→", "move"],
    ["Enter", "zoom"],
    ["/", "search"],
    ["Esc", "reset"],
  ].map(([key, action]) => element("span", {}, element("kbd", {}, key), action));
  return element("div", { id: "legend" }, ...entries, element("div", { class: "hints" }, ...hints));
}

/** Escape undoes the highlight first, then the zoom. */
export function followEscape(state: State, graph: HTMLElement): void {
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    event.preventDefault();
    if (state.marks) state.search("");
    else state.zoomTo(ROOT);
    state.select(NO_NODE);
    graph.focus();
  });
}
