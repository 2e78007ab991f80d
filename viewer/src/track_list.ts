/** A track for each thread, process or value of a label, or for each process's memory. */

import { dropdown } from "./controls";
import {
  conditionText,
  type Dimension,
  EACH_PROCESS,
  EACH_THREAD,
  PROCESS_MEMORY,
} from "./dimensions";
import { button, element } from "./dom";
import {
  describeLives,
  drawLives,
  findLifeTracks,
  highestLife,
  killOf,
  type LifeTrack,
  processKey,
} from "./lives";
import { derived, type Model } from "./model";
import { type Condition, has, toggled } from "./state";
import { type Axis, type Row, rowLabel, samplesPlot } from "./tracks";
import { VirtualList } from "./virtual_list";
import { amount, count } from "./wording";

const TRACK_HEIGHT = 19;

interface Track {
  readonly condition: Condition;
  readonly origins: number[];
  readonly cost: number;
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

export class TrackList {
  private readonly list = new VirtualList({ id: "tracks", tabindex: "-1" }, TRACK_HEIGHT);
  readonly element = this.list.element;
  private readonly controls: ReturnType<TrackList["makeControls"]>;
  /** For the timeline's foot. There are none if there is nothing to tell apart. */
  readonly choices: HTMLElement[];

  constructor(
    private readonly model: Model,
    private readonly axis: () => Axis,
    private readonly matching: () => Uint8Array | null,
    private readonly place: (row: Row) => HTMLElement,
  ) {
    const { fold, by, order } = (this.controls = this.makeControls());
    this.choices = by.select.length ? [fold, by.element, order.element] : [];
  }

  private makeControls() {
    const { model } = this;
    const { store, profile } = model;
    const fold = button({ id: "fold", class: "link" }, () =>
      store.update({ hideTracks: !model.state.hideTracks }),
    );
    const kinds = model.choices().map(({ key, title }): Condition => [key, title]);
    if (model.hasMemory && profile.lives.length) kinds.unshift([PROCESS_MEMORY, "process memory"]);
    if (kinds.length === 1 && !model.choices().length) kinds.push([EACH_THREAD, "each thread"]);
    const by = dropdown("track-by", "by", kinds, (tracks) => store.update({ tracks }));
    const orders: Condition[] = [
      ["", ""],
      ["1", ""],
    ];
    const order = dropdown("track-order", "", orders, (value) => {
      this.list.reveal(0);
      const ofMemory = model.tracksBy() === PROCESS_MEMORY;
      store.update(ofMemory ? { earliestFirst: !value } : { busiestFirst: Boolean(value) });
    });
    order.select.ariaLabel = "Order of tracks";
    return { fold, by, order };
  }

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
    return named(this.model.tracksBy()) ?? named(EACH_THREAD);
  }

  /** A click shows that track alone, and with Ctrl or Shift adds it to those shown. */
  private choose(condition: Condition, adds: boolean): void {
    const { where } = this.model.state;
    const others = where.filter((it) => adds || it[0] !== condition[0] || it[1] === condition[1]);
    this.model.store.update({
      where:
        others.length < where.length && has(where, condition) ? others : toggled(others, condition),
    });
  }

  /** A name that chooses its samples, if it has any. */
  private trackLabel(index: number, name: string, figure: string, condition?: Condition) {
    if (!condition) return rowLabel(name, figure);
    const pressed = String(has(this.model.state.where, condition));
    const label = element(
      "button",
      { class: "label", type: "button", title: name, "aria-pressed": pressed },
      element("span", {}, name),
      element("small", {}, figure),
    );
    label.addEventListener("click", (event) => {
      this.choose(condition, event.ctrlKey || event.metaKey || event.shiftKey);
      this.list.row(index)?.querySelector("button")?.focus();
    });
    return label;
  }

  private fadeIfLeftOut(row: HTMLElement, key: string, condition?: Condition): HTMLElement {
    const { where } = this.model.state;
    const isChosen = condition !== undefined && has(where, condition);
    row.classList.toggle("left-out", where.some(([name]) => name === key) && !isChosen);
    return row;
  }

  private trackRow({ condition, origins, cost }: Track, index: number): HTMLElement {
    const name = conditionText(...condition);
    const label = this.trackLabel(index, name, this.model.amount(cost), condition);
    const plot = samplesPlot(this.model, this.axis(), TRACK_HEIGHT - 3, origins, this.matching());
    const row = this.place({ label, ...plot });
    return this.fadeIfLeftOut(row, condition[0], condition);
  }

  /** By processKey: the filter for that process's samples. */
  private readonly processConditions = derived(
    () => [this.model.dimensions.get(EACH_PROCESS)],
    (each) =>
      new Map(
        this.model.profile.origins.map(({ labels }, index): [string, Condition] => [
          processKey(labels),
          [EACH_PROCESS, each?.values[each.ofOrigin[index]] ?? ""],
        ]),
      ),
  );

  private lifeRow(track: LifeTrack, index: number, top: number): HTMLElement {
    const { model } = this;
    const { name, lives, peak } = track;
    const axis = this.axis();
    const condition =
      lives.length === 1 ? this.processConditions().get(processKey(lives[0].labels)) : undefined;
    const row = this.place({
      name: killOf(model, lives[0]) ? "victim" : "",
      label: this.trackLabel(index, name, peak ? amount(peak, "bytes") : "", condition),
      plot: drawLives(model, axis, TRACK_HEIGHT - 3, top, track),
      describe: (x) => describeLives(model, axis, track, x),
    });
    return this.fadeIfLeftOut(row, EACH_PROCESS, condition);
  }

  private readonly lifeTracks = derived(
    () => [this.model.state.earliestFirst, this.model.state.where, this.model.state.range],
    (earliestFirst) => findLifeTracks(this.model, !earliestFirst),
  );

  readonly update = derived(
    () => [
      this.model.tracksBy() === PROCESS_MEMORY ? this.lifeTracks() : this.tracks(),
      this.model.state.hideTracks,
      this.axis(),
      this.matching(),
      this.model.palette(),
    ],
    (tracks, hidden) => {
      const { fold, by, order } = this.controls;
      const { busiestFirst, earliestFirst } = this.model.state;
      const ofMemory = this.model.tracksBy() === PROCESS_MEMORY;
      const top = ofMemory ? highestLife(this.model) : 0;
      this.list.element.hidden = by.element.hidden = order.element.hidden = hidden;
      this.list.show(hidden ? 0 : tracks.length, (index) => {
        const track = tracks[index];
        return "lives" in track ? this.lifeRow(track, index, top) : this.trackRow(track, index);
      });
      fold.textContent = `${count(tracks.length)} ${tracks.length === 1 ? "track" : "tracks"}`;
      fold.ariaExpanded = String(!hidden);
      by.select.value = ofMemory ? PROCESS_MEMORY : (this.dimension()?.key ?? EACH_THREAD);
      order.select.options[0].text = ofMemory ? "in order of start" : "in order of name";
      order.select.options[1].text = ofMemory ? "largest first" : "busiest first";
      order.select.value = (ofMemory ? !earliestFirst : busiestFirst) ? "1" : "";
    },
  );
}
