/**
 * All samples over time, the counters, and a track for each process, thread or value of a label.
 */

import { dropdown } from "./controls";
import type { Curve, Profile } from "./data";
import { conditionText, type Dimension, EACH_THREAD } from "./dimensions";
import { button, clamp, element, onResize } from "./dom";
import { derived, type Model } from "./model";
import { Ruler } from "./ruler";
import { type Condition, has, type Span, toggled } from "./state";
import { hideTooltip, showTooltip } from "./tooltip";
import {
  Axis,
  counterAmount,
  counterTitle,
  describeCurves,
  describeSamples,
  drawCurves,
  drawSamples,
} from "./tracks";
import { findMatchingNodes, highest } from "./tracks";
import { VirtualList } from "./virtual_list";
import { amount, count, moment } from "./wording";

const OVERVIEW_HEIGHT = 30;
const COUNTER_HEIGHT = 24;
const TRACK_HEIGHT = 19;

interface Track {
  readonly condition: Condition;
  readonly origins: number[];
  readonly cost: number;
}

/** The steps that hold samples or counters. */
function extent({ origins, cells, curves, stepSeconds }: Profile): Span {
  let [from, to] = [Infinity, 0];
  for (const { first, end } of origins) {
    if (first < end)
      [from, to] = [Math.min(from, cells.step[first]), Math.max(to, cells.step[end - 1] + 1)];
  }
  for (const { points } of curves) {
    from = Math.min(from, Math.floor(points[0] / stepSeconds));
    to = Math.max(to, Math.ceil(points[points.length - 3] / stepSeconds));
  }
  /* Sampling begins a moment after the clock, and the scale reads better from 0. */
  return [from < to / 10 ? 0 : from, to];
}

function findTracks(model: Model, dimension: Dimension, busiestFirst: boolean): Track[] {
  const origins = model.originsWhere(model.state.where, dimension.key);
  const costs = model.totalsBy(dimension, origins);
  const all = dimension.values.map((value, index): Track => ({
    condition: [dimension.key, value],
    origins: [],
    cost: costs[index],
  }));
  for (const origin of origins) all[dimension.ofOrigin[origin]].origins.push(origin);
  const tracks = all.filter((track) => track.origins.length);
  return busiestFirst ? tracks.sort((one, other) => other.cost - one.cost) : tracks;
}

/**
 * A curve is left out if none of the chosen samples agree with its labels, or a filter does not.
 */
function findCurves(model: Model): Map<string, Curve[]> {
  const { where } = model.state;
  const pids = new Set(
    model.origins().map((index) => processOf(model.profile.origins[index].labels)),
  );
  const byName = new Map<string, Curve[]>();
  for (const curve of model.profile.curves) {
    const { labels, name } = curve;
    const agrees = labels.has("pid")
      ? pids.has(processOf(labels))
      : where.every(([key]) => !labels.has(key) || has(where, [key, labels.get(key) ?? ""]));
    if (!byName.has(name)) byName.set(name, []);
    if (agrees || !where.length) byName.get(name)?.push(curve);
  }
  return byName;
}

function processOf(labels: Curve["labels"]): string {
  return JSON.stringify(["host", "container", "rank", "pid"].map((key) => labels.get(key)));
}

export class Timeline {
  readonly element: HTMLElement;
  private readonly whole: Span;
  private readonly ruler: Ruler;
  private readonly pinned = element("div", { class: "pinned" });
  private readonly list = new VirtualList({ id: "tracks", tabindex: "-1" }, TRACK_HEIGHT);
  private readonly controls: ReturnType<Timeline["makeControls"]>;
  private readonly describers = new WeakMap<Element, (steps: Span, seconds: number) => Node[]>();

  constructor(private readonly model: Model) {
    this.whole = extent(model.profile);
    this.ruler = new Ruler(model, this.axis);
    this.controls = this.makeControls();
    const head = element("div", { class: "track head" }, this.controls.scale, this.ruler.element);
    const body = element(
      "div",
      { class: "body" },
      head,
      this.pinned,
      this.list.element,
      this.ruler.overlay,
    );
    this.element = element(
      "section",
      { id: "timeline", "aria-label": "Timeline" },
      body,
      this.controls.foot,
    );
    /* Imported profiles may have no times. */
    this.element.hidden = !(this.whole[1] - this.whole[0] > 1);
    onResize(this.ruler.element, () => this.update());
    body.addEventListener(
      "pointerdown",
      (event) => !event.button && this.plotOf(event) && this.ruler.press(event),
    );
    body.addEventListener("pointermove", (event) => event.buttons || this.point(event));
    body.addEventListener("pointerleave", hideTooltip);
  }

  private makeControls() {
    const { model } = this;
    const { store, profile } = model;
    const zoomIn = button(
      { id: "zoom-time", class: "link" },
      () => store.update({ window: model.state.range }),
      "Zoom to range",
    );
    const zoomOut = button(
      { id: "all-time", class: "link" },
      () => store.update({ window: null }),
      "Show all",
    );
    const hint = element("span", {}, "Drag to choose a time");
    const fold = button({ id: "fold", class: "link" }, () =>
      store.update({ hideTracks: !model.state.hideTracks }),
    );
    const by = dropdown(
      "track-by",
      "by",
      model.choices().map(({ key, title }) => [key, title]),
      (tracks) => store.update({ tracks }),
    );
    const orders: Condition[] = [
      ["", "in order of name"],
      ["1", "busiest first"],
    ];
    const order = dropdown("track-order", "", orders, (value) => {
      this.list.reveal(0);
      store.update({ busiestFirst: Boolean(value) });
    });
    order.select.ariaLabel = "Order of tracks";
    const step = amount(profile.stepSeconds * 1e9, "nanoseconds");
    const note = element(
      "span",
      { id: "coarsened" },
      `Time is coarsened to steps of ${step}; every stack is kept.`,
    );
    const choices = model.choices().length ? [fold, by.element, order.element] : [];
    const foot = element(
      "div",
      { class: "foot" },
      ...choices,
      ...(profile.coarsened ? [note] : []),
    );
    foot.hidden = !foot.children.length;
    return {
      zoomIn,
      zoomOut,
      hint,
      fold,
      by,
      order,
      foot,
      scale: element("div", { class: "label" }, hint, zoomIn, zoomOut),
    };
  }

  private readonly axis = derived(
    () => [this.model.state.window, this.ruler.element.clientWidth],
    (window, width) => {
      const [from, to] = (this.model.inSteps(window) ?? this.whole).map((step) =>
        clamp(step, ...this.whole),
      );
      return new Axis(from < to ? [from, to] : this.whole, width, this.model.profile.stepSeconds);
    },
  );

  private readonly matching = derived(
    () => [this.model.items(), this.model.matchingKeys()],
    (items, matches) => matches && findMatchingNodes(this.model.profile, items.keys, matches),
  );

  private readonly tracks = derived(
    () => [
      this.model.origins(),
      this.model.steps(),
      this.dimension(),
      this.model.state.busiestFirst,
    ],
    (_origins, _steps, dimension, busiestFirst) =>
      dimension ? findTracks(this.model, dimension, busiestFirst) : [],
  );

  private dimension(): Dimension | undefined {
    const choices = this.model.choices();
    const named = (wanted: string) => choices.find(({ key }) => key === wanted);
    return named(this.model.state.tracks) ?? named(EACH_THREAD);
  }

  private row(
    label: HTMLElement,
    canvas: HTMLCanvasElement,
    describe: (steps: Span, seconds: number) => Node[],
  ): HTMLElement {
    const plot = element("div", { class: "plot" }, canvas);
    this.describers.set(plot, describe);
    return element("div", { class: "track" }, label, plot);
  }

  private samplesRow(label: HTMLElement, origins: readonly number[], height: number): HTMLElement {
    const canvas = drawSamples(this.model, this.axis(), height, origins, this.matching());
    return this.row(label, canvas, (steps) => describeSamples(this.model, origins, steps));
  }

  private readonly showPinned = derived(
    () => [this.axis(), this.model.origins(), this.matching(), this.model.palette()],
    (axis, origins) => {
      const label = (name: string, figure: string) =>
        element(
          "div",
          { class: "label" },
          element("span", { title: name }, name),
          element("small", {}, figure),
        );
      const title = this.model.state.where.length ? "Chosen samples" : "All samples";
      this.pinned.replaceChildren(this.samplesRow(label(title, ""), origins, OVERVIEW_HEIGHT));
      for (const [name, curves] of findCurves(this.model)) {
        const canvas = drawCurves(this.model, axis, COUNTER_HEIGHT, curves);
        const most = curves.length ? counterAmount(name, highest(curves)) : "";
        const row = this.row(label(counterTitle(name), most), canvas, (_, seconds) =>
          describeCurves(curves, seconds),
        );
        row.classList.add("counter");
        this.pinned.append(row);
      }
    },
  );

  /** A click shows that track alone, and with Ctrl or Shift adds it to those shown. */
  private choose(condition: Condition, adds: boolean): void {
    const { where } = this.model.state;
    const others = where.filter((it) => adds || it[0] !== condition[0] || it[1] === condition[1]);
    this.model.store.update({
      where:
        others.length < where.length && has(where, condition) ? others : toggled(others, condition),
    });
  }

  private trackRow(tracks: readonly Track[], index: number): HTMLElement {
    const { condition, origins, cost } = tracks[index];
    const { where } = this.model.state;
    const name = conditionText(...condition);
    const attributes = {
      class: "label",
      type: "button",
      title: name,
      "aria-pressed": String(has(where, condition)),
    };
    const label = element(
      "button",
      attributes,
      element("span", {}, name),
      element("small", {}, this.model.amount(cost)),
    );
    label.addEventListener("click", (event) => {
      this.choose(condition, event.ctrlKey || event.metaKey || event.shiftKey);
      this.list.row(index)?.querySelector("button")?.focus();
    });
    const row = this.samplesRow(label, origins, TRACK_HEIGHT - 3);
    row.classList.toggle(
      "left-out",
      where.some(([key]) => key === condition[0]) && !has(where, condition),
    );
    return row;
  }

  private readonly showTracks = derived(
    () => [
      this.tracks(),
      this.model.state.hideTracks,
      this.axis(),
      this.matching(),
      this.model.palette(),
    ],
    (tracks, hidden) => {
      const { fold, by, order } = this.controls;
      this.list.element.hidden = by.element.hidden = order.element.hidden = hidden;
      this.list.show(hidden ? 0 : tracks.length, (index) => this.trackRow(tracks, index));
      fold.textContent = `${count(tracks.length)} ${tracks.length === 1 ? "track" : "tracks"}`;
      fold.ariaExpanded = String(!hidden);
      by.select.value = this.dimension()?.key ?? "";
      order.select.value = this.model.state.busiestFirst ? "1" : "";
    },
  );

  private plotOf(event: MouseEvent): Element | null {
    return event.target instanceof Element ? event.target.closest(".plot") : null;
  }

  private point(event: MouseEvent): void {
    const plot = this.plotOf(event);
    const describe = plot && this.describers.get(plot);
    this.element.classList.toggle("gripping", this.ruler.anchorFor(event) !== undefined);
    if (!describe) {
      hideTooltip();
      return;
    }
    const axis = this.axis();
    const seconds = axis.step(this.ruler.x(event)) * axis.stepSeconds;
    const time = element(
      "div",
      { class: "place" },
      moment(seconds, axis.stepsPerBar * axis.stepSeconds),
    );
    showTooltip(
      event.clientX,
      event.clientY,
      time,
      ...describe(axis.barAt(this.ruler.x(event)), seconds),
    );
  }

  update(): void {
    if (!this.ruler.element.clientWidth) return;
    const { range, window } = this.model.state;
    const { hint, zoomIn, zoomOut } = this.controls;
    zoomIn.hidden = !range || String(range) === String(window);
    zoomOut.hidden = !window;
    hint.hidden = !zoomIn.hidden || !zoomOut.hidden;
    this.drawRuler();
    this.showPinned();
    this.showTracks();
  }

  private readonly drawRuler = derived(
    () => [this.axis(), this.model.steps(), this.model.palette()],
    () => this.ruler.draw(),
  );
}
