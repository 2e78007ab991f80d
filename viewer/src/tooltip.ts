/** The card that describes one frame. */

import { frameAt, NO_NODE, ROOT } from "./data";
import { element } from "./dom";
import { swatch } from "./palette";
import type { State } from "./state";
import { duration, percent, place, samples } from "./wording";

const EDGE = 8;

export class Tooltip {
  readonly card = element("div", { id: "tooltip", role: "status", hidden: "" });

  constructor(private readonly state: State) {
    state.watch(["view", "zoom"], () => {
      this.hide();
    });
  }

  hide(): void {
    this.card.hidden = true;
  }

  /** Puts the card's top left corner at the point, or as near as the window allows. */
  show(node: number, x: number, y: number): void {
    this.card.hidden = node === NO_NODE;
    if (node === NO_NODE) return;
    const { profile, layout } = this.state;
    const { func, line } = frameAt(profile, node);
    this.card.replaceChildren(
      element("div", { class: "name" }, swatch(func.category), func.name),
      element("div", { class: "place" }, place(func.file, line)),
      element(
        "table",
        {},
        this.row("Total", layout.total[node]),
        this.row("Self", layout.view.self[node]),
      ),
    );
    const { offsetWidth, offsetHeight } = this.card;
    const left = Math.max(Math.min(x, innerWidth - offsetWidth - EDGE), 0);
    const top = y + offsetHeight + EDGE > innerHeight ? Math.max(y - offsetHeight - 30, 0) : y;
    this.card.style.transform = `translate(${String(left)}px, ${String(top)}px)`;
  }

  private row(name: string, value: number): HTMLElement {
    const { rate } = this.state.profile.summary;
    return element(
      "tr",
      {},
      element("th", {}, name),
      element("td", { class: "share" }, percent(value, this.state.layout.total[ROOT])),
      element("td", {}, samples(value)),
      element("td", {}, rate ? duration(value / rate) : ""),
    );
  }
}
