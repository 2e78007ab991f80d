/** Builds elements. Strings become text nodes, so no name is ever parsed as markup. */

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Readonly<Record<string, string>> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElementNS("http://www.w3.org/1999/xhtml", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made as HTMLElementTagNameMap[Tag];
}

/** Whether the key is `/` or Ctrl-F, pressed outside a text field. */
export function asksForSearch(event: KeyboardEvent): boolean {
  const modified = event.ctrlKey || event.metaKey;
  return !(event.target instanceof HTMLInputElement) && event.key === (modified ? "f" : "/");
}

export function button(
  attributes: Readonly<Record<string, string>>,
  act: () => void,
  ...children: (Node | string)[]
) {
  const made = element("button", { type: "button", ...attributes }, ...children);
  made.addEventListener("click", act);
  return made;
}

/** Sizes the canvas for the screen, clears it, and gives a context that counts in CSS pixels. */
export function prepare(
  canvas: HTMLCanvasElement,
  width: number,
  height: number,
): CanvasRenderingContext2D {
  const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) {
    Object.assign(canvas, { width: across, height: down });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  }
  const context = canvas.getContext("2d");
  if (!context) throw new Error("the browser gives no canvas");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}

/** Also when it is first shown, as a frame that loaded hidden is. */
export function onResize(target: Element, act: () => void): void {
  new ResizeObserver(act).observe(target);
}

export function clamp(value: number, lowest: number, highest: number): number {
  return Math.max(lowest, Math.min(value, highest));
}

/** Calls `move` as the pointer that was pressed is dragged, and `end` with whether it was. */
export function followDrag(
  press: PointerEvent,
  move: (event: PointerEvent) => void,
  end: (moved: boolean) => void,
): void {
  const stop = new AbortController();
  let moved = false;
  const listen = (
    type: "pointermove" | "pointerup" | "pointercancel",
    act: (event: PointerEvent) => void,
  ) => addEventListener(type, act, { signal: stop.signal });
  listen("pointermove", (event) => {
    moved ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > 3;
    if (moved) move(event);
  });
  listen("pointerup", () => {
    stop.abort();
    end(moved);
  });
  listen("pointercancel", () => {
    stop.abort();
    if (moved) end(true);
  });
}
