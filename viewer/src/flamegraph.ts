/** Adds zoom and search to the SVG that src/formats/flamegraph.c draws. */

import { asksForSearch, element } from "./dom";
import { matcherFor } from "./search";
import { fit, percent } from "./wording";

const SVG = "http://www.w3.org/2000/svg";
const NARROWEST_LABEL = 24;

interface Box {
  readonly group: SVGGElement;
  readonly rect: Element;
  readonly label: Element;
  readonly title: string;
  readonly name: string;
  /** In samples. */
  readonly start: number;
  readonly samples: number;
  /** In pixels. */
  readonly top: number;
}

function part(id: string): Element {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the picture has no #${id}`);
  return found;
}

function readBox(group: SVGGElement): Box {
  const [heading, rect, label] = Array.from(group.children);
  const title = heading.textContent;
  return {
    group,
    rect,
    label,
    title,
    name: title.slice(0, title.lastIndexOf(" (")),
    start: Number(group.dataset.start),
    samples: Number(group.dataset.samples),
    top: Number(rect.getAttribute("y")),
  };
}

function textMeasurer(sample: Element): (text: string) => number {
  const context = element("canvas").getContext("2d");
  const { fontSize, fontFamily } = getComputedStyle(sample);
  if (!context) return (text) => text.length * 7;
  context.font = `${fontSize} ${fontFamily}`;
  return (text) => context.measureText(text).width;
}

class Picture {
  private readonly frames = part("frames");
  /** Each is followed by its descendants. */
  private readonly boxes = Array.from(this.frames.querySelectorAll("g"), readBox);
  private readonly measure = textMeasurer(this.frames);
  private readonly details = element("div", { id: "details" });
  private readonly result = element("output", { id: "matched" });
  private readonly reset = element("button", { id: "reset" }, "Reset zoom");
  private readonly input = element("input", {
    id: "search",
    type: "search",
    placeholder: "Search (regular expression)",
    "aria-label": "Search",
    spellcheck: "false",
  });
  private zoomed = this.boxes[0];

  start(): void {
    const controls = document.createElementNS(SVG, "foreignObject");
    controls.id = "controls";
    controls.append(element("div", { id: "bar" }, this.result, this.reset, this.input));
    controls.append(this.details);
    part("header").append(controls);

    const root = document.documentElement;
    root.removeAttribute("viewBox");
    root.setAttribute("width", "100%");
    this.followPointer();
    this.followControls();
    this.zoomTo(this.boxes[0]);
  }

  private followPointer(): void {
    const byGroup = new Map<unknown, Box>(this.boxes.map((box) => [box.group, box]));
    const boxOf = ({ target }: Event) => byGroup.get((target as Element).parentNode);
    this.frames.addEventListener("click", (event) => {
      this.zoomTo(boxOf(event) ?? this.zoomed);
    });
    document.addEventListener("mouseover", (event) => {
      const box = boxOf(event);
      this.details.textContent = box?.title ?? "";
      part("legend").classList.toggle("hidden", Boolean(box));
    });
  }

  private followControls(): void {
    addEventListener("resize", () => {
      this.zoomTo(this.zoomed);
    });
    addEventListener("scroll", () => {
      part("header").setAttribute("transform", `translate(0 ${String(scrollY)})`);
    });
    this.reset.addEventListener("click", () => {
      this.zoomTo(this.boxes[0]);
    });
    this.input.addEventListener("input", () => {
      this.search();
    });
    document.addEventListener("keydown", (event) => {
      if (asksForSearch(event)) {
        event.preventDefault();
        this.input.focus();
      } else if (event.key === "Escape") {
        const searching = this.input.value !== "";
        this.input.value = "";
        this.input.blur();
        this.zoomTo(searching ? this.zoomed : this.boxes[0]);
      }
    });
  }

  private zoomTo(zoomed: Box): void {
    this.zoomed = zoomed;
    this.reset.hidden = zoomed === this.boxes[0];
    const margin = Number(this.frames.getAttribute("x"));
    const width = Math.max(document.documentElement.clientWidth - 2 * margin, 0);
    this.frames.setAttribute("width", String(width));
    const across = (position: number) =>
      Math.min(Math.max((position - zoomed.start) / zoomed.samples, 0), 1);
    for (const box of this.boxes) {
      const left = across(box.start);
      const share = across(box.start + box.samples) - left;
      box.group.classList.toggle("hidden", share === 0);
      box.group.classList.toggle("caller", box.top < zoomed.top);
      if (share) this.place(box, left, share, share * width);
    }
    this.search();
  }

  private place({ rect, label, name }: Box, left: number, share: number, pixels: number): void {
    rect.setAttribute("x", `${String(100 * left)}%`);
    rect.setAttribute("width", `${String(100 * share)}%`);
    rect.classList.toggle("thin", pixels < 3);
    label.setAttribute("x", `${String(100 * left)}%`);
    const room = pixels - 2 * Number(label.getAttribute("dx"));
    label.textContent = pixels < NARROWEST_LABEL ? "" : fit(name, room, this.measure);
  }

  private search(): void {
    const query = this.input.value;
    const matches = matcherFor(query);
    const { start, samples, top } = this.zoomed;
    let matched = 0;
    let countedUntil = start;
    for (const box of this.boxes) {
      const bare = box.name.replace(/ \([^()]*\)$/, "");
      const marked = query !== "" && box !== this.boxes[0] && (matches(box.name) || matches(bare));
      box.group.classList.toggle("match", marked);
      if (marked && box.top >= top && box.start >= countedUntil && box.start < start + samples) {
        matched += box.samples;
        countedUntil = box.start + box.samples;
      }
    }
    this.frames.classList.toggle("searching", query !== "");
    const text = matched ? `${percent(matched, samples)} matched` : "No match";
    this.result.textContent = query && text;
  }
}

if (part("frames").childElementCount) new Picture().start();
