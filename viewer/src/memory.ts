/** The job's memory and its processes' lives, from src/formats/html_usage.c and html_lives.c. */

import type { Labels } from "./data";
import { firstWhere } from "./stacks";
import { printable } from "./wording";

/** From the bottom of the stack up. theme.css has `--KEY` for each. */
export const KINDS = [
  { key: "anon", name: "Anonymous" },
  { key: "shmem", name: "tmpfs and shared" },
  { key: "dirty", name: "Dirty, writeback" },
  { key: "slab", name: "Kernel" },
  { key: "cache", name: "Clean cache" },
] as const;

/** The last of the kinds, and the levels that follow them. */
export const CACHE = 4;
export const SWAP = 5;
export const LIMIT = 6;
export const PRESSURE = 7;
const HELD = 8;

type Pairs = readonly (readonly [string, string])[];

/** For each point in turn: seconds, the peak since the point before, and the value. */
export type Points = readonly number[];

export interface StoredUsage {
  readonly labels: Pairs;
  readonly recording: string;
  readonly key: string;
  readonly end: number;
  readonly milliseconds: readonly number[];
  readonly levels: readonly (readonly number[] | null)[];
}

/** One recording's. Each point holds until the next, and the last until `end`. */
export interface Usage {
  readonly labels: Labels;
  /** These two are "" unless it is one of a merge. The name is such as `rank 5`. */
  readonly recording: string;
  readonly name: string;
  readonly end: number;
  readonly seconds: Float64Array;
  /** Null for what was not measured. */
  readonly levels: readonly (Float64Array | null)[];
  /** By point: what the kernel cannot take back without swap. */
  readonly held: Float64Array;
}

export interface Life {
  readonly labels: Labels;
  /** Indexes into the usages and the lives. The parent may be -1. */
  readonly part: number;
  readonly parent: number;
  readonly start: number;
  readonly end: number;
  readonly ended: boolean;
  readonly peakRss: number;
  /** The first, and one for each exec. */
  readonly programs: readonly (readonly [seconds: number, command: string])[];
  readonly rss: Points;
  readonly share: Points;
  readonly heap: Points;
}

export type StoredLife = Omit<Life, "labels"> & { readonly labels: Pairs };

export function readLabels(pairs: Pairs): Labels {
  return new Map(pairs.map(([key, value]) => [printable(key), printable(value)]));
}

function runningSums(differences: readonly number[], scale: number): Float64Array {
  let sum = 0;
  return Float64Array.from(differences, (it) => (sum += it) * scale);
}

export function readUsage(stored: StoredUsage): Usage {
  const labels = readLabels(stored.labels);
  const recording = printable(stored.recording);
  const seconds = runningSums(stored.milliseconds, 1e-3);
  const levels = stored.levels.map(
    (column, kind) => column && runningSums(column, kind === PRESSURE ? 1 : 1024),
  );
  const held = levels[HELD] ?? new Float64Array(seconds.length);
  const told = labels.get(stored.key);
  const name = stored.key && told ? `${stored.key} ${told}` : recording;
  return { labels, recording, name, end: stored.end, seconds, levels, held };
}

export function readLife(stored: StoredLife): Life {
  return {
    ...stored,
    labels: readLabels(stored.labels),
    programs: stored.programs.map(([seconds, command]) => [seconds, printable(command)]),
  };
}

export function level({ levels }: Usage, kind: number, point: number): number {
  return levels[kind]?.[point] ?? 0;
}

export function most(values: Float64Array | null): number {
  return values?.reduce((one, other) => Math.max(one, other), 0) ?? 0;
}

/** Of the points that hold at some time from `from` to `to`, the highest; or -1. */
export function highestPoint(usage: Usage, from: number, to: number, values = usage.held) {
  const { seconds, end } = usage;
  if (from > end) return -1;
  let best = firstWhere(0, seconds.length, (point) => seconds[point] > from) - 1;
  for (let point = best + 1; point < seconds.length && seconds[point] < to; point++)
    if (best < 0 || values[point] > values[best]) best = point;
  return best;
}

/** A process's own part of the memory where that was measured, or else all that it has resident. */
export function resident({ share, rss }: Life): Points {
  return share.length ? share : rss;
}

/** The most that the curve reaches from `from` to `to`, within the life; or -1. */
export function highestWithin(life: Life, points: Points, from: number, to: number): number {
  if (from > life.end || to <= life.start) return -1;
  let point = firstWhere(0, points.length / 3, (at) => points[3 * at] > from);
  let highest = point ? points[3 * point - 1] : -1;
  for (; points[3 * point] < to; point++) highest = Math.max(highest, points[3 * point + 1]);
  return highest;
}

export function commandAt({ programs, labels }: Life, seconds: number): string {
  const after = firstWhere(0, programs.length, (index) => programs[index][0] > seconds);
  const command = programs.at(Math.max(after - 1, 0))?.[1] ?? labels.get("process") ?? "";
  return command.replace(/^\S*\//, "");
}

export function lifeName(life: Life, seconds = Infinity): string {
  const command = commandAt(life, seconds);
  return `pid ${life.labels.get("pid") ?? "?"}${command && ` · ${command}`}`;
}
