/** The keys that work anywhere on the page, and the list of all keys. */

import { SWITCHES, tabOf, TABS } from "./controls";
import { asksForSearch, button, element } from "./dom";
import type { FlameGraph } from "./flame_graph";
import type { Model } from "./model";
import { NO_ZOOM, type State } from "./state";

const HELP = [
  ["1 2 3 4", "Flame graph, table, callers and callees, source"],
  ["v", "The next view"],
  ["/", "Search names and files, as text or as a regular expression"],
  ["f", "Filter by label"],
  ...SWITCHES.map(({ key, help }) => [key, help]),
  ["Arrows", "Move between frames, or between the rows of the table"],
  [
    "Enter",
    "Zoom to the frame, as a click does. Among callers and callees, a second time selects it",
  ],
  ["+ -", "Zoom by degrees, as Ctrl and the wheel do. Dragging moves the graph"],
  ["t", "Go to the timeline: arrows move the range, and with Shift resize it"],
  ["Esc", "Clear the search, then the zoom, the range and the filters"],
  ["d", "Light or dark"],
  ["?", "This list"],
];

export function otherTheme(model: Model): Partial<State> {
  const theme = model.theme === "dark" ? "light" : "dark";
  return { theme: model.systemTheme.matches === (theme === "dark") ? "auto" : theme };
}

export function helpDialog(): HTMLDialogElement {
  const list = element("dl");
  for (const [keys, meaning] of HELP) {
    list.append(
      element("dt", {}, ...keys.split(" ").map((key) => element("kbd", {}, key))),
      element("dd", {}, meaning),
    );
  }
  const close = button({ class: "plain" }, () => dialog.close(), "Close");
  const dialog = element("dialog", { id: "help" }, element("h2", {}, "Keys"), list, close);
  return dialog;
}

function undoing({ search, zoom, func, range, window }: State): Partial<State> {
  if (search) return { search: "" };
  if (zoom.path.length || zoom.span || func) return { zoom: NO_ZOOM, func: 0 };
  return range || window ? { range: null, window: null } : { where: [] };
}

function changeFor(model: Model, key: string): Partial<State> | undefined {
  const { views } = model.profile;
  const toggle = SWITCHES.find((it) => it.key === key);
  if (toggle) return { [toggle.name]: !model.state[toggle.name] };
  if (/^[1-4]$/.test(key)) return { tab: Object.keys(TABS)[Number(key) - 1] };
  if (key === "v") return { view: views[(views.indexOf(model.view) + 1) % views.length].name };
  if (key === "d") return otherTheme(model);
  return key === "Escape" ? undoing(model.state) : undefined;
}

export function listenForKeys(model: Model, flames: FlameGraph, help: HTMLDialogElement): void {
  const find = (selector: string) => document.querySelector<HTMLElement>(selector);
  const focusContent = () =>
    find(tabOf(model) === "flame" ? "#flames .scroller" : "#table .list")?.focus();
  const actions: Partial<Record<string, () => void>> = {
    "?": () => help.showModal(),
    f: () => find("#filter")?.click(),
    t: () => find("#ruler")?.focus(),
  };

  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.defaultPrevented || help.open) return;
    if (asksForSearch(event)) {
      document.querySelector<HTMLInputElement>("#search")?.select();
    } else if (target === find("#search") && (key === "Escape" || key === "Enter")) {
      if (key === "Escape") model.store.update({ search: "" });
      focusContent();
    } else if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
      return;
    } else if (event.ctrlKey || event.metaKey || event.altKey) {
      return;
    } else if (actions[key]) {
      actions[key]();
    } else {
      const change = changeFor(model, key);
      const isFree =
        target === document.body || (target instanceof HTMLButtonElement && key !== "Enter");
      if (!change && isFree && tabOf(model) === "flame") flames.takeKey(event);
      else if (!change && isFree && key.startsWith("Arrow")) focusContent();
      if (!change) return;
      model.store.update(change);
      if (change.tab) focusContent();
    }
    event.preventDefault();
  });
}
