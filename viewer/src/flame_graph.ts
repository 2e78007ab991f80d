/** A flame graph that can be pointed at, zoomed, dragged and walked with the keys. */

import { type Box, Graph, pathTo } from "./boxes";
import { clamp, element, followDrag, onResize } from "./dom";
import { drawFlames, edges, ROW_HEIGHT, rowTop, type Scene } from "./flame_canvas";
import { derived, type Model } from "./model";
import { NO_ZOOM, type Span, type Zoom } from "./state";
import { figures, heading, hideTooltip, showTooltip } from "./tooltip";
import { percent } from "./wording";

const NARROWEST_SPAN = 1e-9;
const KEY_ZOOM = 1.5;

/** `func` is that of the box that was chosen, if one was. */
type ZoomListener = (zoom: Zoom, func: number | undefined) => void;

export class FlameGraph {
  readonly element: HTMLElement;
  private readonly canvas = element("canvas");
  private readonly outline = element("div", { class: "outline", hidden: "" });
  private readonly spacer = element("div", { class: "spacer" });
  private readonly scroller: HTMLElement;
  private wanted?: { graph: Graph; zoom: Zoom; func: number };
  private scene?: Scene;
  private zoomed?: Box;
  private cursor?: Box;

  constructor(
    private readonly model: Model,
    id: string,
    label: string,
    private readonly onZoom: ZoomListener,
    private readonly rises = false,
  ) {
    const attributes = {
      class: "scroller",
      tabindex: "0",
      role: "application",
      "aria-label": label,
    };
    const scroller = (this.scroller = element("div", attributes, this.spacer));
    this.element = element(
      "div",
      { id, class: rises ? "flames rises" : "flames" },
      this.canvas,
      this.outline,
      scroller,
    );
    onResize(scroller, () => this.draw());
    scroller.addEventListener("scroll", () => this.scene?.scroll !== this.scroll && this.draw());
    scroller.addEventListener(
      "pointermove",
      (event) => event.buttons || this.point(this.boxAt(event), event),
    );
    scroller.addEventListener("pointerleave", () => this.point(undefined));
    scroller.addEventListener("blur", () => this.point(undefined));
    scroller.addEventListener("pointerdown", (event) => this.press(event));
    scroller.addEventListener("wheel", (event) => this.turn(event), { passive: false });
    scroller.addEventListener("keydown", (event) => this.takeKey(event));
  }

  show(graph: Graph, zoom: Zoom, func: number): void {
    const old = this.wanted;
    const isNew = graph !== old?.graph || zoom !== old.zoom;
    if (graph !== old?.graph) this.cursor = undefined;
    this.wanted = { graph, zoom, func };
    if (isNew) this.zoomed = undefined;
    const { scene, model } = this;
    if (
      isNew ||
      func !== old.func ||
      scene?.palette !== model.palette() ||
      scene.matches !== model.matches()
    )
      this.draw();
  }

  private get scroll(): number {
    return Math.round(Math.abs(this.scroller.scrollTop));
  }

  private scrollTo(offset: number): void {
    this.scroller.scrollTop = this.rises ? -offset : offset;
  }

  /** Scrolls no further than it takes to show the row, and `beyond` more. */
  private reveal(row: number, beyond: number): void {
    const height = this.scroller.clientHeight;
    const end = (row + 1 + beyond) * ROW_HEIGHT;
    if (row * ROW_HEIGHT >= this.scroll && (row + 1) * ROW_HEIGHT <= this.scroll + height) return;
    this.spacer.style.height = `${Math.max(this.spacer.offsetHeight, end)}px`;
    this.scrollTo(Math.min(Math.max(this.scroll, end - height), row * ROW_HEIGHT));
  }

  private draw(): void {
    const { clientWidth: width, clientHeight: height } = this.scroller;
    if (!this.wanted || !width || !height) return;
    const { graph, zoom, func } = this.wanted;
    if (!this.zoomed) {
      this.zoomed = graph.follow(zoom.path);
      if (!zoom.span) this.reveal(this.zoomed.depth, 8);
    }
    const { x, total, depth } = this.zoomed;
    const [from, to] = zoom.span ?? [0, 1];
    const span: Span = [x + from * total, x + to * total];
    const { model, rises, scroll } = this;
    const look = { palette: model.palette(), matches: model.matches(), func, rises };
    this.scene = { graph, span, zoomedRow: depth, width, height, scroll, ...look };
    this.spacer.style.height = `${drawFlames(this.canvas, this.scene) * ROW_HEIGHT}px`;
    this.point(undefined);
  }

  /** From 0 to 1, across what is in sight. */
  private across(event: MouseEvent): number {
    return (event.clientX - this.scroller.getBoundingClientRect().left) / this.scroller.clientWidth;
  }

  private boxAt(event: MouseEvent): Box | undefined {
    const across = this.across(event);
    if (!this.scene?.graph.root.total || across >= 1) return undefined;
    const { graph, span, scroll } = this.scene;
    const { top, bottom } = this.scroller.getBoundingClientRect();
    const offset = scroll + (this.rises ? bottom - event.clientY : event.clientY - top);
    return graph.boxAt(span[0] + across * (span[1] - span[0]), Math.floor(offset / ROW_HEIGHT));
  }

  private readonly companions = derived(
    () => [this.scene?.graph, this.model.companions()],
    (graph, companions) =>
      graph &&
      companions &&
      [companions.count, companions.untouched].map(
        (stacks) => new Graph(stacks, graph.items, graph.towardsCallers, graph.func),
      ),
  );

  private describe(graph: Graph, box: Box): Node[] {
    const { model } = this;
    const whole = model.stacks().total[0];
    const row = (title: string, cost: number) => [
      title,
      percent(cost, whole),
      model.amount(cost),
      model.samples(cost),
    ];
    const rows = [row("Total", box.total)];
    if (!graph.towardsCallers) rows.push(row("Self", graph.self(box)));
    const [number, untouched] = this.companions()?.map((it) => it.totalLike(box)) ?? [];
    if (untouched) rows.push(row("Never touched", untouched));
    if (number) rows.push(["Allocations", "", model.allocations(number)]);
    if (box.parent?.parent)
      rows.push([
        graph.towardsCallers ? "Of callee" : "Of caller",
        percent(box.total, box.parent.total),
      ]);
    return [...heading(graph.items.func(box.key), graph.items.place(box.key)), figures(rows)];
  }

  /** Outlines the box, and tells of it beside the pointer or, for the keys, below it. */
  private point(box: Box | undefined, event?: MouseEvent): void {
    const { scene, outline } = this;
    if (!box || !scene) {
      if (!outline.hidden) hideTooltip();
      outline.hidden = true;
      return;
    }
    const [left, right] = edges(scene, box);
    const top = rowTop(scene, box.depth);
    outline.hidden = false;
    outline.style.cssText = `left:${left}px;top:${top}px;width:${Math.max(right - left - 1, 2)}px;height:${ROW_HEIGHT - 1}px`;
    const corner = this.scroller.getBoundingClientRect();
    const [x, y] = event
      ? [event.clientX, event.clientY]
      : [corner.left + left, corner.top + top + ROW_HEIGHT / 2];
    showTooltip(x, y, ...this.describe(scene.graph, box));
  }

  private choose(box: Box | undefined): void {
    if (!box || !this.scene) return;
    this.cursor = box;
    this.onZoom({ path: pathTo(box), span: null }, this.scene.graph.items.funcIndex(box.key));
  }

  /** Shows `factor` times as much, with what is `from` across the graph moved to `to`. */
  private move({ graph, span }: Scene, factor: number, from: number, to: number): void {
    const [left, right] = span.map((x) => x / graph.root.total);
    const width = clamp((right - left) * factor, NARROWEST_SPAN, 1);
    const start = clamp(left + from * (right - left) - to * width, 0, 1 - width);
    if (graph.root.total)
      this.onZoom(width < 1 ? { path: [], span: [start, start + width] } : NO_ZOOM, undefined);
  }

  private press(press: PointerEvent): void {
    const { scene, scroll } = this;
    if (press.button || !scene || this.across(press) >= 1) return;
    const drag = (event: PointerEvent) => {
      this.scrollTo(scroll + (press.clientY - event.clientY) * (this.rises ? -1 : 1));
      this.move(scene, 1, this.across(press), this.across(event));
    };
    followDrag(press, drag, (moved) => moved || this.choose(this.boxAt(press)));
  }

  /** A pinch comes as a turn of the wheel with Ctrl. */
  private turn(event: WheelEvent): void {
    const zooms = event.ctrlKey || event.metaKey;
    if (!this.scene || !(zooms || Math.abs(event.deltaX) > Math.abs(event.deltaY))) return;
    event.preventDefault();
    const at = this.across(event);
    if (zooms) this.move(this.scene, Math.exp(clamp(event.deltaY, -30, 30) / 100), at, at);
    else this.move(this.scene, 1, at, at - event.deltaX / this.scene.width);
  }

  private neighbour(graph: Graph, box: Box, key: string): Box | undefined {
    if (key === (this.rises ? "ArrowDown" : "ArrowUp")) return box.parent ?? undefined;
    if (key === "ArrowUp" || key === "ArrowDown") return graph.children(box).at(0);
    const siblings = box.parent ? graph.children(box.parent) : [];
    return siblings[siblings.indexOf(box) + (key === "ArrowLeft" ? -1 : 1)];
  }

  /** Arrows, Enter, + and -. */
  takeKey(event: KeyboardEvent): void {
    const { scene } = this;
    const from = this.cursor ?? this.zoomed;
    if (!scene?.graph.root.total || !from || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key.startsWith("Arrow")) {
      const box = (this.cursor = this.neighbour(scene.graph, from, event.key) ?? from);
      const isInSight = box.x < scene.span[1] && box.x + box.total > scene.span[0];
      if (!isInSight) this.choose(box);
      this.reveal(box.depth, 0);
      if (scene.scroll !== this.scroll) this.draw();
      this.point(box);
    } else if (event.key === "Enter") {
      this.choose(from);
    } else if (["+", "=", "-"].includes(event.key)) {
      const [left, right] = edges(scene, from);
      const at = (left + right) / 2 / scene.width;
      this.move(scene, event.key === "-" ? KEY_ZOOM : 1 / KEY_ZOOM, at, at);
    } else {
      return;
    }
    event.preventDefault();
  }
}
