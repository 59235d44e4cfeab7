import { serverNow } from "./api.js";
import { type Child, h } from "./dom.js";

export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const capitalised = (text: string): string => text.replace(/^./, (first) => first.toUpperCase());

export const inAddressOrder: (a: string, b: string) => number = new Intl.Collator("en", { numeric: true }).compare;

export function duration(ms: number): string {
  if (ms < 10_000) return `${Number((Math.max(ms, 0) / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  const pair = (count: number, large: string, small: string): string =>
    `${Math.floor(count / 60)}${large}${count % 60 ? ` ${count % 60}${small}` : ""}`;
  if (seconds < 60) return `${seconds}s`;
  return seconds < 3_600 ? pair(seconds, "m", "s") : pair(Math.floor(seconds / 60), "h", "m");
}

const DAY_MS = 86_400_000;

function roughly(ms: number): string {
  if (ms < 3_600_000) return `${Math.floor(ms / 60_000)} min`;
  return ms < 2 * DAY_MS ? `${Math.floor(ms / 3_600_000)} h` : counted(Math.floor(ms / DAY_MS), "day");
}

const LOCAL_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** A time in the reader's own zone. Its tooltip has it in UTC, as logs do. */
export function timeOf(time: string, text?: string): Child {
  if (Number.isNaN(Date.parse(time))) return undefined;
  return h("time", { datetime: time, title: time }, text ?? LOCAL_TIME.format(new Date(time)));
}

export function ago(time: string): Child {
  const ms = serverNow() - Date.parse(time);
  return timeOf(time, ms < 60_000 ? "just now" : `${roughly(ms)} ago`);
}

export const daysUntil = (time: string): number => Math.floor((Date.parse(time) - serverNow()) / DAY_MS);

export function bytes(count: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${Number((count / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Returns a program's output as a terminal would have left it: without colours, and with each line's last version. */
export function plainOutput(output: string): string {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colour codes begin with ESC
  const lines = output.replace(/\u001b\[[\d;]*[mK]/g, "").split("\n");
  return lines
    .map((line) => line.trimEnd().split("\r").at(-1))
    .join("\n")
    .trimEnd();
}

export function grouped<T>(items: T[], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  return groups;
}
