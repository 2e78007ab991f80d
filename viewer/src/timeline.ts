/**
 * The phases, all samples over time, the counters and the memory, above the list of tracks.
 */

import type { Curve } from "./data";
import { button, clamp, element, onResize } from "./dom";
import { memoryRows, shownPart } from "./memory_rows";
import { derived, type Model } from "./model";
import { phaseRow } from "./phases";
import { Ruler } from "./ruler";
import { has, type Span } from "./state";
import { hideTooltip, showTooltip } from "./tooltip";
import { TrackList } from "./track_list";
import {
  Axis,
  counterAmount,
  counterTitle,
  describeCurves,
  drawCurves,
  findMatchingNodes,
  highest,
  type Row,
  rowLabel,
  samplesPlot,
} from "./tracks";
import { amount, moment } from "./wording";

const OVERVIEW_HEIGHT = 30;
const COUNTER_HEIGHT = 24;

/** The steps that hold samples or counters. */
function extent({ profile, hasMemory }: Model): Span {
  const { origins, cells, curves, usages, stepSeconds, summary } = profile;
  let [from, to] = [Infinity, 0];
  if (hasMemory || summary.phases) {
    for (const { seconds, end } of usages) {
      from = Math.min(from, Math.floor((seconds.at(0) ?? Infinity) / stepSeconds));
      to = Math.max(to, Math.ceil(end / stepSeconds));
    }
    for (const { start_seconds: start } of summary.phases ?? [])
      from = Math.min(from, Math.floor(start / stepSeconds));
  }
  for (const { first, end } of origins) {
    if (first < end)
      [from, to] = [Math.min(from, cells.step[first]), Math.max(to, cells.step[end - 1] + 1)];
  }
  for (const { points } of curves) {
    from = Math.min(from, Math.floor(points[0] / stepSeconds));
    to = Math.max(to, Math.ceil(points[points.length - 3] / stepSeconds));
  }
  /* Sampling begins a moment after the clock, and the scale reads better from 0. */
  return [from < to / 10 || from > to ? 0 : from, to];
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
    /* The tracks of processes have it. */
    if (name === "peak_rss_bytes" && model.hasMemory) continue;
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
  private readonly phases = element("div", { id: "phases" });
  private readonly memory = element("div", { id: "memory" });
  private readonly list: TrackList;
  private readonly controls: ReturnType<Timeline["makeControls"]>;
  private readonly rows = new WeakMap<Element, Row>();

  constructor(private readonly model: Model) {
    this.whole = extent(model);
    this.ruler = new Ruler(model, this.axis);
    this.list = new TrackList(model, this.axis, this.matching, (row) => this.place(row));
    this.controls = this.makeControls();
    const head = element("div", { class: "track head" }, this.controls.scale, this.ruler.element);
    const body = element(
      "div",
      { class: "body" },
      head,
      this.phases,
      this.pinned,
      this.memory,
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
    body.addEventListener("pointerdown", (event) => {
      const plot = this.plotOf(event);
      if (event.button || !plot) return;
      this.ruler.press(event, this.rows.get(plot)?.rangeAt?.(this.ruler.x(event)) ?? null);
    });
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
    const step = amount(profile.stepSeconds * 1e9, "nanoseconds");
    const note = element(
      "span",
      { id: "coarsened" },
      `Time is coarsened to steps of ${step}; every stack is kept.`,
    );
    const foot = element(
      "div",
      { class: "foot" },
      ...this.list.choices,
      ...(profile.coarsened ? [note] : []),
    );
    foot.hidden = !foot.children.length;
    return {
      zoomIn,
      zoomOut,
      hint,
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

  private place(row: Row): HTMLElement {
    const plot = element("div", { class: "plot" }, row.plot);
    this.rows.set(plot, row);
    return element("div", { class: `track ${row.name ?? ""}` }, row.label, plot);
  }

  private readonly showMemory = derived(
    () => [
      this.axis(),
      this.model.state.where,
      this.model.state.range,
      this.model.memorySize(),
      this.model.palette(),
    ],
    (axis) => {
      const { model } = this;
      const placed = (rows: Row[]) => rows.map((row) => this.place(row));
      this.phases.replaceChildren(...placed(phaseRow(model, axis, shownPart(model).usage)));
      this.memory.replaceChildren(...placed(memoryRows(model, axis)));
    },
  );

  private readonly showPinned = derived(
    () => [
      this.axis(),
      this.model.origins(),
      this.model.amounts(),
      this.matching(),
      this.model.palette(),
    ],
    (axis, origins) => {
      const { view, state } = this.model;
      const ofSamples = state.where.length ? "Chosen samples" : "All samples";
      const title = view.ofAllocations
        ? "When allocated"
        : view.name === "growth"
          ? "When gained"
          : ofSamples;
      const overview = samplesPlot(this.model, axis, OVERVIEW_HEIGHT, origins, this.matching());
      this.pinned.replaceChildren(this.place({ label: rowLabel(title, ""), ...overview }));
      for (const [name, curves] of findCurves(this.model)) {
        const canvas = drawCurves(this.model, axis, COUNTER_HEIGHT, curves);
        const most = curves.length ? counterAmount(name, highest(curves)) : "";
        const label = rowLabel(counterTitle(name), most);
        const describe = (x: number) => describeCurves(curves, axis.secondsAt(x)[0]);
        this.pinned.append(this.place({ name: "counter", label, plot: canvas, describe }));
      }
    },
  );

  private plotOf(event: MouseEvent): Element | null {
    return event.target instanceof Element ? event.target.closest(".plot") : null;
  }

  private point(event: MouseEvent): void {
    const plot = this.plotOf(event);
    const describe = plot && this.rows.get(plot)?.describe;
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
    showTooltip(event.clientX, event.clientY, time, ...describe(Math.floor(this.ruler.x(event))));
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
    this.showMemory();
    this.list.update();
  }

  private readonly drawRuler = derived(
    () => [this.axis(), this.model.steps(), this.model.palette()],
    () => this.ruler.draw(),
  );
}
