/** What src/formats/html.c puts in the page, unpacked into typed columns. */

import { addLots, type Fates, type StoredLots } from "./heap";
import {
  type Life,
  type Points,
  readLabels,
  readLife,
  readUsage,
  type StoredLife,
  type StoredUsage,
  type Usage,
} from "./memory";
import { Columns, embedded, unpack } from "./unpack";
import { printable } from "./wording";

export interface Finding {
  readonly kind: string;
  readonly text: string;
  readonly labels: Readonly<Record<string, string>>;
}

export interface Kill {
  readonly recording?: string;
  readonly seconds: number;
  readonly inferred: boolean;
  readonly victim_pid: number | null;
  readonly victim_command: string | null;
}

export interface Chain {
  readonly operator: string;
  readonly subtasks: number;
  readonly function: string | null;
  readonly cpu_share: number | null;
  readonly back_pressure_share: number | null;
  readonly no_input_share: number | null;
  readonly busiest_subtask: string | null;
  readonly busiest_subtask_share: number | null;
}

export interface Flink {
  readonly operators: readonly Chain[];
  readonly rest: readonly { readonly threads: string; readonly cpu_share: number | null }[];
}

export interface Summary {
  readonly labels: Readonly<Record<string, string>>;
  readonly start_unix_seconds: number | null;
  readonly duration_seconds: number | null;
  readonly engine: string | null;
  readonly rate: number | null;
  readonly samples: { readonly kept: number; readonly lost: Readonly<Record<string, number>> };
  readonly outcome: { readonly kind: string | null; readonly exit_code: number | null } | null;
  readonly processes: readonly { readonly runtime: string | null }[];
  readonly phases?: readonly {
    readonly name: string;
    readonly recording?: string;
    readonly start_seconds: number;
    readonly end_seconds: number;
  }[];
  readonly memory: { readonly oom_kills: readonly Kill[] } | null;
  readonly findings: readonly Finding[];
  readonly flink?: Flink;
}

export interface View {
  readonly name: string;
  readonly meaning: string;
  /** `nanoseconds`, `bytes`, or the plural of what is counted. */
  readonly unit: string;
  readonly isEvent: boolean;
  readonly ofAllocations: boolean;
}

/** The part that is not compressed. */
export interface Description {
  readonly summary: Summary;
  readonly outcome: string | null;
  readonly torn: boolean;
  /** For each of the findings. */
  readonly aboutWaiting: readonly boolean[];
  /** What backs the first verdict on memory, in lines. The stack is root first. */
  readonly evidence: { readonly details: readonly string[]; readonly stack: readonly string[] };
  /** A few words on the peak of memory, or "". */
  readonly peak: string;
  readonly views: readonly View[];
  readonly opening: { readonly view: string; readonly group: string };
}

type Pairs = readonly (readonly [string, string])[];

interface Details {
  readonly functions: readonly [
    string,
    string,
    line: number,
    category: number,
    boolean,
    source: number,
  ][];
  readonly sources: readonly (readonly [number, string][])[];
  readonly frameCount: number;
  readonly nodeCount: number;
  readonly origins: readonly { labels: Pairs; views: number[]; period: number; waiting: boolean }[];
  readonly curves: readonly { name: string; labels: Pairs; points: number[] }[];
  readonly lots: readonly StoredLots[];
  readonly usage: readonly StoredUsage[];
  readonly lives: readonly StoredLife[];
  readonly stepSeconds: number;
  readonly coarsened: boolean;
}

/** As `enum frame_category` has them, and then our own. */
export const NATIVE = 2;
export const KERNEL = 3;
export const MARKER = 5;
export const WAITING = 6;

/** The first node, frame and function. */
export const ROOT = 0;

export interface Func {
  readonly name: string;
  readonly file: string;
  readonly line: number;
  readonly category: number;
  readonly library: boolean;
  /** An index into the sources. */
  readonly source: number;
}

export type Labels = ReadonlyMap<string, string>;

/**
 * What samples have in common, apart from their stack and time. Its cells are `first` up to `end`.
 */
export interface Origin {
  readonly labels: Labels;
  readonly views: readonly number[];
  readonly waiting: boolean;
  /** The frame that says why it waited, or that its bytes are untouched; or 0. */
  readonly wait: number;
  /** What each of its samples weighs, or NaN if they differ. */
  readonly period: number;
  /** Its amounts are scaled up from samples of allocations. */
  readonly estimated?: boolean;
  /** Of allocations: the index of their recording, and the tick at which their process ended. */
  readonly heap?: { readonly part: number; readonly ended: number };
  readonly first: number;
  readonly end: number;
}

/** The samples of one origin with one stack in one step. An origin's are in order of time. */
export interface Cells {
  readonly step: Uint32Array;
  readonly node: Uint32Array;
  readonly count: Float64Array;
  readonly weight: Float64Array;
}

export interface Curve {
  readonly name: string;
  readonly labels: Labels;
  readonly points: Points;
}

export interface Profile extends Description {
  readonly functions: readonly Func[];
  readonly sources: Details["sources"];
  /** A frame is a line of a function. */
  readonly frames: { readonly func: Uint32Array; readonly line: Uint32Array };
  /** Stands in for a stack that is hidden whole. */
  readonly libraryFrame: number;
  /** A node is a stack: its parent, which comes before it, and one more frame. */
  readonly nodes: { readonly parent: Uint32Array; readonly frame: Uint32Array };
  readonly origins: readonly Origin[];
  readonly cells: Cells;
  readonly fates: Fates;
  readonly stepSeconds: number;
  readonly coarsened: boolean;
  readonly curves: readonly Curve[];
  /** One for each recording. */
  readonly usages: readonly Usage[];
  readonly lives: readonly Life[];
}

export function marker(name: string, category = MARKER): Func {
  return { name, file: "", line: 0, category, library: false, source: 0 };
}

/** See pack_frames in src/formats/html_code.c. */
function readNodeFrames(columns: Columns, parent: Uint32Array, frameCount: number): Uint32Array {
  const frame = new Uint32Array(parent.length);
  frame.set(columns.numbers(parent.length - 1), 1);
  let newCalls = 0;
  for (let node = 1; node < frame.length; node++) if (!frame[node]) newCalls++;
  const starts = new Uint32Array(frameCount + 1);
  columns.numbers(frameCount).forEach((size, at) => (starts[at + 1] = starts[at] + size));
  const [low, high] = [columns.numbers(newCalls), columns.numbers(newCalls)];

  const callees = new Uint32Array(starts[frameCount]);
  const ends = starts.slice();
  for (let node = 1, call = 0, highest = 0; node < frame.length; node++) {
    const caller = frame[parent[node]];
    if (frame[node]) {
      frame[node] = callees[starts[caller] + frame[node] - 1];
      continue;
    }
    frame[node] = low[call] | (high[call++] << 7) || ++highest;
    if (ends[caller] < starts[caller + 1]) callees[ends[caller]++] = frame[node];
  }
  return frame;
}

function readCode(details: Details, columns: Columns, markers: readonly Func[]) {
  const functions: Func[] = details.functions.map(
    ([name, file, line, category, library, source]) => ({
      name: printable(name),
      file: printable(file),
      line,
      category,
      library,
      source,
    }),
  );
  const { frameCount, nodeCount } = details;
  const func = columns.numbers(frameCount, markers.length);
  const line = columns.numbers(frameCount, markers.length);
  markers.forEach((it, index) => (func[frameCount + index] = functions.push(it) - 1));
  const parent = columns.numbers(nodeCount);
  for (let node = 0; node < nodeCount; node++) parent[node] = node - parent[node];
  return {
    functions,
    frames: { func, line },
    nodes: { parent, frame: readNodeFrames(columns, parent, frameCount) },
  };
}

function readSamples(details: Details, columns: Columns, waitFrames: ReadonlyMap<string, number>) {
  const sizes = columns.numbers(details.origins.length);
  const size = sizes.reduce((sum, it) => sum + it, 0);
  const cells = {
    step: columns.sums(size),
    node: columns.sums(size),
    count: columns.amounts(size, false),
    weight: columns.amounts(size, true),
  };
  let end = 0;
  const origins = details.origins.map(
    ({ labels: pairs, views, period, waiting }, index): Origin => {
      const first = end;
      let isEven = true;
      for (; end < first + sizes[index]; end++) {
        isEven &&= !cells.weight[end];
        cells.weight[end] += cells.count[end] * period;
      }
      const labels = readLabels(pairs);
      const wait = waiting ? (waitFrames.get(labels.get("wait") ?? "") ?? 0) : 0;
      return { labels, views, waiting, wait, period: isEven ? period : NaN, first, end };
    },
  );
  return { cells, origins };
}

export function loadDescription(): Description {
  return JSON.parse(embedded("description"), (_, value: unknown) =>
    typeof value === "string" ? printable(value) : value,
  ) as Description;
}

export async function loadProfile(description: Description): Promise<Profile> {
  const [text, bytes] = await Promise.all([unpack("details"), unpack("columns")]);
  const details = JSON.parse(new TextDecoder().decode(text)) as Details;
  const columns = new Columns(bytes);

  const markers = [marker("<library code>"), marker("<untouched>", WAITING)];
  const waitFrames = new Map<string, number>();
  for (const { labels } of details.origins) {
    const reason = printable(labels.find(([key]) => key === "wait")?.[1] ?? "");
    if (!reason || waitFrames.has(reason)) continue;
    waitFrames.set(reason, details.frameCount + markers.length);
    markers.push(marker(`waiting: ${reason}`, WAITING));
  }
  const code = readCode(details, columns, markers);
  const samples = readSamples(details, columns, waitFrames);
  return {
    ...description,
    ...code,
    ...addLots(samples, details.lots, columns, description.views, details.frameCount + 1),
    libraryFrame: details.frameCount,
    sources: details.sources,
    stepSeconds: details.stepSeconds,
    coarsened: details.coarsened,
    usages: details.usage.map(readUsage),
    lives: details.lives.map(readLife),
    curves: details.curves.map(({ name, labels, points }) => ({
      name: printable(name),
      labels: readLabels(labels),
      points,
    })),
  };
}
