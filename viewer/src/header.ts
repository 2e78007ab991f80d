/** The job, how it ended, and what the reader should know about the recording. */

import type { Description, Summary } from "./data";
import { button, element } from "./dom";
import type { Model } from "./model";
import { linkVerdict, verdictCard, verdictOf } from "./verdict";
import { count, duration, printable } from "./wording";

const OF_GROWTH = ["oom_kill", "memory_low", "memory_growth"];

function tone(outcome: Summary["outcome"]): string {
  const { kind, exit_code } = outcome ?? {};
  if (kind === "running" || (kind === "exited" && exit_code === null)) return "plain";
  if (kind === "cut_short") return "doubtful";
  return kind === "returned" || (kind === "exited" && exit_code === 0) ? "good" : "bad";
}

function samplesText({ kept, lost }: Summary["samples"]): string {
  const reasons = Object.entries(lost).filter(([, value]) => value);
  const sum = reasons.reduce((total, [, value]) => total + value, 0);
  const detail = reasons
    .map(([reason, value]) => `${count(value)} ${printable(reason)}`)
    .join(", ");
  return `${count(kept)} kept, ${count(sum)} lost${detail && ` (${detail})`}`;
}

function facts(summary: Summary, peak: string): [string, string][] {
  const { engine, rate, processes, start_unix_seconds: start } = summary;
  const runtimes = new Set(processes.flatMap(({ runtime }) => runtime ?? []));
  const when = { dateStyle: "medium", timeStyle: "short" } as const;
  const all: [string, string | null][] = [
    ["Duration", summary.duration_seconds ? duration(summary.duration_seconds) : null],
    ["Memory", peak],
    ["Samples", samplesText(summary.samples)],
    ["Engine", engine && rate ? `${engine}, ${count(rate)} Hz` : engine],
    ["Runtime", [...runtimes].join(", ")],
    ["Processes", processes.length > 1 ? count(processes.length) : null],
    ["Started", start === null ? null : new Date(start * 1000).toLocaleString(undefined, when)],
    ...Object.entries(summary.labels),
  ];
  return all.filter((fact): fact is [string, string] => Boolean(fact[1]));
}

export function header(description: Description): HTMLElement {
  const { summary, outcome, torn, peak } = description;
  /* Another tool's file does not say how its job ended. */
  const ending = summary.outcome?.kind === "unknown" ? null : outcome;
  const verdict = verdictOf(summary);
  const notes = summary.findings.filter((it) => it !== verdict).map(({ text }) => text);
  if (torn) notes.push("The recording is cut off or damaged. This covers the part before that.");

  const list = element("dl", { id: "facts" });
  for (const [name, value] of facts(summary, peak)) {
    list.append(element("div", {}, element("dt", {}, printable(name)), element("dd", {}, value)));
  }
  const noteList = element("ul", { id: "notes" });
  for (const note of notes) noteList.append(element("li", {}, note));

  return element(
    "header",
    {},
    element(
      "div",
      { class: "headline" },
      element("h1", { title: document.title }, document.title),
      ending ? element("span", { id: "outcome", class: tone(summary.outcome) }, ending) : "",
      element("span", { class: "brand" }, "Sidelight"),
    ),
    list,
    verdictCard(description),
    noteList,
  );
}

/** Whether `value` is `list` itself, or a number that a list such as `0-4,6` holds. */
function isListed(value: string, list: string): boolean {
  if (value === list) return true;
  if (!/^\d+$/.test(value) || !/^[\d,-]+$/.test(list)) return false;
  return list.split(",").some((range) => {
    const [first, last = first] = range.split("-").map(Number);
    return first <= Number(value) && Number(value) <= last;
  });
}

/**
 * A finding about some of the samples, such as one rank's, gets a button that shows just those. So
 * does one that another view shows better.
 */
export function linkFindings(top: HTMLElement, model: Model): void {
  const items = [...top.querySelectorAll("#notes li")];
  const { summary, aboutWaiting, views } = model.profile;
  const verdict = verdictOf(summary);
  summary.findings.forEach((finding, index) => {
    const where = Object.entries(finding.labels).flatMap(([key, list]) => {
      const values = model.dimensions.get(key)?.values ?? [];
      const listed = values.length > 1 ? values.filter((value) => isListed(value, list)) : [];
      return listed.map((value) => [key, value] as const);
    });
    if (finding === verdict) {
      linkVerdict(top, model, { where });
      return;
    }
    const isOfGrowth = OF_GROWTH.includes(finding.kind);
    const best = isOfGrowth ? "growth" : aboutWaiting[index] ? "wall" : "";
    const view = views.find(({ name }) => name === best)?.name;
    const show = () => model.store.update({ where, ...(view && { view }) });
    const item = items.shift();
    if (where.length || (view && isOfGrowth))
      item?.append(" ", button({ class: "link" }, show, "Show"));
  });
}
