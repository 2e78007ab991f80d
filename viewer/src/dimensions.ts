/** The ways to tell samples apart, for tracks, filters and groups: by label, process or thread. */

import type { Labels, Profile } from "./data";

export const EACH_PROCESS = "@process";
export const EACH_THREAD = "@thread";
/** No dimension, but a choice of tracks beside them. */
export const PROCESS_MEMORY = "@memory";
export const OPERATOR = "operator";
export const SUBTASK = "subtask";

export interface Dimension {
  readonly key: string;
  readonly title: string;
  /** Whether it has several values. That is known without the work of listing them. */
  readonly varies: boolean;
  /** In their natural order. "" is for the samples that have none. */
  readonly values: readonly string[];
  /** By origin: an index into `values`. */
  readonly ofOrigin: Uint32Array;
}

/** A process keeps its identity whatever these say. Its command changes when it calls exec. */
const WITHIN_PROCESS = [
  "process",
  "tid",
  "thread_id",
  "thread",
  "asyncio_task",
  "wait",
  "event",
  "allocator",
];

/** The first of these that differs between processes goes into their names. */
const TELLING = ["rank", SUBTASK, "task_manager", "pod", "container", "host"];

export const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

function once<Result>(make: () => Result): () => Result {
  let made: Result | undefined;
  return () => (made ??= make());
}

function listValues(byOrigin: readonly string[]) {
  /* A process's main thread goes before its others. */
  const rank = (value: string) => value.replace(/MainThread$/, "");
  const values = [...new Set(byOrigin)].sort((one, other) => naturalOrder(rank(one), rank(other)));
  const indexes = new Map(values.map((value, index) => [value, index]));
  return { values, ofOrigin: Uint32Array.from(byOrigin, (value) => indexes.get(value) ?? 0) };
}

/** Naming and sorting thousands of threads is slow, and the first paint needs few dimensions. */
function dimension(key: string, title: string, varies: boolean, name: () => string[]): Dimension {
  const listed = once(() => listValues(name()));
  return {
    key,
    title,
    varies,
    get values() {
      return listed().values;
    },
    get ofOrigin() {
      return listed().ofOrigin;
    },
  };
}

/** Gives all that have one identity the last name among them, and no two identities the same. */
function nameEach(identities: readonly string[], names: readonly string[]): string[] {
  const chosen = new Map<string, string>();
  identities.forEach((identity, index) => chosen.set(identity, names[index]));
  const uses = new Map<string, number>();
  for (const [identity, name] of chosen) {
    const use = (uses.get(name) ?? 0) + 1;
    uses.set(name, use);
    if (use > 1) chosen.set(identity, `${name} #${use}`);
  }
  return identities.map((identity) => chosen.get(identity) ?? "");
}

function joined(...parts: (string | false | undefined)[]): string {
  return parts.filter(Boolean).join(" · ");
}

function labelled(labels: Labels, key: string | undefined): string | undefined {
  const value = key && labels.get(key);
  return (
    value && (key === "rank" || key === "subtask" || key === "pid" ? `${key} ${value}` : value)
  );
}

function threadName(labels: Labels): string | undefined {
  const task = labels.get("asyncio_task");
  const id = labels.get("tid") ?? labels.get("thread_id");
  return task ? `asyncio task ${task}` : (labels.get("thread") ?? (id && `thread ${id}`));
}

function threadWithin(labels: Labels): string {
  const id = labels.get("tid") ?? labels.get("thread_id") ?? labels.get("thread");
  return joined(id, labels.get("asyncio_task"));
}

export function findDimensions({ origins, summary }: Profile): Map<string, Dimension> {
  const all = origins.map(({ labels }) => labels);
  const varies = (of: (labels: Labels) => string) => all.some((it) => of(it) !== of(all[0]));
  const keys = new Set<string>();
  for (const labels of all) for (const key of labels.keys()) keys.add(key);
  const byLabel = [...keys].sort(naturalOrder).map((key) => {
    const of = (labels: Labels) => labels.get(key) ?? "";
    return dimension(key, key, varies(of), () => all.map(of));
  });

  /* Flink's subtasks are threads. */
  const within = new Set([...WITHIN_PROCESS, ...(summary.flink ? [OPERATOR, SUBTASK] : [])]);
  const differing = byLabel.filter((it) => it.varies && !within.has(it.key)).map(({ key }) => key);
  const telling = TELLING.find((key) => differing.includes(key));
  const hasSeveral = differing.length > 0;
  const processOf = (labels: Labels) => JSON.stringify(differing.map((key) => labels.get(key)));
  const processName = (labels: Labels) =>
    joined(
      labelled(labels, telling),
      labelled(labels, "pid"),
      labels.get("process")?.replace(/^\S*\//, ""),
    );
  const threadOf = (labels: Labels) => joined(processOf(labels), threadWithin(labels));
  const fullThreadName = (labels: Labels) =>
    joined(
      hasSeveral && (labelled(labels, telling) ?? labelled(labels, "pid")),
      threadName(labels),
    );
  return new Map(
    [
      dimension(EACH_PROCESS, "each process", hasSeveral, () =>
        nameEach(all.map(processOf), all.map(processName)),
      ),
      dimension(EACH_THREAD, "each thread", hasSeveral || varies(threadWithin), () =>
        nameEach(all.map(threadOf), all.map(fullThreadName)),
      ),
      ...byLabel,
    ].map((it) => [it.key, it]),
  );
}

export function valueText(value: string): string {
  return value || "(none)";
}

/** As a frame or a filter shows it. */
export function conditionText(key: string, value: string): string {
  return key === EACH_PROCESS || key === EACH_THREAD
    ? valueText(value)
    : `${key}=${valueText(value)}`;
}
