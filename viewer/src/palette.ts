/** Frame colours. The hue gives the kind of code, and the shade tells neighbours apart. */

import type { Func } from "./data";
import { element } from "./dom";

/** In the order of `enum frame_category`. report.css has `--KEY-0` to `--KEY-3` for each. */
export const CATEGORIES = [
  { key: "own", name: "Own code" },
  { key: "library", name: "Library" },
  { key: "native", name: "Native" },
  { key: "kernel", name: "Kernel" },
  { key: "java", name: "Java" },
  { key: "marker", name: "Marker" },
] as const;

const SHADES = 4;

/** The canvas cannot use CSS variables, so this holds their values under the present theme. */
export class Palette {
  readonly text: string;
  readonly match: string;
  readonly matchText: string;
  readonly font: string;
  private readonly fills: string[][];

  constructor() {
    const style = getComputedStyle(document.documentElement);
    const value = (name: string) => style.getPropertyValue(`--${name}`).trim();
    this.text = value("frame-text");
    this.match = value("match");
    this.matchText = value("match-text");
    this.font = `12px ${value("sans")}`;
    this.fills = CATEGORIES.map(({ key }) =>
      Array.from({ length: SHADES }, (_, shade) => value(`${key}-${String(shade)}`)),
    );
  }

  fill({ name, category }: Func): string {
    let hash = 0;
    for (let index = 0; index < Math.min(name.length, 32); index++) {
      hash = (hash * 31 + name.charCodeAt(index)) % 65521;
    }
    return this.fills[category][hash % SHADES];
  }
}

export function swatch(category: number): HTMLElement {
  const { key, name } = CATEGORIES[category];
  return element("span", { class: "swatch", style: `background: var(--${key}-0)`, title: name });
}
