/**
 * Draws the flame graph, root at the top. The canvas is only as large as its viewport and stays put
 * while an empty spacer scrolls. Edges snap to pixels, and a box that gets none is skipped with all
 * that is under it, so drawing follows the size of the screen rather than of the tree.
 */

import { type Frame, frameAt, NO_NODE, ROOT } from "./data";
import { element } from "./dom";
import { Palette } from "./palette";
import type { State } from "./state";
import { fit, place } from "./wording";

const ROW_HEIGHT = 21;
const TEXT_INSET = 5;
const NARROWEST_LABEL = 26;
const FADED = 0.4;

interface Box {
  readonly left: number;
  readonly top: number;
  readonly width: number;
}

export class FlameCanvas {
  readonly canvas = element("canvas");
  private readonly spacer = element("div", { class: "spacer" }, this.canvas);
  readonly viewport = element(
    "div",
    { id: "graph", tabindex: "0", role: "application", "aria-label": "Flame graph" },
    this.spacer,
  );

  private palette = new Palette();
  private hovered = NO_NODE;
  private drawRequested = false;
  /** As of the last drawing, since asking the element for every box is slow. */
  private scrolled = 0;

  constructor(private readonly state: State) {
    const redraw = () => {
      this.requestDraw();
    };
    state.watch(["view", "zoom"], () => {
      this.fitRows();
    });
    state.watch(["view", "zoom", "highlight", "selection"], redraw);
    this.viewport.addEventListener("scroll", redraw);
    new ResizeObserver(() => {
      this.draw();
    }).observe(this.viewport);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
      this.palette = new Palette();
      redraw();
    });
  }

  /** The node at a point in the window, or NO_NODE. */
  nodeAt(x: number, y: number): number {
    const { layout, zoom } = this.state;
    const bounds = this.canvas.getBoundingClientRect();
    const across = (x - bounds.left) / bounds.width;
    const depth = Math.floor((y - bounds.top + this.viewport.scrollTop) / ROW_HEIGHT);
    if (across < 0 || across >= 1) return NO_NODE;
    return layout.nodeAt(layout.start[zoom] + across * layout.total[zoom], depth);
  }

  /** The window's coordinates of a node's lower left corner. */
  cornerOf(node: number): { x: number; y: number } {
    const bounds = this.canvas.getBoundingClientRect();
    const bottom = (this.state.profile.tree.depth[node] + 1) * ROW_HEIGHT - this.viewport.scrollTop;
    return { x: bounds.left + this.boxOf(node).left, y: bounds.top + bottom };
  }

  hover(node: number): void {
    if (node === this.hovered) return;
    this.hovered = node;
    this.canvas.style.cursor = node === NO_NODE ? "" : "pointer";
    this.requestDraw();
  }

  reveal(node: number): void {
    const top = this.state.profile.tree.depth[node] * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.viewport;
    this.viewport.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
  }

  private fitRows(): void {
    const { layout, zoom } = this.state;
    const height = (node: number) => `${String((layout.reach[node] + 1) * ROW_HEIGHT)}px`;
    this.viewport.style.flexBasis = height(ROOT);
    this.spacer.style.height = height(zoom);
  }

  private requestDraw(): void {
    if (this.drawRequested) return;
    this.drawRequested = true;
    requestAnimationFrame(() => {
      this.drawRequested = false;
      this.draw();
    });
  }

  private boxOf(node: number): Box {
    const { layout, zoom } = this.state;
    const edge = (position: number) => {
      const across = (position - layout.start[zoom]) / layout.total[zoom];
      return Math.round(Math.min(Math.max(across, 0), 1) * this.canvas.width) / devicePixelRatio;
    };
    const left = edge(layout.start[node]);
    const width = edge(layout.start[node] + layout.total[node]) - left;
    return { left, width, top: layout.tree.depth[node] * ROW_HEIGHT - this.scrolled };
  }

  private prepare(): CanvasRenderingContext2D | null {
    const { clientWidth, clientHeight, scrollTop } = this.viewport;
    this.scrolled = Math.round(scrollTop);
    this.canvas.width = Math.round(clientWidth * devicePixelRatio);
    this.canvas.height = Math.round(clientHeight * devicePixelRatio);
    this.canvas.style.height = `${String(clientHeight)}px`;
    const context = this.canvas.getContext("2d");
    if (!context) return null;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = this.palette.font;
    context.textBaseline = "middle";
    return context;
  }

  private draw(): void {
    const context = this.prepare();
    const { layout, selection } = this.state;
    if (!context || !layout.total[ROOT]) return;
    const { size, end } = layout.tree;
    const height = this.viewport.clientHeight;
    for (let node = ROOT; node < size; ) {
      const box = this.boxOf(node);
      const visible = box.width > 0 && box.top < height;
      if (visible && box.top > -ROW_HEIGHT) this.drawBox(context, node, box);
      node = visible ? node + 1 : end[node];
    }
    this.drawOutline(context, this.hovered, 1);
    this.drawOutline(context, selection, 2);
  }

  private drawBox(context: CanvasRenderingContext2D, node: number, box: Box): void {
    const { profile, marks, zoom } = this.state;
    const frame = frameAt(profile, node);
    const marked = marks?.[profile.tree.frame[node]] === 1;
    // The only visible nodes before the zoomed one are its callers.
    const faded = marks ? !marked : node < zoom;
    const gap = box.width >= 4 ? 1 : 0;
    context.globalAlpha = faded ? FADED : 1;
    context.fillStyle = marked ? this.palette.match : this.palette.fill(frame.func);
    if (box.width < NARROWEST_LABEL) {
      context.fillRect(box.left, box.top, box.width - gap, ROW_HEIGHT - 1);
      return;
    }
    context.beginPath();
    context.roundRect(box.left, box.top, box.width - gap, ROW_HEIGHT - 1, 2.5);
    context.fill();
    context.globalAlpha = faded ? 0.7 : 1;
    context.fillStyle = marked ? this.palette.matchText : this.palette.text;
    this.drawLabel(context, frame, box);
  }

  private drawLabel(context: CanvasRenderingContext2D, frame: Frame, box: Box): void {
    const measure = (text: string) => context.measureText(text).width;
    const room = box.width - 2 * TEXT_INSET;
    const middle = box.top + ROW_HEIGHT / 2;
    const { name: qualified } = frame.func;
    // In a narrow box, a method's own name says more than the start of its class's.
    const bare = frame.func.file ? qualified.slice(qualified.lastIndexOf(".") + 1) : qualified;
    const name = measure(qualified) <= room ? qualified : fit(bare, room, measure);
    context.fillText(name, box.left + TEXT_INSET, middle);
    if (name !== qualified) return;

    const used = measure(name) + 7;
    const whole = place(frame.func.file, frame.line);
    const where = [whole, whole.slice(whole.lastIndexOf("/") + 1)].find(
      (text) => measure(text) <= room - used,
    );
    context.globalAlpha *= 0.68;
    if (where) context.fillText(where, box.left + TEXT_INSET + used, middle);
  }

  private drawOutline(context: CanvasRenderingContext2D, node: number, thickness: number): void {
    if (node === NO_NODE) return;
    const { left, top, width } = this.boxOf(node);
    const inset = thickness / 2;
    context.globalAlpha = 1;
    context.lineWidth = thickness;
    context.strokeStyle = this.palette.text;
    context.beginPath();
    const inner = Math.max(width - 1 - thickness, 1);
    context.roundRect(left + inset, top + inset, inner, ROW_HEIGHT - 1 - thickness, 2);
    context.stroke();
  }
}
