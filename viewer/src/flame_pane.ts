/** The main flame graph, with the legend and the zoomed frame below it. */

import { type Part, viewTitle } from "./controls";
import { MARKER, WAITING } from "./data";
import { button, element } from "./dom";
import { FlameGraph } from "./flame_graph";
import { derived, type Model } from "./model";
import { CATEGORIES, swatch } from "./palette";
import { NO_ZOOM } from "./state";
import { percent } from "./wording";

function emptyText({ state, view, profile }: Model): string {
  if (state.range || state.where.length)
    return view.unit === "bytes" ? "No bytes meet the filters." : "No samples meet the filters.";
  if (view.unit === "bytes") return `There are no bytes ${view.meaning}.`;
  const other = profile.views.find((_, index) =>
    profile.origins.some(({ views }) => views.includes(index)),
  );
  const hint =
    other && other !== view
      ? ` The ${viewTitle(other)} view shows the samples ${other.meaning}.`
      : "";
  return `There are no samples ${view.meaning}.${hint}`;
}

function legend(model: Model): HTMLElement[] {
  const present = new Set(model.profile.functions.map(({ category }) => category));
  present.delete(MARKER);
  present.delete(WAITING);
  if (model.origins().some((origin) => model.profile.origins[origin].waiting)) present.add(WAITING);
  const nameOf = (name: string, index: number) =>
    index === WAITING && model.view.ofAllocations ? "Reserved, never touched" : name;
  return CATEGORIES.flatMap(({ name }, index) =>
    present.has(index) ? element("span", {}, swatch(index), nameOf(name, index)) : [],
  );
}

function zoomText(model: Model): string {
  const graph = model.graph();
  const { path, span } = model.state.zoom;
  if (span) return `Zoomed to ${percent(span[1] - span[0], 1)}`;
  const box = graph.follow(path);
  if (!box.parent) return "";
  const matches = model.matches();
  const matched = matches
    ? `, of which ${percent(graph.matched(box, matches), box.total)} matched`
    : "";
  return `${model.amount(box.total)} (${percent(box.total, graph.root.total)}) in ${graph.items.func(box.key).name}${matched}`;
}

export function flamePane(model: Model): Part & { flames: FlameGraph } {
  const { store } = model;
  const flames = new FlameGraph(model, "flames", "Flame graph", (zoom, func) =>
    func === undefined ? store.update({ zoom }, "moving") : store.update({ zoom, func }),
  );
  const empty = element("p", { id: "empty", class: "empty" });
  const kinds = element("div", { id: "legend" });
  const zoomed = element("output", { id: "zoomed" });
  const reset = button(
    { id: "reset", class: "link" },
    () => store.update({ zoom: NO_ZOOM, func: 0 }),
    "Reset zoom",
  );
  const showLegend = derived(
    () => [model.origins()],
    () => kinds.replaceChildren(...legend(model)),
  );
  const update = () => {
    showLegend();
    empty.hidden = model.graph().root.total > 0;
    if (!empty.hidden) empty.textContent = emptyText(model);
    zoomed.textContent = zoomText(model);
    reset.hidden = !zoomed.textContent;
    flames.show(model.graph(), model.state.zoom, model.chosen);
  };
  const foot = element("div", { class: "foot" }, kinds, zoomed, reset);
  return {
    element: element("section", { id: "graph" }, empty, flames.element, foot),
    update,
    flames,
  };
}
