/** What the reader has chosen. Each part of the page draws itself from this when it changes. */

import { type Frame, type Func, NO_NODE, type Profile, ROOT, type View } from "./data";
import { Layout } from "./layout";
import { matcherFor } from "./search";
import { place } from "./wording";

export type Change = "view" | "zoom" | "highlight" | "selection";

function frameText({ func, line }: Frame): string {
  return func.file ? `${func.name} (${place(func.file, line)})` : func.name;
}

export class State {
  layout: Layout;
  /** The node that fills the width. */
  zoom = ROOT;
  /** The node that the keyboard is on. */
  selection = NO_NODE;
  /** Frames are highlighted by a query or by picking a function, not both. */
  query = "";
  picked: Func | null = null;
  /** By frame: 1 if highlighted. Null while there is neither a query nor a pick. */
  marks: Uint8Array | null = null;

  private readonly listeners: { changes: Change[]; listener: () => void }[] = [];

  constructor(readonly profile: Profile) {
    const { views, summary, tree } = profile;
    this.layout = new Layout(tree, views.find(({ name }) => name === summary.view.name) ?? views[0]);
  }

  /** Calls the listener now, and after each of those changes. */
  watch(changes: Change[], listener: () => void): void {
    this.listeners.push({ changes, listener });
    listener();
  }

  showView(view: View): void {
    this.layout = new Layout(this.profile.tree, view);
    while (this.zoom !== ROOT && !this.layout.total[this.zoom]) {
      this.zoom = this.profile.tree.parent[this.zoom];
    }
    this.selection = NO_NODE;
    this.announce("view");
  }

  zoomTo(node: number): void {
    this.zoom = node;
    this.announce("zoom");
  }

  select(node: number): void {
    this.selection = node;
    this.announce("selection");
  }

  search(query: string): void {
    const matches = matcherFor(query);
    this.query = query;
    this.picked = null;
    this.highlight(query ? (frame) => matches(frame.func.name) || matches(frameText(frame)) : null);
  }

  pick(func: Func | null): void {
    this.query = "";
    this.picked = func;
    this.highlight(func && ((frame) => frame.func === func));
  }

  private highlight(test: ((frame: Frame) => boolean) | null): void {
    const { frames, tree } = this.profile;
    this.marks = test && Uint8Array.from(frames, (frame) => Number(test(frame)));
    if (this.marks) this.marks[tree.frame[ROOT]] = 0;
    this.announce("highlight");
  }

  private announce(change: Change): void {
    for (const { changes, listener } of this.listeners) if (changes.includes(change)) listener();
  }
}
