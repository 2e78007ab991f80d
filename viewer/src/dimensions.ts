/** The ways to tell samples apart, for tracks, filters and groups: by label, process or thread. */

import type { Labels, Profile } from "./data";

export const EACH_PROCESS = "@process";
export const EACH_THREAD = "@thread";
/** No dimension, but a choice of tracks beside them. */
export const PROCESS_MEMORY = "@memory";

export interface Dimension {
  readonly key: string;
  readonly title: string;
  /** In their natural order. "" is for the samples that have none. */
  readonly values: readonly string[];
  /** By origin: an index into `values`. */
  readonly ofOrigin: Uint32Array;
}

/** A process keeps its identity whatever these say. Its command changes when it calls exec. */
const WITHIN_PROCESS = new Set([
  "process",
  "tid",
  "thread_id",
  "thread",
  "asyncio_task",
  "wait",
  "event",
  "allocator",
]);

/** The first of these that differs between processes goes into their names. */
const TELLING = ["rank", "subtask", "pod", "container", "host"];

export const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

function dimension(key: string, title: string, byOrigin: readonly string[]): Dimension {
  /* A process's main thread goes before its others. */
  const rank = (value: string) => value.replace(/MainThread$/, "");
  const values = [...new Set(byOrigin)].sort((one, other) => naturalOrder(rank(one), rank(other)));
  const indexes = new Map(values.map((value, index) => [value, index]));
  return {
    key,
    title,
    values,
    ofOrigin: Uint32Array.from(byOrigin, (value) => indexes.get(value) ?? 0),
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

export function findDimensions({ origins }: Profile): Map<string, Dimension> {
  const all = origins.map(({ labels }) => labels);
  const keys = [...new Set(all.flatMap((labels) => [...labels.keys()]))].sort(naturalOrder);
  const byLabel = keys.map((key) =>
    dimension(
      key,
      key,
      all.map((labels) => labels.get(key) ?? ""),
    ),
  );

  const telling = TELLING.find((key) =>
    byLabel.some((it) => it.key === key && it.values.length > 1),
  );
  const processes = all.map((labels) =>
    JSON.stringify([...labels].filter(([key]) => !WITHIN_PROCESS.has(key))),
  );
  const threads = all.map((labels, index) =>
    joined(
      processes[index],
      labels.get("tid") ?? labels.get("thread_id") ?? labels.get("thread"),
      labels.get("asyncio_task"),
    ),
  );
  const hasSeveral = processes.some((it) => it !== processes[0]);
  const processNames = all.map((labels) =>
    joined(
      labelled(labels, telling),
      labelled(labels, "pid"),
      labels.get("process")?.replace(/^\S*\//, ""),
    ),
  );
  const threadNames = all.map((labels) =>
    joined(
      hasSeveral && (labelled(labels, telling) ?? labelled(labels, "pid")),
      threadName(labels),
    ),
  );
  return new Map(
    [
      dimension(EACH_PROCESS, "each process", nameEach(processes, processNames)),
      dimension(EACH_THREAD, "each thread", nameEach(threads, threadNames)),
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
