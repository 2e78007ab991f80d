/**
 * The stacks of the chosen samples, as columns. Equal siblings are not merged: boxes.ts does that.
 */

import { KERNEL, MARKER, NATIVE, type Origin, type Profile, ROOT } from "./data";
import type { Dimension } from "./dimensions";
import type { Amounts } from "./heap";
import type { Span } from "./state";

/**
 * By node. A parent comes before its children, and 0 is no child or sibling. A frame past the
 * profile's own is a group: the first such is the dimension's first value.
 */
export interface Stacks {
  readonly size: number;
  readonly parent: Uint32Array;
  readonly frame: Uint32Array;
  readonly firstChild: Uint32Array;
  readonly nextSibling: Uint32Array;
  readonly self: Float64Array;
  readonly total: Float64Array;
  readonly depth: number;
  readonly samples: number;
}

/** The origin's cells in a span of steps. */
export function cellsWithin(
  { cells: { step } }: Profile,
  { first, end }: Origin,
  steps: Span | null,
): Span {
  const find = (wanted: number) => firstWhere(first, end, (cell) => step[cell] >= wanted);
  return steps ? [find(steps[0]), find(steps[1])] : [first, end];
}

/** The first index from which the test holds, or `end`. */
export function firstWhere(first: number, end: number, test: (index: number) => boolean): number {
  while (first < end) {
    const middle = (first + end) >>> 1;
    if (test(middle)) end = middle;
    else first = middle + 1;
  }
  return first;
}

/**
 * By node: whether it is a library's frame, or native or kernel code below Python or Java. So a
 * program that is all native keeps its frames.
 */
export function findLibraryNodes({ nodes, frames, functions }: Profile): Uint8Array {
  const hidden = new Uint8Array(nodes.parent.length);
  const isHosted = new Uint8Array(hidden.length);
  for (let node = 1; node < hidden.length; node++) {
    const { library, category } = functions[frames.func[nodes.frame[node]]];
    const isCompiled = category === NATIVE || category === KERNEL;
    isHosted[node] = isCompiled || category === MARKER ? isHosted[nodes.parent[node]] : 1;
    hidden[node] = library ? 1 : isCompiled ? isHosted[node] : 0;
  }
  return hidden;
}

class Builder {
  size = 1;
  parent: Uint32Array;
  frame: Uint32Array;
  self: Float64Array;
  /** By the profile's node: its copy. One below `top` belongs to an earlier group. */
  private readonly copies: Int32Array;
  private readonly path: number[] = [];
  private readonly leaves = new Map<number, number>();
  private top = ROOT;

  constructor(
    private readonly profile: Profile,
    private readonly hidden: Uint8Array | null,
  ) {
    const size = profile.nodes.parent.length;
    this.copies = new Int32Array(size).fill(-1);
    this.copies[ROOT] = ROOT;
    this.parent = new Uint32Array(size);
    this.frame = new Uint32Array(size);
    this.self = new Float64Array(size);
  }

  private add(parent: number, frame: number): number {
    if (this.size === this.parent.length) {
      const room = Math.ceil(this.size * 1.5);
      const old = { parent: this.parent, frame: this.frame, self: this.self };
      (this.parent = new Uint32Array(room)).set(old.parent);
      (this.frame = new Uint32Array(room)).set(old.frame);
      (this.self = new Float64Array(room)).set(old.self);
    }
    this.parent[this.size] = parent;
    this.frame[this.size] = frame;
    return this.size++;
  }

  private leaf(parent: number, frame: number): number {
    const key = parent * this.profile.frames.func.length + frame;
    const node = this.leaves.get(key) ?? this.add(parent, frame);
    this.leaves.set(key, node);
    return node;
  }

  beginGroup(frame: number): void {
    this.top = this.copies[ROOT] = this.add(ROOT, frame);
    this.leaves.clear();
  }

  addStack(stack: number, wait: number, weight: number): void {
    const { copies, path, hidden, top } = this;
    const { parent, frame } = this.profile.nodes;
    let length = 0;
    for (; copies[stack] < top; stack = parent[stack]) path[length++] = stack;
    let node = copies[stack];
    while (length) {
      stack = path[--length];
      if (!hidden?.[stack]) node = this.add(node, frame[stack]);
      copies[stack] = node;
    }
    if (node === top) node = this.leaf(node, this.profile.libraryFrame);
    if (wait) node = this.leaf(node, wait);
    this.self[node] += weight;
  }
}

function finish({ size, parent, frame, self }: Builder, samples: number): Stacks {
  const firstChild = new Uint32Array(size);
  const nextSibling = new Uint32Array(size);
  const total = self.slice(0, size);
  const height = new Uint32Array(size);
  for (let node = size - 1; node > ROOT; node--) {
    const above = parent[node];
    total[above] += total[node];
    nextSibling[node] = firstChild[above];
    firstChild[above] = node;
    if (height[node] >= height[above]) height[above] = height[node] + 1;
  }
  return {
    size,
    parent,
    frame,
    firstChild,
    nextSibling,
    self,
    total,
    depth: height[ROOT],
    samples,
  };
}

/** `origins` are indexes, and the frames of `hidden` nodes give their cost to their callers. */
export function buildStacks(
  profile: Profile,
  { weight, count }: Amounts,
  origins: readonly number[],
  steps: Span | null,
  groups: Dimension | undefined,
  hidden: Uint8Array | null,
): Stacks {
  const builder = new Builder(profile, hidden);
  const { node } = profile.cells;
  const groupOf = (origin: number) => groups?.ofOrigin[origin] ?? -1;
  let group = -1;
  let samples = 0;
  for (const index of [...origins].sort((one, other) => groupOf(one) - groupOf(other))) {
    const origin = profile.origins[index];
    const [first, end] = cellsWithin(profile, origin, steps);
    if (first < end && groupOf(index) !== group) {
      group = groupOf(index);
      builder.beginGroup(profile.frames.func.length + group);
    }
    for (let cell = first; cell < end; cell++) {
      if (weight[cell] > 0) builder.addStack(node[cell], origin.wait, weight[cell]);
      samples += count[cell];
    }
  }
  return finish(builder, samples);
}

/** Visits parents before their children, and `leave` follows a node's last descendant. */
export function walk(
  stacks: Stacks,
  enter: (node: number) => boolean,
  leave?: (node: number) => void,
): void {
  const { parent, firstChild, nextSibling } = stacks;
  for (let node = firstChild[ROOT]; node;) {
    if (enter(node) && firstChild[node]) {
      node = firstChild[node];
      continue;
    }
    for (; node && !nextSibling[node]; node = parent[node]) leave?.(node);
    if (node) leave?.(node);
    node = nextSibling[node];
  }
}
