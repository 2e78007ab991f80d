/** Draws the job's memory: the kinds stacked, the limit and the kills; swap, pressure and heap. */

import type { Kill } from "./data";
import { element, prepare } from "./dom";
import { CACHE, highestPoint, KINDS, level, LIMIT, most, type Usage } from "./memory";
import type { Palette } from "./palette";
import type { Axis } from "./tracks";
import { amount, count } from "./wording";

/** A limit further than this above the memory in use would flatten it, and is only named. */
const FAR_LIMIT = 4;
const HEADROOM = 7;
const TEXT_HEIGHT = 60;

/** A value for each pixel across, or -1 where there is none. */
export type Columns = Float64Array;

export function columnsOf(axis: Axis, value: (from: number, to: number) => number): Columns {
  return new Float64Array(Math.ceil(axis.width)).map((_, x) => value(...axis.secondsAt(x)));
}

export class Plot {
  readonly canvas = element("canvas");
  readonly context: CanvasRenderingContext2D;

  constructor(
    readonly axis: Axis,
    readonly height: number,
    private readonly top: number,
    private readonly headroom = 1,
  ) {
    this.context = prepare(this.canvas, axis.width, height);
  }

  y(value: number): number {
    return this.height - (value / (this.top || 1)) * (this.height - this.headroom);
  }

  area(columns: Columns, colour: string): void {
    this.context.fillStyle = colour;
    this.context.beginPath();
    columns.forEach((value, x) => {
      if (value > 0) this.context.rect(x, this.y(value), 1, this.height - this.y(value));
    });
    this.context.fill();
  }

  line(columns: Columns, colour: string, width = 1.5): void {
    const { context } = this;
    context.beginPath();
    columns.forEach((value, x) => {
      if (value < 0) return;
      const y = Math.min(this.y(value), this.height - width / 2);
      if (x && columns[x - 1] >= 0) context.lineTo(x, y);
      else context.moveTo(x, y);
      context.lineTo(x + 1, y);
    });
    Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke();
  }

  /** On a plate of the page's colour, so that it can be read over anything. */
  text(text: string, x: number, y: number, colour: string, palette: Palette): void {
    const { context } = this;
    context.font = `600 ${palette.font.replace("12px", "11px")}`;
    context.fillStyle = palette.value("page");
    context.beginPath();
    context.roundRect(x - 3, y - 10, context.measureText(text).width + 6, 13, 3);
    context.fill();
    Object.assign(context, { fillStyle: colour }).fillText(text, x, y);
  }

  /** Returns where it is. One at the very end stays in sight. */
  kill(seconds: number, palette: Palette): number {
    const { context, axis } = this;
    const exact = axis.xAt(seconds);
    const x = exact > axis.width + 1 ? exact : Math.min(Math.round(exact), axis.width - 1);
    context.fillStyle = palette.value("bad");
    context.fillRect(x - 1, 0, 2, this.height);
    context.fill(new Path2D(`M${x - 5} 0h10l-5 7z`));
    return x;
  }
}

/** The sum of the kinds up to `last`. */
function stacked(usage: Usage, point: number, last: number): number {
  return KINDS.reduce((sum, _, kind) => sum + (kind <= last ? level(usage, kind, point) : 0), 0);
}

/** Without a limit to fill, a large clean cache goes off the top, since it is no risk. */
function scaleOf(usage: Usage): number {
  const [used, withoutCache] = [CACHE, CACHE - 1].map((last) =>
    most(usage.held.map((_, point) => stacked(usage, point, last))),
  );
  const limit = most(usage.levels[LIMIT]);
  if (limit && limit <= FAR_LIMIT * used) return Math.max(limit, used);
  return Math.min(used, FAR_LIMIT * withoutCache) || used;
}

/** The outlines are few points each, and there may be a thousand. */
function drawOthers(plot: Plot, others: readonly Usage[], palette: Palette): void {
  const { context, axis } = plot;
  context.beginPath();
  for (const { seconds, held, end } of others) {
    context.moveTo(axis.xAt(seconds[0]), plot.y(held[0]));
    held.forEach((value, point) => {
      context.lineTo(axis.xAt(seconds[point]), plot.y(value));
      context.lineTo(axis.xAt(seconds.at(point + 1) ?? end), plot.y(value));
    });
  }
  Object.assign(context, { strokeStyle: palette.text, lineWidth: 1, globalAlpha: 0.4 }).stroke();
  context.globalAlpha = 1;
}

function drawLimit(plot: Plot, limits: Columns, top: number, palette: Palette): void {
  const limit = limits.find((it) => it > 0) ?? 0;
  const colour = palette.value("bad");
  plot.context.setLineDash([5, 3]);
  plot.line(
    limits.map((it) => it || -1),
    colour,
    1,
  );
  plot.context.setLineDash([]);
  if (plot.height < TEXT_HEIGHT) return;
  const text = `limit ${amount(limit, "bytes")}`;
  if (limit && limit <= top) plot.text(text, 4, plot.y(limit) + 13, colour, palette);
  else plot.text(limit ? `${text}, far above` : "no limit", 4, 14, palette.muted, palette);
}

export function drawUsage(
  axis: Axis,
  height: number,
  palette: Palette,
  usage: Usage,
  others: readonly Usage[],
  kills: readonly Kill[],
): HTMLCanvasElement {
  const top = others.reduce((all, it) => Math.max(all, most(it.held)), scaleOf(usage));
  const plot = new Plot(axis, height, top, HEADROOM);
  const points = columnsOf(axis, (from, to) => highestPoint(usage, from, to));
  for (let kind = CACHE; kind >= 0; kind--)
    plot.area(
      points.map((point) => stacked(usage, point, kind)),
      palette.value(KINDS[kind].key),
    );
  drawOthers(plot, others, palette);
  drawLimit(
    plot,
    points.map((point) => level(usage, LIMIT, point)),
    top,
    palette,
  );

  if (others.length && height >= TEXT_HEIGHT) {
    const text = `lines: ${count(others.length)} more ${others.length > 1 ? "recordings" : "recording"}`;
    plot.text(text, 4, HEADROOM + 28, palette.muted, palette);
  }

  let free = 90;
  for (const { seconds, inferred } of kills) {
    const x = plot.kill(seconds, palette);
    const text = inferred ? "OOM kill, inferred" : "OOM kill";
    if (height < TEXT_HEIGHT || x > axis.width || x < free) continue;
    const width = plot.context.measureText(text).width + 8;
    const left = x + width < axis.width ? x + 8 : x - width;
    plot.text(text, left, HEADROOM + 13, palette.value("bad"), palette);
    free = x + 2 * width;
  }
  return plot.canvas;
}
