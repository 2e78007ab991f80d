/** What src/formats/html.c puts in the page, unpacked into typed columns. */

import { printable } from "./wording";

export interface Summary {
  readonly labels: Readonly<Record<string, string>>;
  readonly start_unix_seconds: number | null;
  readonly duration_seconds: number;
  readonly engine: string | null;
  readonly rate: number | null;
  readonly samples: { readonly kept: number; readonly lost: Readonly<Record<string, number>> };
  readonly outcome: { readonly kind: string; readonly exit_code: number | null };
  readonly processes: readonly { readonly runtime: string | null }[];
  readonly view: { readonly name: string };
  readonly findings: readonly { readonly text: string }[];
}

interface Description {
  readonly summary: Summary;
  readonly outcome: string;
  readonly torn: boolean;
  readonly views: readonly { readonly name: string; readonly meaning: string }[];
  readonly functions: readonly [name: string, file: string, line: number, category: number][];
  readonly frameFunctions: readonly number[];
  readonly frameLines: readonly number[];
  readonly nodeCount: number;
}

export interface Func {
  readonly name: string;
  readonly file: string;
  readonly line: number;
  readonly category: number;
}

/** A place in a function. */
export interface Frame {
  readonly func: Func;
  readonly line: number;
}

/** Columns by node. Node 0 is the root, and a node's descendants follow it up to its `end`. */
export interface Tree {
  readonly size: number;
  readonly parent: Int32Array;
  readonly end: Uint32Array;
  readonly depth: Uint32Array;
  readonly frame: Uint32Array;
}

export interface View {
  readonly name: string;
  readonly meaning: string;
  /** By node: the samples that end there. */
  readonly self: Float64Array;
}

export interface Profile {
  readonly summary: Summary;
  readonly outcome: string;
  readonly torn: boolean;
  readonly functions: readonly Func[];
  readonly frames: readonly Frame[];
  readonly tree: Tree;
  readonly views: readonly View[];
}

export const ROOT = 0;
export const NO_NODE = -1;

class Varints {
  private position = 0;

  constructor(private readonly bytes: Uint8Array) {}

  fill<Column extends Uint32Array | Float64Array>(column: Column): Column {
    for (let index = 0; index < column.length; index++) {
      let value = 0;
      for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 0x80) {
        byte = this.bytes[this.position++];
        value += (byte & 0x7f) * scale;
      }
      column[index] = value;
    }
    return column;
  }
}

function embedded(id: string): string {
  return document.getElementById(id)?.textContent ?? "";
}

async function inflate(base64: string): Promise<Uint8Array> {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const inflater = new DecompressionStream("gzip");
  const writer = inflater.writable.getWriter();
  const [inflated] = await Promise.all([
    new Response(inflater.readable).arrayBuffer(),
    writer.write(bytes),
    writer.close(),
  ]);
  return new Uint8Array(inflated);
}

function readTree(columns: Varints, size: number): Tree {
  const climbs = columns.fill(new Uint32Array(size));
  const frame = columns.fill(new Uint32Array(size));
  const parent = new Int32Array(size).fill(NO_NODE);
  const end = new Uint32Array(size).fill(size);
  const depth = new Uint32Array(size);
  for (let node = 1; node < size; node++) {
    let above = node - 1;
    for (let climb = climbs[node]; climb > 0; climb--) {
      end[above] = node;
      above = parent[above];
    }
    parent[node] = above;
    depth[node] = depth[above] + 1;
  }
  return { size, parent, end, depth, frame };
}

export async function loadProfile(): Promise<Profile> {
  const description = JSON.parse(embedded("description"), (_, value: unknown) =>
    typeof value === "string" ? printable(value) : value,
  ) as Description;
  const { summary, outcome, torn, nodeCount, frameLines } = description;
  const functions = description.functions.map(([name, file, line, category]) => ({
    name,
    file,
    line,
    category,
  }));
  const frames = description.frameFunctions.map((func, index) => ({
    func: functions[func],
    line: frameLines[index],
  }));
  const columns = new Varints(await inflate(embedded("tree")));
  const tree = readTree(columns, nodeCount);
  const views = description.views.map((view) => ({
    ...view,
    self: columns.fill(new Float64Array(nodeCount)),
  }));
  return { summary, outcome, torn, functions, frames, tree, views };
}

export function frameAt(profile: Profile, node: number): Frame {
  return profile.frames[profile.tree.frame[node]];
}
