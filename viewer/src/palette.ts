/** Frame colours. Hue and lightness give the kind of code, and the shade tells neighbours apart. */

import type { Func } from "./data";
import { element } from "./dom";

/** In the order of `enum frame_category`, and then our own. theme.css has `--KEY` for each. */
export const CATEGORIES = [
  { key: "own", name: "Own code" },
  { key: "library", name: "Library" },
  { key: "native", name: "Native" },
  { key: "kernel", name: "Kernel" },
  { key: "java", name: "Java" },
  { key: "marker", name: "Marker" },
  { key: "waiting", name: "Waiting" },
] as const;

/** How much of the page's colour is mixed in. */
const SHADES = [0, 0.07, 0.14];
const FADED = 0.62;
const THIN = 0.25;

type Colour = readonly number[];

function mix(colour: Colour, other: Colour, share: number): Colour {
  return colour.map((part, index) => Math.round(part + (other[index] - part) * share));
}

function css(colour: Colour): string {
  return `rgb(${colour.join()})`;
}

/** As ImageData holds it. */
function pixel(colour: Colour): number {
  return new Uint32Array(Uint8Array.of(...colour, 255).buffer)[0];
}

/** The canvas cannot use CSS variables, so this holds their values under the present theme. */
export class Palette {
  private readonly style = getComputedStyle(document.documentElement);
  private readonly page = this.parse("page");
  private readonly colours = CATEGORIES.map(({ key }) => this.parse(key));
  private readonly fills = this.colours.map((colour) =>
    SHADES.map((shade) => css(mix(colour, this.page, shade))),
  );

  readonly text = this.value("text");
  readonly muted = this.value("muted");
  readonly line = this.value("line");
  readonly accent = this.value("accent");
  readonly match = this.value("match");
  readonly matchText = this.value("match-text");
  readonly font = `12px ${this.value("sans")}`;
  readonly plain = this.colours.map(css);
  readonly faded = this.colours.map((colour) => css(mix(colour, this.page, FADED)));
  readonly thinPixels = this.colours.map((colour) => pixel(mix(colour, this.page, THIN)));
  readonly fadedPixels = this.colours.map((colour) => pixel(mix(colour, this.page, FADED)));
  readonly matchPixel = pixel(this.parse("match"));

  value(name: string): string {
    return this.style.getPropertyValue(`--${name}`).trim();
  }

  /** The bundler shortens #ffffff to #fff. */
  private parse(name: string): Colour {
    const digits = this.value(name).slice(1);
    const long = digits.length === 3 ? digits.replace(/./g, "$&$&") : digits;
    return [0, 2, 4].map((at) => parseInt(long.slice(at, at + 2), 16));
  }

  fill({ name, category }: Func): string {
    let hash = 0;
    for (let index = 0; index < Math.min(name.length, 32); index++) {
      hash = (hash * 31 + name.charCodeAt(index)) % 65521;
    }
    return this.fills[category][hash % SHADES.length];
  }
}

export function swatch(category: number): HTMLElement {
  const { key, name } = CATEGORIES[category];
  return element("span", { class: "swatch", style: `background: var(--${key})`, title: name });
}
