/** A Flink job's table of operator chains. Each figure is a button that shows its samples. */

import type { Chain, Flink } from "./data";
import { OPERATOR, SUBTASK } from "./dimensions";
import { button, element } from "./dom";
import type { Model } from "./model";
import { type Condition, NO_ZOOM } from "./state";
import { count, percent } from "./wording";

const HEADINGS = [
  ["Operator chain", "With its subtasks merged"],
  ["CPU", "Its share of all samples on a CPU"],
  ["Subtasks", "Those that were sampled"],
  ["Back-pressure", "The share of its subtasks' time spent waiting for room in their output"],
  ["No input", "The share of its subtasks' time spent waiting for records"],
  ["Busiest subtask", "With its share of the chain's CPU time"],
  ["Hottest function", "The job's own function that has the most of the chain's CPU time"],
];

/** Without a view, the present one stays. */
type Show = (where: readonly Condition[], view?: string) => void;

function link(text: string, title: string, act: () => void): HTMLElement {
  return button({ class: "link", title }, act, text);
}

function shareCell(share: number | null, title: string, act: () => void): HTMLElement {
  if (share === null) return element("td", { title: "Not sampled" }, "-");
  const text = percent(share, 1);
  const cell = element("td", { class: "gauge" }, share ? link(text, title, act) : text);
  cell.style.setProperty("--share", `${100 * share}%`);
  return cell;
}

function chainRow(chain: Chain, show: Show): HTMLElement {
  const { operator, busiest_subtask: subtask } = chain;
  const own: Condition = [OPERATOR, operator];
  const waitCell = (share: number | null, reason: string) =>
    shareCell(share, "Show where it waited", () => show([own, ["wait", reason]], "wall"));
  const busiest =
    subtask === null || chain.subtasks < 2
      ? ""
      : link(
          `${subtask} (${percent(chain.busiest_subtask_share ?? 0, 1)})`,
          "Show this subtask on a CPU",
          () => show([own, [SUBTASK, subtask]], "cpu"),
        );
  const name = link(operator, operator, () => show([own]));
  return element(
    "tr",
    {},
    element("td", {}, name),
    shareCell(chain.cpu_share, "Show it on a CPU", () => show([own], "cpu")),
    element("td", {}, count(chain.subtasks)),
    waitCell(chain.back_pressure_share, "back-pressure"),
    waitCell(chain.no_input_share, "no input"),
    element("td", {}, busiest),
    element("td", { title: chain.function ?? "" }, chain.function ?? ""),
  );
}

function restLine({ rest }: Flink, show: Show): HTMLElement | "" {
  if (!rest.length) return "";
  const parts = rest.map(({ threads, cpu_share }) => `${threads} ${percent(cpu_share ?? 0, 1)}`);
  const name = link("In no subtask", "Show them on a CPU", () => show([[OPERATOR, ""]], "cpu"));
  return element("p", {}, name, `: ${parts.join(", ")}`);
}

export function operatorTable(model: Model): HTMLElement | "" {
  const { flink } = model.profile.summary;
  if (!flink) return "";
  const show: Show = (where, view = model.state.view) =>
    model.store.update({ where, view, range: null, zoom: NO_ZOOM });
  const headings = HEADINGS.map(([name, title]) => element("th", { title }, name));
  const table = element(
    "table",
    {},
    element("thead", {}, element("tr", {}, ...headings)),
    element("tbody", {}, ...flink.operators.map((chain) => chainRow(chain, show))),
  );
  const lacksWaiting = flink.operators.every((chain) => chain.no_input_share === null);
  const hint = lacksWaiting ? ". Waiting was not sampled; --idle adds it." : "";
  return element(
    "details",
    { id: "operators", open: "" },
    element("summary", {}, `Operators, over the whole recording${hint}`),
    element("div", {}, table),
    restLine(flink, show),
  );
}
