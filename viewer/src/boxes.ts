/**
 * The tree that a flame graph shows. A box gets its children when they are first wanted, so a zoom
 * costs what comes into sight, and an inverted tree, which can be quadratic in size, is never
 * built.
 */

import { ROOT } from "./data";
import type { Items } from "./items";
import { firstWhere, type Stacks, walk } from "./stacks";

export interface Box {
  readonly key: number;
  readonly parent: Box | null;
  readonly depth: number;
  /** Its left edge, in the unit of `total`. */
  x: number;
  total: number;
  /** The nodes that it merges. */
  readonly nodes: number[];
  /** Towards the callers, only a part of each node's cost belongs to the box. */
  readonly weights: number[] | null;
  children: Box[] | null;
}

/** Where a search has matched. */
export class Matches {
  /** By node: the cost of the stacks that match at it or after it. */
  readonly after: Float64Array;
  /** By node: whether it or one of its callers matches. */
  readonly before: Uint8Array;

  constructor(
    { size, parent, frame, total }: Stacks,
    { keys }: Items,
    readonly byKey: Uint8Array,
  ) {
    const after = (this.after = new Float64Array(size));
    const before = (this.before = new Uint8Array(size));
    for (let node = size - 1; node > ROOT; node--) {
      if (byKey[keys[frame[node]]]) after[node] = total[node];
      after[parent[node]] += after[node];
    }
    for (let node = 1; node < size; node++)
      before[node] = before[parent[node]] | byKey[keys[frame[node]]];
  }
}

export class Graph {
  readonly root: Box;
  /** By key, while one box is being given its children: one more than the child's index. */
  private readonly slots: Uint32Array;

  /** With `func`, the graph starts at that function's outermost calls. */
  constructor(
    readonly stacks: Stacks,
    readonly items: Items,
    readonly towardsCallers: boolean,
    readonly func = ROOT,
  ) {
    this.slots = new Uint32Array(items.count);
    const nodes: number[] = [];
    if (func) {
      walk(stacks, (node) => {
        const isCall = items.funcIndex(this.keyOf(node)) === func;
        if (isCall) nodes.push(node);
        return !isCall;
      });
    } else if (towardsCallers) {
      for (let node = 1; node < stacks.size; node++) if (stacks.self[node]) nodes.push(node);
    } else {
      nodes.push(ROOT);
    }
    const weights = nodes.map(
      (node) => (towardsCallers && !func ? stacks.self : stacks.total)[node],
    );
    const total = weights.reduce((sum, it) => sum + it, 0);
    const key = func && nodes.length ? this.keyOf(nodes[0]) : ROOT;
    this.root = {
      key,
      parent: null,
      depth: 0,
      x: 0,
      total,
      nodes,
      weights: towardsCallers ? weights : null,
      children: null,
    };
  }

  keyOf(node: number): number {
    return this.items.keys[this.stacks.frame[node]];
  }

  /**
   * The root and the groups of an inverted graph hold the leaves, which are no frames of theirs.
   */
  private holdsLeaves(box: Box): boolean {
    return this.towardsCallers && (box.key === ROOT || this.items.isGroup(box.key));
  }

  private callerOf(node: number): number {
    const caller = this.stacks.parent[node];
    return this.items.isGroup(this.keyOf(caller)) ? ROOT : caller;
  }

  /** A group's nodes follow it, up to the next group. */
  private groupNodes(): number[] {
    const groups: number[] = [];
    const { firstChild, nextSibling } = this.stacks;
    for (
      let node = firstChild[ROOT];
      this.items.isGroup(this.keyOf(node));
      node = nextSibling[node]
    )
      groups.push(node);
    return groups;
  }

  private merge(parent: Box, children: Box[], key: number, node: number, weight: number): void {
    if (!this.slots[key]) {
      const weights = parent.weights && [];
      const child = {
        key,
        parent,
        depth: parent.depth + 1,
        x: 0,
        total: 0,
        nodes: [],
        weights,
        children: null,
      };
      this.slots[key] = children.push(child);
    }
    const child = children[this.slots[key] - 1];
    child.total += weight;
    child.nodes.push(node);
    child.weights?.push(weight);
  }

  /** The heaviest come first. */
  children(box: Box): readonly Box[] {
    if (box.children) return box.children;
    const children: Box[] = [];
    const { firstChild, nextSibling, total } = this.stacks;
    const { nodes, weights } = box;
    if (!weights) {
      for (const node of nodes) {
        for (let child = firstChild[node]; child; child = nextSibling[child]) {
          if (total[child]) this.merge(box, children, this.keyOf(child), child, total[child]);
        }
      }
    } else {
      const groups = box.key === ROOT ? this.groupNodes() : [];
      const holdsLeaves = this.holdsLeaves(box);
      nodes.forEach((node, index) => {
        const next = holdsLeaves ? node : this.callerOf(node);
        const shown = groups.length
          ? groups[firstWhere(0, groups.length, (at) => groups[at] > node) - 1]
          : next;
        if (next) this.merge(box, children, this.keyOf(shown), next, weights[index]);
      });
    }
    children.sort((one, other) => other.total - one.total || one.key - other.key);
    let x = box.x;
    for (const child of children) {
      this.slots[child.key] = 0;
      child.x = x;
      x += child.total;
    }
    return (box.children = children);
  }

  /** What its children do not account for. */
  self(box: Box): number {
    return this.children(box).reduce((rest, child) => rest - child.total, box.total);
  }

  /** The cost of the stacks that match at this box or beyond it. */
  matched(box: Box, { after, before }: Matches): number {
    const { weights } = box;
    return box.nodes.reduce(
      (sum, node, index) => sum + (weights ? weights[index] * before[node] : after[node]),
      0,
    );
  }

  /** As far as the keys lead. */
  follow(path: readonly number[]): Box {
    let box = this.root;
    for (const key of path) {
      const child = this.children(box).find((it) => it.key === key);
      if (!child) break;
      box = child;
    }
    return box;
  }

  /** The total of the box that has the same path in a graph of other weights. */
  totalLike(box: Box): number {
    const own = this.follow(pathTo(box));
    return own.depth === box.depth ? own.total : 0;
  }

  boxAt(x: number, depth: number): Box | undefined {
    let box: Box | undefined = this.root;
    while (box && box.depth < depth) {
      const children = this.children(box);
      box = children.at(
        firstWhere(0, children.length, (index) => children[index].x + children[index].total > x),
      );
    }
    return box;
  }

  /**
   * Puts in `keys` the box's own, and then those of the one stack that lies `offset` into it, up to
   * `limit` in all. No box is made, so this is how what is too thin for boxes is drawn.
   */
  probe(box: Box, offset: number, keys: Uint32Array, limit: number): number {
    const { firstChild, nextSibling, total } = this.stacks;
    const { nodes, weights } = box;
    let index = 0;
    for (; index < nodes.length - 1; index++) {
      const weight = weights ? weights[index] : total[nodes[index]];
      if (offset < weight) break;
      offset -= weight;
    }
    let length = 0;
    if (this.holdsLeaves(box)) keys[length++] = box.key;
    for (let node = nodes[index]; node && length < limit;) {
      keys[length++] = this.keyOf(node);
      if (weights) node = this.callerOf(node);
      else
        for (node = firstChild[node]; node && offset >= total[node]; node = nextSibling[node])
          offset -= total[node];
    }
    return length;
  }
}

export function pathTo(box: Box): number[] {
  const path: number[] = [];
  for (let at = box; at.parent; at = at.parent) path.push(at.key);
  return path.reverse();
}
