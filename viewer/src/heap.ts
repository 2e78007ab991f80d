/**
 * Allocations, from src/formats/html_lots.c, and which of them each view counts. A tick is twice
 * a step of time, plus one after the recording's peak.
 */

import type { Cells, Origin, Profile, View } from "./data";
import { readLabels } from "./memory";
import type { Span } from "./state";
import type { Columns } from "./unpack";

const NEVER = 2 ** 32 - 1;

const VIEWS_OF_KIND = {
  ordinary: ["peak", "leaks", "allocated"],
  earlier: ["peak"],
  temporary: ["temporary"],
};

export interface StoredLots {
  readonly labels: readonly (readonly [string, string])[];
  readonly kind: keyof typeof VIEWS_OF_KIND;
  readonly part: number;
  readonly estimated: boolean;
  /** The tick at which its process ended, or NEVER. */
  readonly ended: number;
  readonly size: number;
}

/** By cell, the ticks of those that hold allocations. */
export interface Fates {
  readonly made: Uint32Array;
  readonly freed: Uint32Array;
}

/** What each cell counts for in a view. For `peak`, the step of each recording's peak too. */
export interface Amounts {
  readonly weight: Float64Array;
  readonly count: Float64Array;
  readonly peaks?: readonly number[];
}

function withRoom(cells: Cells, size: number): Cells {
  const made = {
    step: new Uint32Array(size),
    node: new Uint32Array(size),
    count: new Float64Array(size),
    weight: new Float64Array(size),
  };
  for (const name of ["step", "node", "count", "weight"] as const) made[name].set(cells[name]);
  return made;
}

/**
 * Adds them to the samples' origins and cells. Bytes that were never touched get an origin of their
 * own, whose stacks end in `untouchedFrame`.
 */
export function addLots(
  samples: { cells: Cells; origins: readonly Origin[] },
  stored: readonly StoredLots[],
  columns: Columns,
  allViews: readonly View[],
  untouchedFrame: number,
): { cells: Cells; origins: readonly Origin[]; fates: Fates } {
  const size = stored.reduce((sum, it) => sum + it.size, 0);
  const [made, lasted, node] = [columns.sums(size), columns.numbers(size), columns.sums(size)];
  const [count, bytes, untouched] = [0, 1, 2].map(() => columns.amounts(size, false));
  let end = samples.cells.step.length;
  const room = size && end + size + untouched.filter(Boolean).length;
  const cells = size ? withRoom(samples.cells, room) : samples.cells;
  const fates = { made: new Uint32Array(room), freed: new Uint32Array(room) };
  const origins = [...samples.origins];

  let firstLot = 0;
  for (const { labels: pairs, kind, part, estimated, ended, size: lots } of stored) {
    const views = allViews.flatMap((view, index) =>
      view.ofAllocations && VIEWS_OF_KIND[kind].includes(view.name) ? index : [],
    );
    const shared = { labels: readLabels(pairs), views, period: NaN, estimated };
    for (const waiting of [false, true]) {
      const first = end;
      for (let lot = firstLot; lot < firstLot + lots; lot++) {
        if (waiting && !untouched[lot]) continue;
        const reserved = Math.min(untouched[lot], bytes[lot]);
        cells.step[end] = made[lot] >>> 1;
        cells.node[end] = node[lot];
        cells.weight[end] = waiting ? reserved : bytes[lot] - reserved;
        cells.count[end] = waiting ? 0 : count[lot];
        fates.made[end] = made[lot];
        fates.freed[end++] = lasted[lot] ? made[lot] + lasted[lot] - 1 : NEVER;
      }
      const wait = waiting ? untouchedFrame : 0;
      if (first < end)
        origins.push({ ...shared, waiting, wait, first, end, heap: { part, ended } });
    }
    firstLot += lots;
  }
  return { cells, origins, fates };
}

/** The first tick, of those in the steps, at whose end those origins have the most alive. */
function findPeak({ cells, fates }: Profile, origins: readonly Origin[], steps: Span | null) {
  const [from, to] = steps ? [2 * steps[0], 2 * steps[1]] : [0, NEVER];
  const changes = new Map([[from, 0]]);
  const add = (tick: number, change: number) => {
    const at = Math.max(tick, from);
    if (at < to) changes.set(at, (changes.get(at) ?? 0) + change);
  };
  for (const { first, end, heap } of origins) {
    for (let cell = first; cell < end; cell++) {
      const gone = Math.min(fates.freed[cell], heap?.ended ?? NEVER);
      if (gone <= fates.made[cell]) continue;
      add(fates.made[cell], cells.weight[cell]);
      add(gone, -cells.weight[cell]);
    }
  }
  let [level, highest, peak] = [0, 0, from];
  for (const tick of Uint32Array.from(changes.keys()).sort()) {
    level += changes.get(tick) ?? 0;
    if (level > highest) [highest, peak] = [level, tick];
  }
  return peak;
}

function keeping(profile: Profile, counts: (cell: number, origin: Origin) => boolean): Amounts {
  const { cells } = profile;
  const [weight, count] = [0, 1].map(() => new Float64Array(cells.step.length));
  for (const origin of profile.origins) {
    for (let cell = origin.first; origin.heap && cell < origin.end; cell++)
      if (counts(cell, origin))
        [weight[cell], count[cell]] = [cells.weight[cell], cells.count[cell]];
  }
  return { weight, count };
}

function byPart(profile: Profile, origins: readonly Origin[]): Origin[][] {
  const parts = profile.usages.map((): Origin[] => []);
  for (const origin of origins) if (origin.heap) parts[origin.heap.part].push(origin);
  return parts;
}

/** `peak` counts what was alive when the chosen origins had the most, within the steps. */
export function weighPeak(profile: Profile, chosen: readonly number[], steps: Span | null) {
  const { made, freed } = profile.fates;
  const all = byPart(profile, profile.origins);
  const own = byPart(
    profile,
    chosen.map((index) => profile.origins[index]),
  );
  const ticks = all.map((it, part) => findPeak(profile, own[part].length ? own[part] : it, steps));
  const amounts = keeping(profile, (cell, { heap }) => {
    const tick = ticks[heap?.part ?? 0];
    return made[cell] <= tick && tick < Math.min(freed[cell], heap?.ended ?? NEVER);
  });
  return { ...amounts, peaks: ticks.filter((_, part) => own[part].length).map((it) => it >>> 1) };
}

/** `leaks` counts what had not been freed when the steps end. A process's end frees nothing. */
export function weighLeaks(profile: Profile, steps: Span | null): Amounts {
  const end = steps ? 2 * steps[1] : NEVER;
  const { made, freed } = profile.fates;
  return keeping(profile, (cell) => made[cell] < end && freed[cell] >= end);
}
