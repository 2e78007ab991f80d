/**
 * All that follows from the profile and the state. Each part is worked out when it is first wanted.
 */

import { Graph, Matches } from "./boxes";
import { type Kill, type Profile, ROOT, type View } from "./data";
import {
  type Dimension,
  EACH_PROCESS,
  EACH_THREAD,
  findDimensions,
  OPERATOR,
  PROCESS_MEMORY,
} from "./dimensions";
import { type Amounts, weighLeaks, weighPeak } from "./heap";
import { Items } from "./items";
import { Palette } from "./palette";
import { buildStacks, cellsWithin, findLibraryNodes, type Stacks } from "./stacks";
import { type Condition, type Span, type State, Store } from "./state";
import { verdictOf } from "./verdict";
import { amount, count, samples } from "./wording";

/** Threads get tracks of their own if they are this few, or all in one process. */
const FEW_THREADS = 8;

/** Keeps `make`, which may ignore the last inputs, from deciding how many there are. */
type Same<Inputs> = [Inputs][Inputs extends unknown ? 0 : never];

/** Calls `make` again only when one of the inputs has changed. */
export function derived<Inputs extends [unknown, ...unknown[]], Result>(
  inputs: () => Inputs,
  make: (...inputs: Same<Inputs>) => Result,
): () => Result {
  let last: { inputs: Inputs; result: Result } | undefined;
  return () => {
    const now = inputs();
    if (!last || last.inputs.some((input, index) => input !== now[index]))
      last = { inputs: now, result: make(...(now as Same<Inputs>)) };
    return last.result;
  };
}

export class Model {
  readonly dimensions: ReadonlyMap<string, Dimension>;
  readonly store: Store;
  readonly kills: readonly Kill[];
  readonly hasMemory: boolean;
  readonly systemTheme = matchMedia("(prefers-color-scheme: dark)");

  constructor(readonly profile: Profile) {
    this.dimensions = findDimensions(profile);
    this.store = new Store(profile.opening);
    this.kills = profile.summary.memory?.oom_kills ?? [];
    this.hasMemory =
      profile.usages.some(({ seconds }) => seconds.length) ||
      profile.lives.some(({ rss, share, heap }) => rss.length + share.length + heap.length);
  }

  /** Whether memory is what the reader has come for, or has turned to. */
  private get isAboutMemory(): boolean {
    const { origins, summary } = this.profile;
    return this.view.unit === "bytes" || !origins.length || verdictOf(summary) !== undefined;
  }

  memorySize(): "tall" | "short" {
    const { memory } = this.state;
    return memory === "tall" || (memory !== "short" && this.isAboutMemory) ? "tall" : "short";
  }

  /** A dimension's key, or PROCESS_MEMORY. */
  tracksBy(): string {
    const { tracks } = this.state;
    const hasLives = this.hasMemory && this.profile.lives.length > 0;
    if (hasLives && (tracks ? tracks === PROCESS_MEMORY : this.isAboutMemory))
      return PROCESS_MEMORY;
    if (tracks && tracks !== PROCESS_MEMORY) return tracks;
    if (this.profile.summary.flink && this.dimensions.get(OPERATOR)?.varies) return OPERATOR;
    const size = (key: string) => this.dimensions.get(key)?.values.length ?? 0;
    const byThread = size(EACH_THREAD) <= FEW_THREADS || size(EACH_PROCESS) === 1;
    return byThread ? EACH_THREAD : EACH_PROCESS;
  }

  get state(): State {
    return this.store.state;
  }

  get view(): View {
    const { views, opening } = this.profile;
    return (
      views.find(({ name }) => name === this.state.view) ??
      views.find(({ name }) => name === opening.view) ??
      views[0]
    );
  }

  get theme(): string {
    const { theme } = this.state;
    return theme === "light" || theme === "dark"
      ? theme
      : this.systemTheme.matches
        ? "dark"
        : "light";
  }

  /** The dimensions that tell any samples apart. */
  choices(): Dimension[] {
    return [...this.dimensions.values()].filter(({ varies }) => varies);
  }

  /** Those of the view that meet the filters: any of the values, for each key but `ignored`. */
  originsWhere(where: readonly Condition[], ignored = ""): number[] {
    const view = this.profile.views.indexOf(this.view);
    let origins = this.profile.origins.flatMap(({ views }, index) =>
      views.includes(view) ? index : [],
    );
    for (const key of new Set(where.map(([name]) => name))) {
      if (key === ignored) continue;
      const dimension = this.dimensions.get(key);
      const values = new Set(where.filter(([name]) => name === key).map(([, value]) => value));
      origins = origins.filter(
        (origin) => dimension && values.has(dimension.values[dimension.ofOrigin[origin]]),
      );
    }
    return origins;
  }

  /** By value: the cost of those origins in the chosen time. */
  totalsBy({ values, ofOrigin }: Dimension, origins: readonly number[]): Float64Array {
    const totals = new Float64Array(values.length);
    const { weight } = this.amounts();
    for (const origin of origins) {
      const [first, end] = cellsWithin(this.profile, this.profile.origins[origin], this.counted());
      for (let cell = first; cell < end; cell++) totals[ofOrigin[origin]] += weight[cell];
    }
    return totals;
  }

  inSteps(seconds: Span | null): Span | null {
    const { stepSeconds } = this.profile;
    const from = Math.round((seconds?.[0] ?? 0) / stepSeconds);
    return seconds && [from, Math.max(Math.round(seconds[1] / stepSeconds), from + 1)];
  }

  amount(weight: number): string {
    return (weight && this.isEstimated() ? "~" : "") + amount(weight, this.view.unit);
  }

  allocations(number: number): string {
    return (number && this.isEstimated() ? "~" : "") + count(number);
  }

  private isView(name: string): boolean {
    return this.view.name === name && this.view.ofAllocations;
  }

  /** The steps whose cells count. What is alive at a peak may have been made at any time before. */
  counted(): Span | null {
    return this.isView("peak") ? null : this.steps();
  }

  amounts(): Amounts {
    return this.isView("peak")
      ? this.atPeak()
      : this.isView("leaks")
        ? this.leaked()
        : this.profile.cells;
  }

  /** "" unless all samples weigh the same, and the amount does not say this already. */
  samples(weight: number): string {
    return this.period() > 0 && this.view.unit === "nanoseconds"
      ? samples(Math.round(weight / this.period()))
      : "";
  }

  readonly palette = derived(
    () => [this.theme],
    (theme) => {
      document.documentElement.dataset.theme = theme;
      return new Palette();
    },
  );

  readonly origins = derived(
    () => [this.state.where, this.view],
    (where) => this.originsWhere(where),
  );

  private readonly period = derived(
    () => [this.origins()],
    (origins) => {
      const periods = new Set(origins.map((origin) => this.profile.origins[origin].period));
      return periods.size === 1 ? [...periods][0] : NaN;
    },
  );

  readonly steps = derived(
    () => [this.state.range],
    (range) => this.inSteps(range),
  );

  private readonly libraryNodes = derived(() => [this.profile], findLibraryNodes);

  private readonly atPeak = derived(
    () => [this.origins(), this.steps()],
    (origins, steps) => weighPeak(this.profile, origins, steps),
  );

  private readonly leaked = derived(
    () => [this.steps()],
    (steps) => weighLeaks(this.profile, steps),
  );

  readonly isEstimated = derived(
    () => [this.origins()],
    (origins) => origins.some((origin) => this.profile.origins[origin].estimated),
  );

  private build(amounts: Amounts, origins: readonly number[]): Stacks {
    const groups = this.dimensions.get(this.state.group);
    const hidden = this.state.hideLibraries ? this.libraryNodes() : null;
    return buildStacks(this.profile, amounts, origins, this.counted(), groups, hidden);
  }

  readonly stacks = derived(
    () => [
      this.amounts(),
      this.origins(),
      this.counted(),
      this.dimensions.get(this.state.group),
      this.state.hideLibraries,
    ],
    (amounts, origins) => this.build(amounts, origins),
  );

  /** In a view of allocations: the same stacks by their number, and by their untouched bytes. */
  readonly companions = derived(
    () => [this.stacks()],
    () => {
      if (!this.view.ofAllocations) return null;
      const amounts = this.amounts();
      const untouched = this.origins().filter((origin) => this.profile.origins[origin].waiting);
      return {
        count: this.build({ ...amounts, weight: amounts.count }, this.origins()),
        untouched: this.build(amounts, untouched),
      };
    },
  );

  private itemsBy(lines: boolean): () => Items {
    return derived(
      () => [this.dimensions.get(this.state.group)],
      (groups) => new Items(this.profile, lines, groups),
    );
  }

  private readonly functionItems = this.itemsBy(false);
  private readonly lineItems = this.itemsBy(true);

  items(): Items {
    return this.state.lines ? this.lineItems() : this.functionItems();
  }

  readonly functionCosts = derived(
    () => [this.functionItems(), this.stacks()],
    (items, stacks) => items.costs(stacks),
  );

  readonly lineCosts = derived(
    () => [this.lineItems(), this.stacks()],
    (items, stacks) => items.costs(stacks),
  );

  readonly matchingKeys = derived(
    () => [this.items(), this.state.search],
    (items, query) => (query ? items.match(query) : null),
  );

  readonly matches = derived(
    () => [this.stacks(), this.items(), this.matchingKeys()],
    (stacks, items, keys) => keys && new Matches(stacks, items, keys),
  );

  readonly graph = derived(
    () => [this.stacks(), this.items(), this.state.inverted],
    (stacks, items, inverted) => new Graph(stacks, items, inverted),
  );

  private readonly hottest = derived(
    () => [this.functionCosts(), this.items(), this.matchingKeys()],
    ({ self, total }, items, matches) => {
      let hottest = ROOT;
      for (const key of items.keys) {
        const func = matches && !matches[key] ? ROOT : items.funcIndex(key);
        if (func && (self[func] - self[hottest] || total[func] - total[hottest]) > 0)
          hottest = func;
      }
      return hottest;
    },
  );

  /** The function that was chosen, or 0. */
  get chosen(): number {
    return this.state.func < this.profile.functions.length ? this.state.func : ROOT;
  }

  /**
   * The function whose calls and source are shown: by default, the hottest that a search leaves.
   */
  subject(): number {
    return this.chosen || this.hottest();
  }
}
