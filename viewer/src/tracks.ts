/**
 * Draws one track of the timeline, of samples or of counters, and says what is at a point of it.
 */

import { type Curve, type Profile, WAITING } from "./data";
import { element, prepare } from "./dom";
import type { Model } from "./model";
import { CATEGORIES } from "./palette";
import { cellsWithin, firstWhere } from "./stacks";
import type { Span } from "./state";
import { entry, figures, heading } from "./tooltip";
import { amount, percent } from "./wording";

const NARROWEST_BAR = 2;
const STEADY_BAR = 12;

/** From the bottom up: what a search matches, and then each category. */
const LAYERS = 1 + CATEGORIES.length;

/** The steps in sight, and the bars that they are summed into. A bar is a whole number of steps. */
export class Axis {
  readonly stepsPerBar: number;
  readonly bars: number;

  constructor(
    readonly steps: Span,
    readonly width: number,
    readonly stepSeconds: number,
  ) {
    const length = steps[1] - steps[0];
    this.stepsPerBar = Math.ceil((length * NARROWEST_BAR) / Math.max(width, 1));
    this.bars = Math.ceil(length / this.stepsPerBar);
  }

  x(step: number): number {
    return ((step - this.steps[0]) / (this.steps[1] - this.steps[0])) * this.width;
  }

  step(x: number): number {
    return this.steps[0] + (x / this.width) * (this.steps[1] - this.steps[0]);
  }

  xAt(seconds: number): number {
    return this.x(seconds / this.stepSeconds);
  }

  /** The time that a pixel covers. */
  secondsAt(x: number): Span {
    return [this.step(x) * this.stepSeconds, this.step(x + 1) * this.stepSeconds];
  }

  barAt(x: number): Span {
    const first =
      this.steps[0] +
      Math.floor((this.step(x) - this.steps[0]) / this.stepsPerBar) * this.stepsPerBar;
    return [first, first + this.stepsPerBar];
  }
}

/** A track, before it is put on the page. `x` is a whole number of pixels into its plot. */
export interface Row {
  readonly name?: string;
  readonly label: HTMLElement;
  readonly plot: HTMLElement;
  readonly describe: (x: number) => Node[];
  /** The seconds that a click chooses. Elsewhere it clears the range. */
  readonly rangeAt?: (x: number) => Span | null;
}

export function rowLabel(name: string, figure: string): HTMLElement {
  const title = element("span", { title: name }, name);
  return element("div", { class: "label" }, title, element("small", {}, figure));
}

/** By the profile's node: whether a search matches it or one of its callers. */
export function findMatchingNodes(
  { nodes }: Profile,
  keys: Uint32Array,
  matches: Uint8Array,
): Uint8Array {
  const found = new Uint8Array(nodes.parent.length);
  for (let node = 1; node < found.length; node++)
    found[node] = found[nodes.parent[node]] | matches[keys[nodes.frame[node]]];
  return found;
}

function sumBars(
  model: Model,
  axis: Axis,
  origins: readonly number[],
  matching: Uint8Array | null,
): Float64Array {
  const { profile } = model;
  const { step, node } = profile.cells;
  const { weight } = model.amounts();
  const { keys, categories } = model.items();
  const sums = new Float64Array(axis.bars * LAYERS);
  for (const index of origins) {
    const origin = profile.origins[index];
    const waitMatches = model.matchingKeys()?.[keys[origin.wait]];
    const [first, end] = cellsWithin(profile, origin, axis.steps);
    for (let cell = first; cell < end; cell++) {
      const category = origin.waiting ? WAITING : categories[keys[profile.nodes.frame[node[cell]]]];
      const bar = Math.floor((step[cell] - axis.steps[0]) / axis.stepsPerBar);
      sums[bar * LAYERS + (waitMatches || matching?.[node[cell]] ? 0 : 1 + category)] +=
        weight[cell];
    }
  }
  return sums;
}

/** A few samples a bar, each at a random moment, would draw as noise. */
function smooth(sums: Float64Array): Float64Array {
  const at = (index: number, own: number) =>
    index >= 0 && index < sums.length ? sums[index] : own;
  return sums.map(
    (own, index) => (at(index - LAYERS, own) + 2 * own + at(index + LAYERS, own)) / 4,
  );
}

/**
 * For time, a whole number of threads that all but the odd bar stay within. Otherwise the highest.
 */
function fullBar(model: Model, axis: Axis, totals: Float64Array): number {
  const sorted = totals.filter(Boolean).sort();
  if (model.view.unit !== "nanoseconds") return sorted.at(-1) ?? 0;
  const thread = axis.stepsPerBar * axis.stepSeconds * 1e9;
  return (
    Math.max(Math.ceil((sorted.at(Math.floor(sorted.length * 0.97)) ?? 0) / thread - 0.4), 1) *
    thread
  );
}

function drawSamples(
  model: Model,
  axis: Axis,
  height: number,
  origins: readonly number[],
  matching: Uint8Array | null,
) {
  const exact = sumBars(model, axis, origins, matching);
  const isNoisy =
    !model.profile.coarsened &&
    model.view.unit !== "bytes" &&
    axis.stepsPerBar < STEADY_BAR &&
    axis.width / axis.bars < 2 * NARROWEST_BAR + 1;
  const sums = isNoisy ? smooth(smooth(exact)) : exact;
  const totals = new Float64Array(axis.bars);
  sums.forEach((sum, index) => (totals[Math.floor(index / LAYERS)] += sum));
  const full = fullBar(model, axis, totals);
  const canvas = element("canvas");
  const context = prepare(canvas, axis.width, height);
  const palette = model.palette();
  const colours = [palette.match, ...(matching ? palette.faded : palette.plain)];
  const edge = (bar: number) => Math.round(axis.x(axis.steps[0] + bar * axis.stepsPerBar));
  const stacked = new Float64Array(axis.bars);
  for (let layer = 0; layer < LAYERS; layer++) {
    context.fillStyle = colours[layer];
    for (let bar = 0; bar < axis.bars; bar++) {
      const size = (sums[bar * LAYERS + layer] / Math.max(full, totals[bar])) * height;
      if (!size) continue;
      const bottom = Math.ceil(stacked[bar] - 1e-6);
      const top = Math.ceil((stacked[bar] += size) - 1e-6);
      context.fillRect(edge(bar), height - top, edge(bar + 1) - edge(bar), top - bottom);
    }
  }
  return canvas;
}

/** The function with the most cost in those steps, and the main reason for waiting. */
function describeSamples(model: Model, origins: readonly number[], steps: Span): Node[] {
  const { profile } = model;
  const { cells, nodes, frames, functions } = profile;
  const { weight } = model.amounts();
  const costs = new Map<number, number>();
  const waits = new Map<number, number>();
  const add = (sums: Map<number, number>, func: number, weight: number) =>
    sums.set(func, (sums.get(func) ?? 0) + weight);
  let whole = 0;
  for (const origin of origins.map((index) => profile.origins[index])) {
    const [first, end] = cellsWithin(profile, origin, steps);
    for (let cell = first; cell < end; cell++) {
      if (!weight[cell]) continue;
      add(costs, frames.func[nodes.frame[cells.node[cell]]], weight[cell]);
      if (origin.wait) add(waits, frames.func[origin.wait], weight[cell]);
      whole += weight[cell];
    }
  }
  const largest = (sums: Map<number, number>, count: number) =>
    [...sums].sort((one, other) => other[1] - one[1]).slice(0, count);
  const rows = [...largest(costs, 3), ...largest(waits, 2)].map(([func, cost]) => {
    const [name] = heading(functions[func], "");
    return entry([name], model.view.unit === "bytes" ? model.amount(cost) : percent(cost, whole));
  });
  return rows.length ? rows : [element("div", {}, "No samples")];
}

export function samplesPlot(
  model: Model,
  axis: Axis,
  height: number,
  origins: readonly number[],
  matching: Uint8Array | null,
): Omit<Row, "label"> {
  const plot = drawSamples(model, axis, height, origins, matching);
  return { plot, describe: (x) => describeSamples(model, origins, axis.barAt(x)) };
}

/** A counter's name ends in its unit. */
export function counterAmount(name: string, value: number): string {
  return amount(
    value,
    name.endsWith("_bytes") ? "bytes" : name.endsWith("_ns") ? "nanoseconds" : "",
  );
}

export function counterTitle(name: string): string {
  return name
    .replace(/_(bytes|ns)$/, "")
    .replace(/[_.]/g, " ")
    .replace(/\brss\b/, "RSS");
}

export function highest(curves: readonly Curve[]): number {
  let most = 0;
  for (const { points } of curves)
    for (let at = 1; at < points.length; at += 3) most = Math.max(most, points[at]);
  return most;
}

/**
 * A line for each curve, on one scale from 0, so that one that departs from the rest stands out.
 */
export function drawCurves(
  model: Model,
  axis: Axis,
  height: number,
  curves: readonly Curve[],
): HTMLCanvasElement {
  const canvas = element("canvas");
  const context = prepare(canvas, axis.width, height);
  const most = highest(curves) || 1;
  const y = (value: number) => height - 1 - (value / most) * (height - 3);
  const x = (seconds: number) => axis.xAt(seconds);
  context.fillStyle = context.strokeStyle = model.palette().accent;
  context.lineWidth = curves.length > 1 ? 1 : 1.5;
  for (const { points } of curves) {
    context.beginPath();
    for (let at = 0; at < points.length; at += 3) {
      context.lineTo(x(points[at]), y(points[at + 1]));
      context.lineTo(x(points[at]) + 1, y(points[at + 2]));
    }
    context.globalAlpha = Math.max(curves.length ** -0.3, 0.55);
    context.stroke();
    if (curves.length > 1) continue;
    context.lineTo(x(points[points.length - 3]) + 1, height);
    context.lineTo(x(points[0]), height);
    context.globalAlpha = 0.12;
    context.fill();
  }
  return canvas;
}

/** The highest curves at that time, each named by the labels that tell it from the others. */
export function describeCurves(curves: readonly Curve[], seconds: number): Node[] {
  const values = curves.flatMap((curve) => {
    const { points } = curve;
    const after = firstWhere(0, points.length / 3, (at) => points[3 * at] > seconds);
    return after && seconds <= points[points.length - 3]
      ? { curve, value: points[3 * after - 1] }
      : [];
  });
  const owner = ({ labels }: Curve) =>
    [...labels]
      .filter(
        ([key, value]) =>
          key !== "process" && curves.some((other) => other.labels.get(key) !== value),
      )
      .map(([key, value]) => `${key}=${value}`)
      .join(" ");
  const shown = values.sort((one, other) => other.value - one.value).slice(0, 5);
  const rows = shown.map(({ curve, value }) => [
    owner(curve) || "Value",
    counterAmount(curve.name, value),
  ]);
  return [rows.length ? figures(rows) : element("div", {}, "Not measured")];
}
