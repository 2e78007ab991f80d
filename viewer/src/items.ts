/**
 * What a box or a row stands for: a function, one of its lines, or a group. A key is its number.
 */

import { type Func, marker, type Profile, ROOT, WAITING } from "./data";
import { conditionText, type Dimension } from "./dimensions";
import { matcherFor } from "./search";
import { type Stacks, walk } from "./stacks";
import { place } from "./wording";

export interface Costs {
  readonly self: Float64Array;
  /** A sample counts once, however often the item is on its stack. */
  readonly total: Float64Array;
}

export class Items {
  readonly count: number;
  /** By frame, those of the groups included. */
  readonly keys: Uint32Array;
  readonly categories: Uint8Array;
  private readonly firstGroup: number;

  constructor(
    private readonly profile: Profile,
    readonly lines: boolean,
    private readonly groups?: Dimension,
  ) {
    this.firstGroup = profile.frames.func.length;
    this.count = this.firstGroup + (groups?.values.length ?? 0);
    this.keys = new Uint32Array(this.count).map((_, frame) => frame);
    if (!lines) this.keys.set(profile.frames.func);
    this.categories = new Uint8Array(this.count);
    for (const key of this.keys) this.categories[key] = this.func(key).category;
  }

  isGroup(key: number): boolean {
    return key >= this.firstGroup;
  }

  /** The function's number, or 0 for what is not one. */
  funcIndex(key: number): number {
    if (this.isGroup(key) || this.categories[key] === WAITING) return ROOT;
    return this.lines ? this.profile.frames.func[key] : key;
  }

  func(key: number): Func {
    const { groups, profile } = this;
    if (groups && this.isGroup(key))
      return marker(conditionText(groups.key, groups.values[key - this.firstGroup]));
    return profile.functions[this.lines ? profile.frames.func[key] : key];
  }

  place(key: number): string {
    const { file, line } = this.func(key);
    return place(file, this.lines && !this.isGroup(key) ? this.profile.frames.line[key] : line);
  }

  /** By key: whether the query matches its name, or its `name (file:line)`. */
  match(query: string): Uint8Array {
    const matcher = matcherFor(query);
    const matches = new Uint8Array(this.count);
    const isDone = new Uint8Array(this.count);
    for (const key of this.keys) {
      if (key === ROOT || isDone[key]) continue;
      const { name, file } = this.func(key);
      matches[key] = Number(
        matcher(name) || (file !== "" && matcher(`${name} (${this.place(key)})`)),
      );
      isDone[key] = 1;
    }
    return matches;
  }

  /** The time of a wait is the own time of the function that waited. */
  costs(stacks: Stacks): Costs {
    const { keys, categories } = this;
    const { frame, parent } = stacks;
    const self = new Float64Array(this.count);
    const total = new Float64Array(this.count);
    const open = new Uint32Array(this.count);
    const enter = (node: number) => {
      const key = keys[frame[node]];
      self[categories[key] === WAITING ? keys[frame[parent[node]]] : key] += stacks.self[node];
      if (!open[key]++) total[key] += stacks.total[node];
      return true;
    };
    walk(stacks, enter, (node) => open[keys[frame[node]]]--);
    return { self, total };
  }
}
