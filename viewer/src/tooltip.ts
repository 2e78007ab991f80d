/** The one tooltip. Screen readers hear it, which is how they follow the keys through a graph. */

import type { Func } from "./data";
import { clamp, element } from "./dom";
import { swatch } from "./palette";

const GAP = 14;
const tooltip = element("div", { id: "tooltip", role: "status", hidden: "" });

/** A function's name, and where it is. */
export function heading({ name, category }: Func, place: string): HTMLElement[] {
  return [
    element("div", { class: "name" }, swatch(category), name),
    element("div", { class: "place" }, place),
  ];
}

export function figures(rows: readonly (readonly string[])[]): HTMLElement {
  const row = ([title, ...cells]: readonly string[]) =>
    element("tr", {}, element("th", {}, title), ...cells.map((cell) => element("td", {}, cell)));
  return element("table", {}, ...rows.map(row));
}

/** A name, and its figure at the right. */
export function entry(name: readonly (Node | string)[], figure: string): HTMLElement {
  const share = element("span", { class: "share" }, figure);
  return element("div", { class: "entry" }, element("span", {}, ...name), share);
}

/** Beside a point of the viewport. */
export function showTooltip(x: number, y: number, ...content: Node[]): void {
  if (!tooltip.isConnected) document.body.append(tooltip);
  tooltip.replaceChildren(...content);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = clamp(x + GAP, 0, document.documentElement.clientWidth - width - 4);
  const top = y + GAP + height < innerHeight ? y + GAP : Math.max(y - GAP - height, 0);
  tooltip.style.translate = `${Math.round(left)}px ${Math.round(top)}px`;
}

export function hideTooltip(): void {
  tooltip.hidden = true;
}
