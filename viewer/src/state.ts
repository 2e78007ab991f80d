/** All that the reader has chosen. It lives in the URL's fragment too, so a link shows the same. */

export type Span = readonly [from: number, to: number];
export type Condition = readonly [key: string, value: string];

/** What of a flame graph is in sight: the box at the end of `path`, or else a span of its width. */
export interface Zoom {
  readonly path: readonly number[];
  readonly span: Span | null;
}

export const NO_ZOOM: Zoom = { path: [], span: null };

export interface State {
  readonly view: string;
  readonly tab: string;
  readonly search: string;
  readonly inverted: boolean;
  readonly lines: boolean;
  readonly hideLibraries: boolean;
  readonly group: string;
  readonly where: readonly Condition[];
  /** These two are in seconds: the samples that count, and what the timeline shows. */
  readonly range: Span | null;
  readonly window: Span | null;
  /** A dimension's key, PROCESS_MEMORY, or "" to suit the view. */
  readonly tracks: string;
  readonly busiestFirst: boolean;
  /** The tracks of processes' memory come largest first, unless this is set. */
  readonly earliestFirst: boolean;
  readonly hideTracks: boolean;
  /** The chart's size: `tall`, `short`, or "" to suit the view. */
  readonly memory: string;
  /** A column, with a minus before it for descending order. */
  readonly sort: string;
  /** The selected function, or 0. */
  readonly func: number;
  readonly zoom: Zoom;
  readonly theme: string;
}

const WORDS = ["view", "tab", "search", "group", "tracks", "memory", "sort", "theme"] as const;
const SWITCHES = [
  "inverted",
  "lines",
  "hideLibraries",
  "busiestFirst",
  "earliestFirst",
  "hideTracks",
] as const;
const SPANS = ["range", "window"] as const;
const LONGEST_REPEAT = 1 << 20;

function spanText(span: Span): string {
  return span.map((it) => Number(it.toPrecision(12))).join("_");
}

function parseSpan(text: string | null): Span | null {
  const [from, to] = (text ?? "").split("_").map(Number);
  return from >= 0 && to > from && Number.isFinite(to) ? [from, to] : null;
}

/** `3.7*20` is key 3 and then key 7 twenty times, as recursion gives. */
function pathText(path: readonly number[]): string {
  const runs: string[] = [];
  for (let start = 0, end = 0; start < path.length; start = end) {
    while (path[end] === path[start]) end++;
    runs.push(end - start > 1 ? `${path[start]}*${end - start}` : String(path[start]));
  }
  return runs.join(".");
}

function parsePath(text: string): number[] {
  const path: number[] = [];
  for (const run of text.split(".").filter(Boolean)) {
    const [key, times = 1] = run.split("*").map(Number);
    for (let done = 0; done < times && path.length < LONGEST_REPEAT; done++) path.push(key);
  }
  return path;
}

function encode(state: State, opening: State): string {
  const fields = new URLSearchParams();
  for (const name of WORDS) if (state[name] !== opening[name]) fields.set(name, state[name]);
  for (const name of SWITCHES) if (state[name]) fields.set(name, "1");
  for (const name of SPANS) if (state[name]) fields.set(name, spanText(state[name]));
  for (const [key, value] of state.where) fields.append(`where.${key}`, value);
  if (state.func) fields.set("func", String(state.func));
  if (state.zoom.path.length) fields.set("zoom", pathText(state.zoom.path));
  if (state.zoom.span) fields.set("span", spanText(state.zoom.span));
  return fields.toString();
}

function decode(fragment: string, opening: State): State {
  const fields = new URLSearchParams(fragment.slice(1));
  const state: { -readonly [Name in keyof State]: State[Name] } = { ...opening };
  for (const name of WORDS) state[name] = fields.get(name) ?? opening[name];
  for (const name of SWITCHES) state[name] = fields.get(name) === "1";
  for (const name of SPANS) state[name] = parseSpan(fields.get(name));
  state.where = [...fields]
    .filter(([name]) => name.startsWith("where."))
    .map(([name, value]) => [name.slice(6), value]);
  state.func = Number(fields.get("func")) >>> 0;
  state.zoom = { path: parsePath(fields.get("zoom") ?? ""), span: parseSpan(fields.get("span")) };
  return state;
}

export class Store {
  state: State;
  private readonly opening: State;
  private readonly listeners: (() => void)[] = [];
  private lastGesture = "";
  private pendingSave = 0;

  constructor(opening: Pick<State, "view" | "group">) {
    const rest = { tab: "flame", search: "", tracks: "", memory: "", sort: "-self", theme: "auto" };
    this.opening = decode("", { ...opening, ...rest } as State);
    this.state = decode(location.hash, this.opening);
    addEventListener("hashchange", () => {
      clearTimeout(this.pendingSave);
      this.lastGesture = "";
      this.show(decode(location.hash, this.opening));
    });
  }

  listen(listener: () => void): void {
    this.listeners.push(listener);
  }

  /** Changes in a row with the same `gesture`, such as typing, are one step for the Back button. */
  update(change: Partial<State>, gesture = ""): void {
    const reshapes = (["inverted", "lines", "group", "hideLibraries"] as const).some(
      (name) => name in change,
    );
    const goesOn = gesture !== "" && gesture === this.lastGesture;
    this.lastGesture = gesture;
    this.show({ ...this.state, ...(reshapes && { zoom: NO_ZOOM }), ...change });
    clearTimeout(this.pendingSave);
    /* Browsers ration calls on the history. */
    if (goesOn) this.pendingSave = setTimeout(() => this.save(false), 150);
    else this.save(true);
  }

  private show(state: State): void {
    this.state = state;
    for (const listener of this.listeners) listener();
  }

  private save(isStep: boolean): void {
    const fragment = encode(this.state, this.opening);
    if (fragment === location.hash.slice(1)) return;
    try {
      /* The Back button of a page that frames us is not ours. */
      const method = isStep && parent === window ? "pushState" : "replaceState";
      history[method](null, "", `${location.href.split("#")[0]}#${fragment}`);
    } catch {
      /* A sandboxed frame may have no history. The page works without it. */
    }
  }
}

export function has(where: readonly Condition[], [key, value]: Condition): boolean {
  return where.some((it) => it[0] === key && it[1] === value);
}

export function toggled(where: readonly Condition[], condition: Condition): Condition[] {
  if (!has(where, condition)) return [...where, condition];
  return where.filter((it) => !has([condition], it));
}
