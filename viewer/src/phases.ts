/** The band of a job's named phases, such as download and imports. A click chooses one's time. */

import { clamp, element } from "./dom";
import type { Usage } from "./memory";
import type { Model } from "./model";
import { figures } from "./tooltip";
import { type Axis, type Row, rowLabel } from "./tracks";
import { duration, moment } from "./wording";

export function phaseRow(model: Model, axis: Axis, usage: Usage | undefined): Row[] {
  const phases = (model.profile.summary.phases ?? []).filter(
    ({ recording }) => (recording ?? usage?.recording) === usage?.recording,
  );
  if (!phases.length) return [];
  const band = element("div", { class: "band" });
  for (const { name, start_seconds: start, end_seconds: end } of phases) {
    const [left, right] = [start, end].map((it) => clamp(axis.xAt(it), 0, axis.width));
    if (left === right) continue;
    const style = `left:${left}px;width:${Math.max(right - left - 1, 1)}px`;
    const text = element("span", {}, name, element("small", {}, ` ${duration(end - start)}`));
    band.append(element("div", { style }, right - left > 24 ? text : ""));
  }
  const phaseAt = (x: number) =>
    phases.find((it) => axis.xAt(it.start_seconds) < x + 1 && x < axis.xAt(it.end_seconds));
  const describe = (x: number) => {
    const phase = phaseAt(x);
    if (!phase) return [element("div", {}, "No phase")];
    const { name, start_seconds: start, end_seconds: end } = phase;
    const rows = [
      ["Began", moment(start, 0.01)],
      ["Took", duration(end - start)],
    ];
    return [element("div", { class: "name" }, name), figures(rows)];
  };
  const rangeAt = (x: number) => {
    const phase = phaseAt(x);
    return phase ? ([phase.start_seconds, phase.end_seconds] as const) : null;
  };
  const label = rowLabel(usage?.name ? `Phases · ${usage.name}` : "Phases", "");
  return [{ name: "phases", label, plot: band, describe, rangeAt }];
}
