/** Quantities and places as people read them. */

const GROUPED = new Intl.NumberFormat("en-US");
const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

export function count(value: number): string {
  return GROUPED.format(value);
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

/** Three digits, or all those before the point. */
function rounded(value: number): string {
  return value < 100 ? THREE_DIGITS.format(value) : count(Math.round(value));
}

/** A cost or a counter's value, in `nanoseconds`, `bytes`, or the plural of what is counted. */
export function amount(value: number, unit: string): string {
  if (unit === "nanoseconds") {
    if (value >= 120e9) return duration(value / 1e9);
    if (value >= 1e9) return `${rounded(value / 1e9)} s`;
    return value >= 1e6 || !value
      ? `${rounded(value / 1e6)} ms`
      : `${rounded(value / 1e3)} \u00b5s`;
  }
  if (unit !== "bytes")
    return `${count(Math.round(value))} ${value === 1 ? unit.replace(/s$/, "") : unit}`.trim();
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(
    Math.floor(Math.log2(Math.max(Math.abs(value), 1)) / 10),
    units.length - 1,
  );
  return `${rounded(value / 1024 ** power)} ${units[power]}`;
}

/** A time since the start, with the digits that tell it from one `precision` later. */
export function moment(seconds: number, precision: number): string {
  const digits = Math.min(Math.max(Math.ceil(-Math.log10(precision) - 1e-9), 0), 6);
  const exact = Number(seconds.toFixed(digits));
  if (exact < 60) return `${exact.toFixed(digits)} s`;
  const minutes = Math.floor(exact / 60);
  const rest = (exact % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return minutes < 60
    ? `${minutes}:${rest}`
    : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

/** Spells out control characters, line separators and overrides of direction. */
export function printable(text: string): string {
  /* Each thread has its labels, and for nearly all this test is enough, and much faster. */
  if (!/[^ -~]/.test(text)) return text;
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
  for (let tooLong = characters.length; tooLong - fitting > 1;) {
    const middle = (fitting + tooLong) >> 1;
    if (measure(cut(middle)) <= room) fitting = middle;
    else tooLong = middle;
  }
  return fitting < 2 ? "" : cut(fitting);
}
