/**
 * Draws the part of a flame graph that is in sight. The work follows the pixels, not the profile.
 */

import type { Box, Graph, Matches } from "./boxes";
import { prepare } from "./dom";
import type { Palette } from "./palette";
import { firstWhere } from "./stacks";
import type { Span } from "./state";
import { fit } from "./wording";

export const ROW_HEIGHT = 20;

/** In pixels. Thinner boxes are drawn by sampling: each column shows the stack at its middle. */
const NARROWEST_BOX = 4;
const COLUMN = 2;
const NARROWEST_LABEL = 26;
const PADDING = 5;
const LONGEST_NAME = 500;

/** Rows past those in sight that are looked at, to learn how far there is to scroll. */
const LOOKAHEAD = 24;

export interface Scene {
  readonly graph: Graph;
  readonly palette: Palette;
  readonly matches: Matches | null;
  /** In the unit of the boxes. */
  readonly span: Span;
  /** The rows before this one hold the callers of what was zoomed to. */
  readonly zoomedRow: number;
  /** The selected function, or 0. */
  readonly func: number;
  /** The root is at the bottom. */
  readonly rises: boolean;
  readonly width: number;
  readonly height: number;
  readonly scroll: number;
}

export function rowTop({ rises, height, scroll }: Scene, row: number): number {
  const offset = row * ROW_HEIGHT - scroll;
  return rises ? height - offset - ROW_HEIGHT : offset;
}

/** The pixels of the box that are in sight. */
export function edges({ span: [from, to], width }: Scene, { x, total }: Box): Span {
  const across = (at: number) =>
    Math.round(Math.min(Math.max((at - from) / (to - from), 0), 1) * width);
  return [across(x), across(x + total)];
}

const sampler = document.createElement("canvas");

class Painting {
  readonly boxes: Box[] = [];
  /** The rows in use, as far as was looked. */
  rows = 0;
  readonly rowLimit: number;
  private readonly firstRow: number;
  private readonly endRow: number;
  private readonly scale: number;
  private readonly image: ImageData;
  private readonly pixels: Uint32Array;
  private readonly keys: Uint32Array;

  constructor(private readonly scene: Scene) {
    this.firstRow = Math.floor(scene.scroll / ROW_HEIGHT);
    this.endRow = Math.ceil((scene.scroll + scene.height) / ROW_HEIGHT);
    this.rowLimit = this.endRow + LOOKAHEAD;
    this.scale = scene.width / (scene.span[1] - scene.span[0]);
    this.image = new ImageData(Math.ceil(scene.width / COLUMN), this.endRow - this.firstRow);
    this.pixels = new Uint32Array(this.image.data.buffer);
    this.keys = new Uint32Array(this.rowLimit + 1);
  }

  layOut(): void {
    const { graph, span } = this.scene;
    const pending = [graph.root];
    for (let box; (box = pending.pop());) {
      this.rows = Math.max(this.rows, box.depth + 1);
      if (box.depth >= this.firstRow && box.depth < this.endRow) this.boxes.push(box);
      if (box.depth + 1 >= this.rowLimit) continue;
      const children = graph.children(box);
      let index = firstWhere(
        0,
        children.length,
        (at) => children[at].x + children[at].total > span[0],
      );
      for (; index < children.length && children[index].x < span[1]; index++) {
        if (children[index].total * this.scale < NARROWEST_BOX) {
          this.sampleThin(children, index);
          break;
        }
        pending.push(children[index]);
      }
    }
  }

  private plot(column: number, row: number, pixel: number): void {
    if (row < this.firstRow || row >= this.endRow) return;
    const line = this.scene.rises ? this.endRow - 1 - row : row - this.firstRow;
    this.pixels[line * this.image.width + column] = pixel;
  }

  /** The siblings from `first` on are all thin. */
  private sampleThin(siblings: readonly Box[], first: number): void {
    const { graph, palette, matches, span } = this.scene;
    const { keys, scale } = this;
    const { depth, x: start } = siblings[first];
    const colours = matches ? palette.fadedPixels : palette.thinPixels;
    const columnAt = (x: number) => ((x - span[0]) * scale) / COLUMN;
    let column = Math.max(Math.ceil(columnAt(start) - 0.5), 0);
    for (let index = first; column < this.image.width; column++) {
      const x = span[0] + ((column + 0.5) * COLUMN) / scale;
      index = firstWhere(index, siblings.length, (at) => siblings[at].x + siblings[at].total > x);
      if (index === siblings.length) break;
      const length = graph.probe(
        siblings[index],
        x - siblings[index].x,
        keys,
        this.rowLimit - depth,
      );
      this.rows = Math.max(this.rows, depth + length);
      for (
        let at = Math.max(this.firstRow - depth, 0);
        at < Math.min(length, this.endRow - depth);
        at++
      ) {
        const key = keys[at];
        this.plot(
          column,
          depth + at,
          matches?.byKey[key] ? palette.matchPixel : colours[graph.items.categories[key]],
        );
      }
    }
    /* A match that falls between the columns must not go unseen. */
    for (
      let index = first;
      matches && index < siblings.length && siblings[index].x < span[1];
      index++
    ) {
      const box = siblings[index];
      if (graph.matched(box, matches))
        this.plot(Math.max(Math.floor(columnAt(box.x)), 0), depth, palette.matchPixel);
    }
  }

  drawThin(context: CanvasRenderingContext2D): void {
    const { scene, image } = this;
    if (sampler.width !== image.width || sampler.height !== image.height) {
      Object.assign(sampler, { width: image.width, height: image.height });
    }
    sampler.getContext("2d")?.putImageData(image, 0, 0);
    const top = rowTop(scene, scene.rises ? this.endRow - 1 : this.firstRow);
    context.imageSmoothingEnabled = false;
    context.drawImage(sampler, 0, top, image.width * COLUMN, image.height * ROW_HEIGHT);
    for (let row = 1; row <= image.height; row++)
      context.clearRect(0, top + row * ROW_HEIGHT - 1, scene.width, 1);
  }
}

const letterWidths = new Map<string, number>();

/** Adding up letters is close enough, and far quicker than laying out each name. */
function measure(context: CanvasRenderingContext2D, text: string): number {
  let sum = 0;
  for (const letter of text) {
    let width = letterWidths.get(letter);
    if (width === undefined) letterWidths.set(letter, (width = context.measureText(letter).width));
    sum += width;
  }
  return sum;
}

/** Of `Class.method`, the method says more. */
function shorten(name: string, room: number, width: (text: string) => number): string {
  if (name.length < room && width(name) <= room) return name;
  const method = /^[\w$.<>]+\.([\w$]{4,})$/.exec(name.slice(0, LONGEST_NAME))?.[1];
  return fit((method ?? name).slice(0, room), room, width);
}

function drawBox(context: CanvasRenderingContext2D, scene: Scene, box: Box): void {
  const { graph, palette, matches } = scene;
  const [left, right] = edges(scene, box);
  const top = rowTop(scene, box.depth);
  const func = graph.items.func(box.key);
  const isMatch = Boolean(matches?.byKey[box.key]);
  const isFaded = !isMatch && (matches !== null || box.depth < scene.zoomedRow);
  context.fillStyle = isMatch
    ? palette.match
    : isFaded
      ? palette.faded[func.category]
      : palette.fill(func);
  context.clearRect(left - 1, top, right - left + 1, ROW_HEIGHT);
  context.fillRect(left, top, Math.max(right - left - 1, 1), ROW_HEIGHT - 1);
  if (scene.func && graph.items.funcIndex(box.key) === scene.func) {
    context.strokeStyle = palette.text;
    context.strokeRect(left + 0.5, top + 0.5, Math.max(right - left - 2, 1), ROW_HEIGHT - 2);
  }
  if (right - left < NARROWEST_LABEL) return;

  const width = (text: string) => measure(context, text);
  const room = right - left - 2 * PADDING;
  const name = shorten(func.name, room, width);
  context.fillStyle = isMatch ? palette.matchText : palette.text;
  context.fillText(name, left + PADDING, top + 14);
  const place = name === func.name ? graph.items.place(box.key) : "";
  const start = width(name) + 8;
  const shown = [place, place.slice(place.lastIndexOf("/") + 1), /:\d+$/.exec(place)?.[0] ?? ""]
    .slice(0, graph.items.lines ? 3 : 2)
    .find((text) => start + width(text) <= room);
  if (!shown) return;
  context.globalAlpha = 0.72;
  context.fillText(shown, left + PADDING + start, top + 14);
  context.globalAlpha = 1;
}

/** Returns how many rows there are to scroll through. */
export function drawFlames(canvas: HTMLCanvasElement, scene: Scene): number {
  const context = prepare(canvas, scene.width, scene.height);
  if (!scene.graph.root.total) return 0;
  const painting = new Painting(scene);
  painting.layOut();
  painting.drawThin(context);
  context.font = scene.palette.font;
  for (const box of painting.boxes) drawBox(context, scene, box);
  return painting.rows < painting.rowLimit ? painting.rows : scene.graph.stacks.depth + 1;
}
