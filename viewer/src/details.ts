/** The selected function: its callers and callees, and its source beside each line's cost. */

import { Graph } from "./boxes";
import { element } from "./dom";
import { FlameGraph } from "./flame_graph";
import { derived, type Model } from "./model";
import { swatch } from "./palette";
import { NO_ZOOM, type Zoom } from "./state";
import { costCell } from "./cost_table";
import { percent, place, printable } from "./wording";

const PYTHON_TOKENS =
  /(#.*)|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\b(and|as|assert|async|await|break|class|continue|def|del|elif|else|except|finally|for|from|global|if|import|in|is|lambda|nonlocal|not|or|pass|raise|return|try|while|with|yield|None|True|False)\b/;

function title(model: Model, index: number): HTMLElement {
  const func = model.profile.functions[index];
  const { self, total } = model.functionCosts();
  const whole = model.stacks().total[0];
  return element(
    "h2",
    {},
    element("span", { class: "name", title: func.name }, swatch(func.category), func.name),
    element("span", { class: "place" }, place(func.file, func.line)),
    element(
      "span",
      { class: "sum" },
      `${percent(self[index], whole)} self, ${percent(total[index], whole)} total`,
    ),
  );
}

/** Each half has a zoom of its own, which lasts while it shows the same graph. */
function half(model: Model, id: string, label: string, towardsCallers: boolean) {
  const graph = derived(
    () => [model.stacks(), model.items(), model.subject()],
    (stacks, items, func) => new Graph(stacks, items, towardsCallers, func),
  );
  let zoomed: { graph: Graph; zoom: Zoom } | undefined;
  let pointed = 0;
  const update = () => flames.show(graph(), zoomed?.graph === graph() ? zoomed.zoom : NO_ZOOM, 0);
  const onZoom = (zoom: Zoom, func: number | undefined) => {
    /* Choosing the box that was zoomed to makes its function the subject. */
    const isAgain =
      zoomed?.graph === graph() &&
      String(zoomed.zoom.path) === String(zoom.path) &&
      func === pointed;
    zoomed = { graph: graph(), zoom };
    pointed = func ?? 0;
    if (isAgain && func) model.store.update({ func });
    else update();
  };
  const flames = new FlameGraph(model, id, label, onZoom, towardsCallers);
  return {
    element: element("div", { class: "half" }, element("h3", {}, label), flames.element),
    update,
  };
}

export function calls(model: Model): { element: HTMLElement; update: () => void } {
  const halves = [
    half(model, "callers", "Callers", true),
    half(model, "callees", "Callees", false),
  ];
  const head = element("div");
  const update = () => {
    head.replaceChildren(model.subject() ? title(model, model.subject()) : "");
    for (const it of halves) it.update();
  };
  return {
    element: element("section", { id: "calls" }, head, ...halves.map((it) => it.element)),
    update,
  };
}

function highlighted(text: string): (Node | string)[] {
  const kinds = ["", "comment", "string", "keyword"];
  return text.split(PYTHON_TOKENS).flatMap((piece: string | undefined, index) => {
    const kind = kinds[index % kinds.length];
    return !piece ? [] : kind ? element("span", { class: kind }, piece) : piece;
  });
}

/** The sampled lines, and those that were kept next to them. */
function linesToShow(
  sampled: Iterable<number>,
  texts: ReadonlyMap<number, string>,
  firstLine: number,
): number[] {
  const lines = new Set(sampled);
  for (const line of lines) {
    if (texts.has(line + 1)) lines.add(line + 1);
    if (texts.has(line - 1) && line > firstLine) lines.add(line - 1);
  }
  return [...lines].sort((one, other) => one - other);
}

function listing(model: Model, index: number): HTMLElement[] {
  const { functions, frames, sources } = model.profile;
  const func = functions[index];
  const texts = new Map(sources[func.source]);
  const sampled = new Map<number, number>();
  frames.func.forEach(
    (owner, frame) =>
      owner === index && frames.line[frame] && sampled.set(frames.line[frame], frame),
  );
  const { self, total } = model.lineCosts();
  const whole = model.stacks().total[0];
  const most = model.functionCosts().total[index];

  /* What is next to a module's line belongs to other functions. */
  const lines = linesToShow(sampled.keys(), func.name.endsWith(">") ? new Map() : texts, func.line);
  const spaced = lines.map((line) => (texts.get(line) ?? "").replaceAll("\t", "    "));
  const indent = spaced.reduce(
    (least, text) => (text.trim() ? Math.min(least, text.search(/\S/)) : least),
    Infinity,
  );
  const rows = lines.map((line, at) => {
    const frame = sampled.get(line);
    const [own, all] = frame === undefined ? [0, 0] : [self[frame], total[frame]];
    const text = printable(spaced[at].slice(indent));
    return element(
      "div",
      {
        class: at && lines[at - 1] !== line - 1 ? "row after-gap" : "row",
        style: `--heat:${most ? all / most : 0}`,
      },
      costCell(model, own, whole, "self"),
      costCell(model, all, whole, "total"),
      element("div", { class: "number" }, String(line)),
      element("code", {}, ...(func.file.endsWith(".py") ? highlighted(text) : [text])),
    );
  });
  if (!lines.length)
    return [element("p", { class: "empty" }, "No line numbers were recorded for this function.")];
  if (lines.some((line) => texts.has(line))) return rows;
  const reason = "Its source is not in this report: it could not be read, or it was left out.";
  return [...rows, element("p", { class: "empty" }, reason)];
}

export function source(model: Model): { element: HTMLElement; update: () => void } {
  const pane = element("section", { id: "source" });
  const update = derived(
    () => [model.subject(), model.stacks()],
    (func) => {
      pane.replaceChildren();
      if (!func) return;
      const headings = ["Self", "Total", "Line"].map((name) =>
        element("div", { class: name.toLowerCase() }, name),
      );
      const rows = listing(model, func);
      const list = element(
        "div",
        { class: "list", tabindex: "0" },
        element("div", { class: "row head" }, ...headings),
        ...rows,
      );
      pane.append(title(model, func), list);
      const heat = (row: HTMLElement) => Number(row.style.getPropertyValue("--heat"));
      const hottest = rows.reduce((one, other) => (heat(other) > heat(one) ? other : one));
      if (hottest.offsetTop + hottest.offsetHeight > list.clientHeight)
        list.scrollTop = hottest.offsetTop - list.clientHeight / 2;
    },
  );
  return { element: pane, update };
}
