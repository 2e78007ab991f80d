/** The HTML report: puts its parts on the page, and keeps them in step with the state. */

import { displayBar, type Part, scopeBar, tabOf } from "./controls";
import { loadDescription, loadProfile } from "./data";
import { calls, source } from "./details";
import { button, element } from "./dom";
import { flamePane } from "./flame_pane";
import { header, linkFindings } from "./header";
import { helpDialog, listenForKeys, otherTheme } from "./keys";
import { Model } from "./model";
import { operatorTable } from "./operators";
import { table } from "./cost_table";
import { Timeline } from "./timeline";

/** In a window this large, the table and the source are below the flame graph too. */
const roomy = matchMedia("(min-height: 860px) and (min-width: 1100px)");

function showReport(model: Model, top: HTMLElement): void {
  const graph = flamePane(model);
  const panes = { graph, table: table(model), calls: calls(model), source: source(model) };
  const bars: Part[] = [scopeBar(model), new Timeline(model), displayBar(model)];
  const main = element("main", {}, ...Object.values(panes).map((pane) => pane.element));
  const help = helpDialog();
  const theme = button(
    { id: "theme", title: "Light or dark (d)", "aria-label": "Light or dark" },
    () => model.store.update(otherTheme(model)),
  );
  const keys = button(
    { id: "keys", title: "Keys (?)", "aria-label": "Keys" },
    () => help.showModal(),
    "?",
  );
  top.querySelector(".headline")?.append(theme, keys);
  linkFindings(top, model);
  top.append(operatorTable(model));
  document.body.append(...bars.map((bar) => bar.element), main, help);
  listenForKeys(model, graph.flames, help);

  let hasPainted = false;
  const update = () => {
    const tab = (main.dataset.tab = tabOf(model));
    const shown: Record<string, Part[]> = {
      flame: roomy.matches ? [graph, panes.table, panes.source] : [graph],
      table: [panes.table],
      calls: [panes.table, panes.calls],
      source: [panes.table, panes.source],
    };
    model.palette();
    main.classList.toggle("bytes", model.view.unit === "bytes");
    main.classList.toggle("split", shown[tab].length > 1);
    for (const pane of Object.values(panes)) pane.element.hidden = !shown[tab].includes(pane);
    for (const part of [...bars, ...shown[tab].slice(0, hasPainted ? undefined : 1)]) part.update();
  };
  model.store.listen(update);
  for (const query of [roomy, model.systemTheme]) query.addEventListener("change", update);
  update();
  hasPainted = true;
  /* The first pane need not wait for the others. */
  requestAnimationFrame(() => setTimeout(update));
}

async function start(): Promise<void> {
  const description = loadDescription();
  const top = header(description);
  const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  document.body.append(top);
  showReport(new Model(await loadProfile(description)), top);
}

start().catch((error: unknown) => {
  const text = `This report cannot be shown: ${String(error)}. It needs the whole file, and a browser from 2023 or later.`;
  document.body.append(element("p", { id: "failure" }, text));
});
