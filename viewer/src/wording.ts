/** Quantities and places as people read them. */

export function count(value: number): string {
  return value.toLocaleString("en-US");
}

export function samples(value: number): string {
  return `${count(value)} ${value === 1 ? "sample" : "samples"}`;
}

export function percent(part: number, whole: number): string {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

export function duration(seconds: number): string {
  const whole = Math.floor(seconds);
  if (seconds < 1) return `${count(Math.round(seconds * 1000))} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  if (seconds < 3600) return `${count(Math.floor(whole / 60))} min ${count(whole % 60)} s`;
  return `${count(Math.floor(whole / 3600))} h ${count(Math.floor(whole / 60) % 60)} min`;
}

/** Spells out control characters, line separators and overrides of direction. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (character) => {
    const digits = character.charCodeAt(0).toString(16).padStart(2, "0");
    return `\\${digits.length > 2 ? "u" : "x"}${digits}`;
  });
}

/** `file:line`, or as much of that as is known. */
export function place(file: string, line: number): string {
  return file && line ? `${file}:${String(line)}` : file;
}

/** `text`, cut with an ellipsis if it does not fit in `room` as `measure` counts. */
export function fit(text: string, room: number, measure: (text: string) => number): string {
  if (measure(text) <= room) return text;
  const characters = Array.from(text.slice(0, 1000));
  const cut = (length: number) => `${characters.slice(0, length).join("")}…`;
  let fitting = 0;
  for (let tooLong = characters.length; tooLong - fitting > 1; ) {
    const middle = (fitting + tooLong) >> 1;
    if (measure(cut(middle)) <= room) fitting = middle;
    else tooLong = middle;
  }
  return fitting < 2 ? "" : cut(fitting);
}
