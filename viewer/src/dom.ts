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
