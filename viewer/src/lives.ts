/** A track for each process: when it lived, what it ran, and its share of the memory. */

import type { Kill, Labels } from "./data";
import { EACH_PROCESS, EACH_THREAD } from "./dimensions";
import { element } from "./dom";
import { commandAt, highestWithin, type Life, lifeName, resident, type Usage } from "./memory";
import type { Model } from "./model";
import type { Condition, Span } from "./state";
import { entry, figures } from "./tooltip";
import type { Axis } from "./tracks";
import { columnsOf, Plot } from "./usage_chart";
import { amount, count, duration, moment } from "./wording";

/** More brief runs of one program than this share a track. */
const FEW_RUNS = 8;
const BRIEF = 0.05;
const LISTED_RUNS = 5;
const LIFE_LINE = 2;
const REACH = 3;

export interface LifeTrack {
  readonly name: string;
  readonly lives: readonly Life[];
  /** The most that one of them had, in the chosen time. */
  readonly peak: number;
}

const bytes = (value: number) => amount(value, "bytes");

export function processKey(labels: Labels): string {
  return `${labels.get("pid") ?? ""} ${labels.get("recording") ?? ""}`;
}

/**
 * A filter on a label that it has decides at once, since a brief process has no samples. Any other
 * filter keeps it if it keeps some of its samples.
 */
function filterBy(model: Model, where: readonly Condition[], keyOf: (labels: Labels) => string) {
  const tests = [...new Set(where.map(([key]) => key))].map((key) => {
    const values = new Set(where.filter(([name]) => name === key).map(([, value]) => value));
    const dimension = model.dimensions.get(key);
    const sampled = new Set(
      model.profile.origins
        .filter((_, index) => dimension && values.has(dimension.values[dimension.ofOrigin[index]]))
        .map(({ labels }) => keyOf(labels)),
    );
    return (labels: Labels) => values.has(labels.get(key) ?? "\0") || sampled.has(keyOf(labels));
  });
  return ({ labels }: { labels: Labels }) => tests.every((test) => test(labels));
}

export function chosenLives(model: Model, where: readonly Condition[]): Life[] {
  return model.profile.lives.filter(filterBy(model, where, processKey));
}

export function chosenParts(model: Model): Usage[] {
  const { usages } = model.profile;
  const recordingOf = (labels: Labels) => labels.get("recording") ?? "";
  return usages.length > 1
    ? usages.filter(filterBy(model, model.state.where, recordingOf))
    : [...usages];
}

export function killOf(model: Model, life: Life): Kill | undefined {
  const { recording } = model.profile.usages[life.part];
  /* A kill is noticed a moment after the death. */
  return model.kills.find(
    (kill) =>
      String(kill.victim_pid) === life.labels.get("pid") &&
      (kill.recording ?? "") === recording &&
      life.start <= kill.seconds &&
      kill.seconds < life.end + 1,
  );
}

function peakOf(life: Life, span: Span): number {
  const points = resident(life);
  return points.length ? Math.max(highestWithin(life, points, ...span), 0) : life.peakRss;
}

export function findLifeTracks(model: Model, largestFirst: boolean): LifeTrack[] {
  const { usages } = model.profile;
  const span = model.state.range ?? [0, Infinity];
  const where = model.state.where.filter(([key]) => key !== EACH_PROCESS && key !== EACH_THREAD);
  const groups = new Map<string | Life, Life[]>();
  const programOf = (life: Life) => commandAt(life, Infinity).split(" ")[0];
  for (const life of chosenLives(model, where)) {
    if (life.start >= span[1] || life.end < span[0]) continue;
    const isBrief = life.ended && life.end - life.start < BRIEF * usages[life.part].end;
    const key = isBrief && !killOf(model, life) ? `${life.part} ${programOf(life)}` : life;
    if (!groups.get(key)?.push(life)) groups.set(key, [life]);
  }
  const tracks = [...groups.values()]
    .flatMap((lives) => (lives.length > FEW_RUNS ? [lives] : lives.map((life) => [life])))
    .map((lives): LifeTrack => {
      const [first] = lives;
      const own =
        lives.length > 1 ? `${count(lives.length)} × ${programOf(first)}` : lifeName(first);
      const name = usages.length > 1 ? `${usages[first.part].name} · ${own}` : own;
      return { name, lives, peak: lives.reduce((all, it) => Math.max(all, peakOf(it, span)), 0) };
    });
  return tracks.sort(
    (one, other) =>
      (largestFirst ? other.peak - one.peak : 0) ||
      one.lives[0].part - other.lives[0].part ||
      one.lives[0].start - other.lives[0].start,
  );
}

export function highestLife({ profile }: Model): number {
  return profile.lives.reduce(
    (all, life) =>
      Math.max(all, peakOf(life, [0, Infinity]), highestWithin(life, life.heap, 0, Infinity)),
    0,
  );
}

/** `top` is the same for all tracks, so that they can be compared. */
export function drawLives(model: Model, axis: Axis, height: number, top: number, track: LifeTrack) {
  const palette = model.palette();
  const plot = new Plot(axis, height, top);
  const { context } = plot;
  const [life] = track.lives;
  const isAlone = track.lives.length === 1;
  const curve = (points: Life["rss"]) =>
    columnsOf(axis, (from, to) => highestWithin(life, points, from, to));
  if (isAlone) plot.area(curve(resident(life)), palette.value("resident"));
  for (const it of track.lives) {
    const left = Math.min(Math.floor(axis.xAt(it.start)), axis.width - 1);
    const width = Math.max(Math.ceil(axis.xAt(it.end)) - left, 1);
    const peak = isAlone && resident(it).length ? 0 : peakOf(it, [0, Infinity]);
    context.fillStyle = palette.value("resident");
    context.fillRect(left, plot.y(peak), width, height);
    context.fillStyle = palette.value("anon");
    context.fillRect(left, height - LIFE_LINE, width, LIFE_LINE);
    context.fillRect(left, height - 6, 1, 6);
  }
  if (!isAlone) return plot.canvas;
  if (life.heap.length) plot.line(curve(life.heap), palette.accent, 1);
  context.fillStyle = palette.text;
  for (const [seconds] of life.programs.slice(1))
    context.fill(new Path2D(`M${axis.xAt(seconds)} ${height - 8}l4 4l-4 4l-4 -4z`));
  const kill = killOf(model, life);
  if (kill) plot.kill(Math.min(kill.seconds, life.end), palette);
  return plot.canvas;
}

function describeLife(model: Model, life: Life, span: Span): Node[] {
  const at = (seconds: number) => moment(seconds, life.end - life.start < 10 ? 1e-3 : 0.1);
  const sizes = [
    ["Its share", highestWithin(life, life.share, ...span)],
    ["Resident", highestWithin(life, life.rss, ...span)],
    ["Heap", highestWithin(life, life.heap, ...span)],
    ["Peak resident", life.peakRss || -1],
  ] as const;
  const rows = sizes.filter(([, size]) => size >= 0).map(([name, size]) => [name, bytes(size)]);
  rows.push(["Started", at(life.start)]);
  const execs = life.programs.slice(1).slice(-LISTED_RUNS);
  for (const [seconds] of execs) rows.push([`exec ${commandAt(life, seconds)}`, at(seconds)]);
  if (killOf(model, life)) rows.push(["OOM kill", at(life.end)]);
  else if (life.ended) rows.push(["Ended", at(life.end)]);
  const parent = life.parent < 0 ? "" : lifeName(model.profile.lives[life.parent], life.start);
  return [
    element("div", { class: "name" }, lifeName(life, span[1])),
    element("div", { class: "place" }, parent && `child of ${parent}`),
    figures(rows),
  ];
}

export function describeLives(model: Model, axis: Axis, { lives }: LifeTrack, x: number): Node[] {
  const span = axis.secondsAt(x);
  const [from, to] = [axis.secondsAt(x - REACH)[0], axis.secondsAt(x + REACH)[1]];
  const near = lives.length > 1 ? lives.filter((it) => it.start < to && it.end >= from) : lives;
  if (near.length === 1) return describeLife(model, near[0], span);
  const peak = (life: Life) => peakOf(life, [0, Infinity]);
  const listed = [...near].sort((one, other) => peak(other) - peak(one)).slice(0, LISTED_RUNS);
  const figure = (life: Life) =>
    duration(life.end - life.start) + (peak(life) ? `, ${bytes(peak(life))}` : "");
  return [
    element("div", { class: "name" }, `${count(near.length)} processes about then`),
    ...listed.map((life) => entry([lifeName(life)], figure(life))),
  ];
}
