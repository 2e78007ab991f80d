/** Why the job was killed for lack of memory, or is about to be. It stands above all else. */

import type { Description, Finding, Summary } from "./data";
import { EACH_PROCESS } from "./dimensions";
import { button, element } from "./dom";
import type { Model } from "./model";
import { NO_ZOOM, type State } from "./state";

const SHOWN_FRAMES = 4;

export function verdictOf({ findings }: Summary): Finding | undefined {
  return (
    findings.find(({ kind }) => kind === "oom_kill") ??
    findings.find(({ kind }) => kind === "memory_low")
  );
}

/** Commands stand between backticks. */
function withCode(text: string): (Node | string)[] {
  const parts = text.split(/`([^`]+)`/);
  return parts.map((part, index) => (index % 2 ? element("code", {}, part) : part));
}

/** Callers first, as in a traceback. The evidence has all of it. */
function stackLine(stack: readonly string[]): HTMLElement {
  const shown = stack.length > SHOWN_FRAMES ? ["…", ...stack.slice(-SHOWN_FRAMES)] : stack;
  const frames = shown.map((frame) => element("li", {}, frame));
  return element("ol", { class: "stack", title: stack.join("\n") }, ...frames);
}

export function verdictCard({ summary, evidence }: Description): HTMLElement | "" {
  const verdict = verdictOf(summary);
  if (!verdict) return "";
  const [, lead = "", rest = verdict.text] = /^(.*?\.)( .*)$/.exec(verdict.text) ?? [];
  const details = element("pre", { id: "evidence", hidden: "" }, evidence.details.join("\n"));
  const unfold = button(
    { class: "link", "aria-expanded": "false" },
    () => (unfold.ariaExpanded = String(!details.toggleAttribute("hidden"))),
    "Evidence",
  );
  return element(
    "section",
    { id: "verdict", class: verdict.kind === "oom_kill" ? "bad" : "doubtful", role: "note" },
    element("p", {}, element("b", {}, lead), ...withCode(rest)),
    element(
      "div",
      { class: "actions" },
      evidence.details.length ? unfold : "",
      evidence.stack.length ? stackLine(evidence.stack) : "",
    ),
    details,
  );
}

/** Buttons for the views that show where the memory went, given what the verdict is about. */
export function linkVerdict(top: Element, model: Model, about: Partial<State>): void {
  const ways = [
    ["growth", "Show what grew"],
    ["leaks", "Show live allocations"],
  ].filter(([view]) => model.profile.views.some(({ name }) => name === view));
  const plain = { tab: "flame", zoom: NO_ZOOM, range: null, search: "", func: 0 };
  const show = (view: string) => {
    model.store.update({ ...plain, ...about, view }, "verdict");
    /* A stack alone does not say whose it is. */
    const each = model.dimensions.get(EACH_PROCESS);
    const processes = new Set(model.origins().map((origin) => each?.ofOrigin[origin]));
    model.store.update({ group: processes.size > 1 ? EACH_PROCESS : "" }, "verdict");
    document.querySelector("main")?.scrollIntoView({ block: "nearest" });
  };
  const buttons = ways.map(([view, title]) => button({ class: "plain" }, () => show(view), title));
  top.querySelector("#verdict .actions")?.prepend(...buttons);
}
