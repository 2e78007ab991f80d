/** The HTML report: loads the data in the page and puts the parts together. */

import { followEscape, legend, toolbar } from "./controls";
import { loadProfile, ROOT } from "./data";
import { element } from "./dom";
import { FlameCanvas } from "./flame_canvas";
import { followKeys, followPointer } from "./flame_input";
import { header } from "./header";
import { hotTable } from "./hot_table";
import { State } from "./state";
import { Tooltip } from "./tooltip";

/** Takes the place of the graph and the table while the view has no samples. */
function emptyNotice(state: State, main: HTMLElement): HTMLElement {
  const notice = element("p", { id: "empty" });
  state.watch(["view"], () => {
    const { view, total } = state.layout;
    const waited = state.profile.views.some((other) => other !== view && other.name === "wall");
    const advice = waited ? " The Wall view shows where the job waited." : "";
    notice.textContent = `No samples ${view.meaning}.${advice}`;
    main.classList.toggle("empty", !total[ROOT]);
  });
  return notice;
}

async function start(): Promise<void> {
  const state = new State(await loadProfile());
  const graph = new FlameCanvas(state);
  const tooltip = new Tooltip(state);
  followPointer(state, graph, tooltip);
  followKeys(state, graph, tooltip);
  followEscape(state, graph.viewport);

  const main = element("main", {}, toolbar(state), graph.viewport, legend(state), hotTable(state));
  main.append(emptyNotice(state, main));
  document.body.append(header(state.profile), main, tooltip.card);
  // Inside another page, taking the focus would scroll that page.
  if (window.self === window.top) graph.viewport.focus();
}

start().catch((error: unknown) => {
  const advice = "It needs a browser from 2023 or later, and the whole file.";
  const text = `This report cannot be shown: ${String(error)}. ${advice}`;
  document.body.append(element("p", { id: "failure", role: "alert" }, text));
});
