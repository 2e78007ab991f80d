/**
 * All that follows from the profile and the state. Each part is worked out when it is first wanted.
 */

import { Graph, Matches } from "./boxes";
import { type Profile, ROOT, type View } from "./data";
import { type Dimension, EACH_PROCESS, EACH_THREAD, findDimensions } from "./dimensions";
import { Items } from "./items";
import { Palette } from "./palette";
import { buildStacks, cellsWithin, findLibraryNodes } from "./stacks";
import { type Condition, type Span, type State, Store } from "./state";
import { amount, samples } from "./wording";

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
  readonly systemTheme = matchMedia("(prefers-color-scheme: dark)");

  constructor(readonly profile: Profile) {
    this.dimensions = findDimensions(profile);
    const size = (key: string) => this.dimensions.get(key)?.values.length ?? 0;
    const tracks =
      size(EACH_THREAD) <= FEW_THREADS || size(EACH_PROCESS) === 1 ? EACH_THREAD : EACH_PROCESS;
    this.store = new Store({ ...profile.opening, tracks });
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
    return [...this.dimensions.values()].filter(({ values }) => values.length > 1);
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
    const { weight } = this.profile.cells;
    for (const origin of origins) {
      const [first, end] = cellsWithin(this.profile, this.profile.origins[origin], this.steps());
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
    return amount(weight, this.view.unit);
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

  readonly stacks = derived(
    () => [
      this.origins(),
      this.steps(),
      this.dimensions.get(this.state.group),
      this.state.hideLibraries,
    ],
    (origins, steps, groups, hides) =>
      buildStacks(this.profile, origins, steps, groups, hides ? this.libraryNodes() : null),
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
