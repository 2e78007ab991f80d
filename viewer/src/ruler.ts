/** The timeline's scale, and choosing a range of time on it with the pointer or the keys. */

import { clamp, element, followDrag, prepare } from "./dom";
import type { Model } from "./model";
import type { Span } from "./state";
import { hideTooltip } from "./tooltip";
import type { Axis } from "./tracks";
import { moment } from "./wording";

const HEIGHT = 22;
const TICK_ROOM = 76;
const GRIP = 5;
const KEY_STEPS = 20;

/** With more stacks or cells than this, a drag filters when it ends, not as it goes. */
const LIVE_LIMIT = 150_000;

function tickSeconds(least: number): number {
  const power = 10 ** Math.floor(Math.log10(least));
  const round = [power, 2 * power, 5 * power, 10 * power];
  const clock = [10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];
  return (least > 10 ? clock : round).find((it) => it >= least) ?? Math.ceil(least / 86400) * 86400;
}

export class Ruler {
  private readonly canvas = element("canvas");
  readonly element = element(
    "div",
    { id: "ruler", class: "plot", tabindex: "0", role: "application" },
    this.canvas,
  );
  private readonly marked = element("div", { id: "marked", hidden: "" });
  /** Lies over all the tracks. */
  readonly overlay = element("div", { class: "overlay" }, this.marked);

  constructor(
    private readonly model: Model,
    private readonly axis: () => Axis,
  ) {
    this.element.ariaLabel = "Time range. Arrows move it, and with Shift they resize it.";
    this.element.addEventListener("keydown", (event) => this.takeKey(event));
  }

  draw(): void {
    const axis = this.axis();
    const palette = this.model.palette();
    const context = prepare(this.canvas, axis.width, HEIGHT);
    const [from, to] = axis.steps.map((step) => step * axis.stepSeconds);
    const tick = tickSeconds(Math.max(((to - from) * TICK_ROOM) / axis.width, axis.stepSeconds));
    context.font = palette.font.replace("12px", "11px");
    for (let index = Math.ceil(from / tick); index * tick < to; index++) {
      const x = Math.round(axis.x((index * tick) / axis.stepSeconds));
      const text = moment(index * tick, tick);
      context.fillStyle = palette.line;
      context.fillRect(x, 4, 1, HEIGHT);
      context.fillStyle = palette.muted;
      if (x + 4 + context.measureText(text).width < axis.width) context.fillText(text, x + 4, 15);
    }
    this.overlay.style.cssText = `left:${this.element.offsetLeft}px;width:${axis.width}px`;
    this.mark(this.model.steps());
  }

  private mark(steps: Span | null): void {
    this.marked.hidden = !steps;
    if (!steps) return;
    const axis = this.axis();
    const [left, right] = steps.map((step) => clamp(Math.round(axis.x(step)), -2, axis.width + 2));
    this.marked.style.cssText = `left:${left}px;width:${right - left}px`;
  }

  private choose(steps: Span, gesture: string): void {
    const { stepSeconds } = this.model.profile;
    this.model.store.update({ range: [steps[0] * stepSeconds, steps[1] * stepSeconds] }, gesture);
  }

  x(event: MouseEvent): number {
    return event.clientX - this.element.getBoundingClientRect().left;
  }

  /** The other end of the range, if the pointer is at one. */
  anchorFor(event: MouseEvent): number | undefined {
    const steps = this.model.steps();
    const end =
      steps?.findIndex((step) => Math.abs(this.axis().x(step) - this.x(event)) <= GRIP) ?? -1;
    return end < 0 ? undefined : steps?.[1 - end];
  }

  /** A drag marks a range or moves one of its ends, and a click puts `clicked` for it. */
  press(press: PointerEvent, clicked: Span | null): void {
    const axis = this.axis();
    const { nodes, cells } = this.model.profile;
    const stepAt = (event: MouseEvent) =>
      clamp(Math.round(axis.step(this.x(event))), ...axis.steps);
    const anchor = this.anchorFor(press) ?? stepAt(press);
    const gesture = `drag ${press.timeStamp}`;
    let steps: Span = [anchor, anchor + 1];
    const move = (event: PointerEvent) => {
      const [from, to] = [anchor, stepAt(event)].sort((one, other) => one - other);
      steps = [from, Math.max(to, from + 1)];
      hideTooltip();
      if (nodes.parent.length + cells.step.length < LIVE_LIMIT) this.choose(steps, gesture);
      else this.mark(steps);
    };
    followDrag(press, move, (moved) =>
      moved ? this.choose(steps, gesture) : this.model.store.update({ range: clicked }),
    );
  }

  private takeKey(event: KeyboardEvent): void {
    if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
    event.preventDefault();
    const [first, end] = this.axis().steps;
    const stride = Math.ceil((end - first) / KEY_STEPS);
    const move = event.key === "ArrowLeft" ? -stride : stride;
    const [from, to] = this.model.steps() ?? [first - move, first - move + stride];
    const start = clamp(from + move, first, end - (to - from));
    const resizes = event.shiftKey && this.model.steps();
    this.choose(
      resizes ? [from, clamp(to + move, from + 1, end)] : [start, start + to - from],
      "keys",
    );
  }
}
