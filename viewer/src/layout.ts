/** The tree under one view's weights: where each node lies, in samples, and what adds up to what. */

import { type Func, NO_NODE, type Profile, ROOT, type Tree, type View } from "./data";

export interface FunctionCost {
  readonly func: Func;
  self: number;
  total: number;
}

export class Layout {
  /** By node. */
  readonly total: Float64Array;
  readonly start: Float64Array;
  /** By node: the depth of the deepest descendant that has samples. */
  readonly reach: Uint32Array;

  constructor(
    readonly tree: Tree,
    readonly view: View,
  ) {
    const { size, parent, end } = tree;
    const total = (this.total = view.self.slice());
    const start = (this.start = new Float64Array(size));
    const reach = (this.reach = tree.depth.slice());
    for (let node = size - 1; node > ROOT; node--) {
      if (!total[node]) continue;
      total[parent[node]] += total[node];
      reach[parent[node]] = Math.max(reach[parent[node]], reach[node]);
    }
    for (let node = ROOT; node < size; node++) {
      let next = start[node];
      for (let child = node + 1; child < end[node]; child = end[child]) {
        start[child] = next;
        next += total[child];
      }
    }
  }

  /** Those that have samples, left to right. */
  children(node: number): number[] {
    const { end } = this.tree;
    const found = [];
    for (let child = node + 1; child < end[node]; child = end[child]) {
      if (this.total[child]) found.push(child);
    }
    return found;
  }

  /** The node that covers a sample position at a depth, or NO_NODE. */
  nodeAt(position: number, depth: number): number {
    const { end, size } = this.tree;
    for (let node = ROOT, limit = size; node < limit; ) {
      if (position >= this.start[node] + this.total[node]) {
        node = end[node];
      } else if (this.tree.depth[node] === depth) {
        return node;
      } else {
        limit = end[node];
        node++;
      }
    }
    return NO_NODE;
  }

  /** The samples under `top` that have a marked frame at or below it, each counted once. */
  matched(top: number, marks: Uint8Array): number {
    const { end, frame } = this.tree;
    let sum = 0;
    for (let node = top; node < end[top]; ) {
      const marked = marks[frame[node]];
      if (marked) sum += this.total[node];
      node = marked ? end[node] : node + 1;
    }
    return sum;
  }

  /** The functions at or below `top`. Under recursion, only the outermost call adds to `total`. */
  costs(profile: Profile, top: number): FunctionCost[] {
    const { end, frame } = this.tree;
    const costs = new Map(
      profile.functions.map((func) => [func, { func, self: 0, total: 0, countedUntil: 0 }]),
    );
    const byFrame = profile.frames.map(({ func }) => costs.get(func));
    for (let node = Math.max(top, ROOT + 1); node < end[top]; node++) {
      const cost = byFrame[frame[node]];
      if (!cost) continue;
      cost.self += this.view.self[node];
      if (node >= cost.countedUntil) {
        cost.total += this.total[node];
        cost.countedUntil = end[node];
      }
    }
    return [...costs.values()].filter((cost) => cost.total);
  }
}
