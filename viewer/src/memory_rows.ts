/** The timeline's rows of memory. Of a merge they show one recording, and outline the others. */

import type { Kill } from "./data";
import { button, element } from "./dom";
import { chosenLives, chosenParts } from "./lives";
import {
  highestPoint,
  highestWithin,
  KINDS,
  level,
  type Life,
  lifeName,
  LIMIT,
  most,
  type Points,
  PRESSURE,
  resident,
  SWAP,
  type Usage,
} from "./memory";
import type { Model } from "./model";
import type { Span } from "./state";
import { entry, figures } from "./tooltip";
import { type Axis, type Row, rowLabel } from "./tracks";
import { columnsOf, drawUsage, Plot } from "./usage_chart";
import { amount, count, percent } from "./wording";

const HEIGHTS = { short: 32, tall: 102, heap: 44, level: 18 };
const LISTED_PROCESSES = 4;

const bytes = (value: number) => amount(value, "bytes");

function kindSwatch(key: string): HTMLElement {
  return element("span", { class: "swatch", style: `background: var(--${key})` });
}

function killsOf(model: Model, { recording }: Usage): Kill[] {
  return model.kills.filter((kill) => (kill.recording ?? "") === recording);
}

/** The first that was killed, or else the nearest to its limit, or else the largest. */
function fullest(model: Model, parts: readonly Usage[]): Usage {
  const killed = model.kills.flatMap(
    (kill) => parts.find(({ recording }) => recording === (kill.recording ?? "")) ?? [],
  );
  const fullness = parts.map((it) => most(it.held) / (most(it.levels[LIMIT]) || 2 ** 60));
  return killed.at(0) ?? parts[fullness.indexOf(most(Float64Array.from(fullness)))];
}

/** The kinds, in the order in which they are stacked. */
function kindEntries(usage: Usage, point: number): HTMLElement[] {
  return KINDS.flatMap(({ key, name }, kind) =>
    usage.levels[kind]
      ? entry([kindSwatch(key), name], point < 0 ? "" : bytes(level(usage, kind, point)))
      : [],
  ).reverse();
}

function largestAt(lives: readonly Life[], span: Span): HTMLElement[] {
  const sizes = lives
    .map((life) => ({ life, size: highestWithin(life, resident(life), ...span) }))
    .filter(({ size }) => size > 0)
    .sort((one, other) => other.size - one.size);
  const rest = sizes.slice(LISTED_PROCESSES);
  const entries = sizes
    .slice(0, LISTED_PROCESSES)
    .map(({ life, size }) => entry([lifeName(life, span[1])], bytes(size)));
  const sum = rest.reduce((all, { size }) => all + size, 0);
  if (rest.length) entries.push(entry([`${count(rest.length)} more`], bytes(sum)));
  return entries.length ? [element("div", { class: "processes" }, ...entries)] : [];
}

function killText({ victim_pid: pid, victim_command: command, inferred }: Kill) {
  const victim = pid === null ? "" : `: pid ${pid}${command ? ` · ${command}` : ""}`;
  return element("div", { class: "killed" }, `OOM kill${inferred ? ", inferred" : ""}${victim}`);
}

function describeUsage(usage: Usage, lives: readonly Life[], span: Span): Node[] {
  const point = highestPoint(usage, ...span);
  if (point < 0) return [element("div", {}, "Not measured")];
  const [held, limit, swap] = [
    usage.held[point],
    ...[LIMIT, SWAP].map((it) => level(usage, it, point)),
  ];
  const share = limit ? `, ${percent(held, limit)} of ${bytes(limit)}` : "";
  return [
    element(
      "div",
      { class: "name" },
      `${usage.name && `${usage.name}: `}${bytes(held)} held${share}`,
    ),
    element(
      "div",
      { class: "kinds" },
      ...kindEntries(usage, point),
      swap ? entry(["Swap"], bytes(swap)) : "",
    ),
    ...largestAt(lives, span),
  ];
}

function usageRow(model: Model, axis: Axis, usage: Usage, others: Usage[], lives: Life[]): Row {
  const size = model.memorySize();
  const kills = killsOf(model, usage);
  const canvas = drawUsage(axis, HEIGHTS[size], model.palette(), usage, others, kills);
  const point = highestPoint(usage, ...(model.state.range ?? [0, Infinity]));
  const title = usage.name ? `Memory · ${usage.name}` : "Memory";
  const help = others.length ? ", the fullest. Lines show the others, and a filter picks one" : "";
  const head = button(
    { id: "memory-size", "aria-expanded": String(size === "tall"), title: title + help },
    () => {
      model.store.update({ memory: size === "tall" ? "short" : "tall" });
      document.getElementById("memory-size")?.focus();
    },
    element("span", {}, title),
    element(
      "small",
      {},
      ...(point < 0 ? [] : [element("span", {}, "peak "), bytes(usage.held[point])]),
    ),
  );
  const legend = size === "tall" ? kindEntries(usage, point) : [];
  return {
    name: "usage",
    label: element("div", { class: "label legend" }, head, ...legend),
    plot: canvas,
    describe: (x) => [
      ...kills.filter((kill) => Math.abs(axis.xAt(kill.seconds) - x) < 6).map(killText),
      ...describeUsage(usage, lives, axis.secondsAt(x)),
    ],
  };
}

/** Swap or pressure, if there ever was any. */
function levelRow(model: Model, axis: Axis, usage: Usage, kind: number): Row[] {
  const values = usage.levels[kind];
  if (!values || !most(values)) return [];
  const name = kind === SWAP ? "swap" : "pressure";
  const text = (value: number) => (kind === SWAP ? bytes(value) : `${value}%`);
  const columns = columnsOf(
    axis,
    (from, to) => values[highestPoint(usage, from, to, values)] ?? -1,
  );
  const plot = new Plot(axis, HEIGHTS.level, kind === SWAP ? most(values) : 100);
  plot.area(columns, model.palette().value(kind === SWAP ? "muted" : "doubtful"));
  const meaning = kind === SWAP ? "In swap" : "Time stalled for memory";
  const describe = (x: number) => [
    columns[x] >= 0 ? figures([[meaning, text(columns[x])]]) : element("div", {}, "Not measured"),
  ];
  const label = rowLabel(kind === SWAP ? "Swap" : "Pressure", text(most(values)));
  return [{ name, label, plot: plot.canvas, describe }];
}

function sumColumns(axis: Axis, lives: readonly Life[], curve: (life: Life) => Points) {
  const sums = columnsOf(axis, () => -1);
  for (const life of lives) {
    const end = Math.min(axis.xAt(life.end) + 1, sums.length);
    for (let x = Math.max(Math.floor(axis.xAt(life.start)), 0); x < end; x++) {
      /* Those that follow each other within a pixel must not add up. */
      const [from, to] = axis.secondsAt(x);
      const counts = lives.length === 1 || (life.start < to && (to <= life.end || !life.ended));
      const value = counts ? highestWithin(life, curve(life), from, to) : -1;
      if (value >= 0) sums[x] = Math.max(sums[x], 0) + value;
    }
  }
  return sums;
}

/** Of the processes whose allocations were followed, on one scale. */
function heapRow(model: Model, axis: Axis, all: readonly Life[]): Row[] {
  const lives = all.filter(({ heap }) => heap.length);
  if (!lives.length) return [];
  const heap = sumColumns(axis, lives, (life) => life.heap);
  /* Resident sizes that are added up would count shared pages twice. */
  const inRam = sumColumns(axis, lives, (it) =>
    lives.length > 1 || !it.rss.length ? resident(it) : it.rss,
  );
  const plot = new Plot(axis, HEIGHTS.heap, Math.max(most(heap), most(inRam)), 3);
  plot.area(inRam, model.palette().value("resident"));
  plot.line(heap, model.palette().accent);
  const about = model.profile.origins.some(({ estimated }) => estimated) ? "~" : "";
  const entries = (value: (columns: Float64Array) => number) => {
    const text = (columns: Float64Array, prefix = "") =>
      value(columns) >= 0 ? prefix + bytes(value(columns)) : "";
    return [
      entry([kindSwatch("accent"), "Heap"], text(heap, about)),
      ...(most(inRam) ? [entry([kindSwatch("resident"), "Resident"], text(inRam))] : []),
    ];
  };
  const label = element("div", { class: "label legend" }, ...entries(most));
  return [{ name: "heap", label, plot: plot.canvas, describe: (x) => entries((it) => it[x]) }];
}

/** The recording whose memory and phases are shown, and the others that the filters leave. */
export function shownPart(model: Model): { usage: Usage | undefined; others: Usage[] } {
  const parts = chosenParts(model);
  const measured = parts.filter(({ seconds }) => seconds.length);
  const usage = measured.length ? fullest(model, measured) : parts.at(0);
  return { usage, others: measured.filter((it) => it !== usage) };
}

export function memoryRows(model: Model, axis: Axis): Row[] {
  const { usage, others } = shownPart(model);
  if (!usage) return [];
  const isOurs = ({ part }: Life) => model.profile.usages[part] === usage;
  const lives = model.profile.lives.filter(isOurs);
  return [
    ...(usage.seconds.length ? [usageRow(model, axis, usage, others, lives)] : []),
    ...levelRow(model, axis, usage, SWAP),
    ...levelRow(model, axis, usage, PRESSURE),
    ...heapRow(model, axis, chosenLives(model, model.state.where).filter(isOurs)),
  ];
}
