/** The pointer and the keyboard on the flame graph. */

import { NO_NODE, ROOT } from "./data";
import type { FlameCanvas } from "./flame_canvas";
import type { State } from "./state";
import type { Tooltip } from "./tooltip";

/** Where an arrow key leads from `node`; undefined for any other key. */
function neighbour(state: State, node: number, key: string): number | undefined {
  const { layout, zoom } = state;
  const { parent } = layout.tree;
  const sibling = (step: number) => {
    const siblings = node <= zoom ? [node] : layout.children(parent[node]);
    return siblings[Math.min(Math.max(siblings.indexOf(node) + step, 0), siblings.length - 1)];
  };
  switch (key) {
    case "ArrowUp":
      return Math.max(parent[node], ROOT);
    case "ArrowDown": {
      const children = layout.children(node);
      const towardsZoom = children.filter((child) => child <= zoom).at(-1);
      const heavier = (one: number, other: number) =>
        layout.total[other] > layout.total[one] ? other : one;
      return towardsZoom ?? (children.length ? children.reduce(heavier) : node);
    }
    case "ArrowLeft":
      return sibling(-1);
    case "ArrowRight":
      return sibling(1);
    default:
      return undefined;
  }
}

export function followPointer(state: State, graph: FlameCanvas, tooltip: Tooltip): void {
  const point = ({ clientX, clientY }: MouseEvent) => {
    const node = graph.nodeAt(clientX, clientY);
    graph.hover(node);
    tooltip.show(node, clientX + 12, clientY + 14);
  };
  const leave = () => {
    graph.hover(NO_NODE);
    tooltip.hide();
  };
  graph.canvas.addEventListener("mousemove", point);
  graph.canvas.addEventListener("mouseleave", leave);
  graph.canvas.addEventListener("wheel", leave, { passive: true });
  graph.canvas.addEventListener("click", (event) => {
    const node = graph.nodeAt(event.clientX, event.clientY);
    if (node === NO_NODE) return;
    state.select(NO_NODE);
    state.zoomTo(node);
    point(event);
  });
}

export function followKeys(state: State, graph: FlameCanvas, tooltip: Tooltip): void {
  graph.viewport.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey || !state.layout.total[ROOT]) return;
    const from = state.selection === NO_NODE ? state.zoom : state.selection;
    const to = event.key === "Enter" ? from : neighbour(state, from, event.key);
    if (to === undefined) return;
    event.preventDefault();
    if (event.key === "Enter") state.zoomTo(to);
    state.select(to);
    graph.reveal(to);
    const { x, y } = graph.cornerOf(to);
    tooltip.show(to, x + 4, y + 4);
  });
  graph.viewport.addEventListener("blur", () => {
    state.select(NO_NODE);
    tooltip.hide();
  });
}
