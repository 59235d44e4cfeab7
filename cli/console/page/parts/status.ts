import type { ClusterSummary, Operation } from "../../../../lib/contracts/types.js";
import { type Child, h } from "../dom.js";
import { capitalised, counted, daysUntil, timeOf } from "../format.js";

/** Each tone has a shape of its own, and a status always has words, so that none depends on colour. */
export type Tone = "good" | "warn" | "bad" | "busy" | "idle";

const CIRCLE = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";
const SHAPES: Record<Tone, string> = {
  good: `${CIRCLE}M5.3 8.2l1.9 1.9l3.5-3.9`,
  warn: "M8 2L1.5 13.5h13zM8 6.5v3M8 11.5v.01",
  bad: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2",
  busy: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  idle: `${CIRCLE}M5.5 8h5`,
};

export function icon(tone: Tone): SVGElement {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  path?.setAttribute("d", SHAPES[tone]);
  for (const [name, value] of Object.entries({ viewBox: "0 0 16 16", class: `icon ${tone}`, "aria-hidden": "true" }))
    svg?.setAttribute(name, value);
  svg?.append(path ?? "");
  return svg as SVGElement;
}

export const status = (tone: Tone, words: Child): HTMLElement =>
  h("span", { class: `status ${tone}` }, icon(tone), words);

const TONES: Record<string, Tone> = {
  ...{ succeeded: "good", ready: "good", healthy: "good", installed: "good", serving: "good" },
  ...{ retried: "warn", interrupted: "warn", cordoned: "warn", incomplete: "warn", refused: "warn", warning: "warn" },
  ...{ failed: "bad", "not-ready": "bad", "not-joined": "bad", unhealthy: "bad", stopped: "bad", unreachable: "bad" },
  ...{ error: "bad", running: "busy" },
};

export const toneOf = (word: string): Tone => TONES[word] ?? "idle";

/** Shows one of the API's words for a state, such as not-ready. */
export const stateOf = (word: string): HTMLElement => status(toneOf(word), capitalised(word.replaceAll("-", " ")));

export const operationState = ({ state, interrupted }: Operation): string =>
  interrupted ? "interrupted" : state.replace("OPERATION_STATE_", "").toLowerCase();

export function healthOf({ health, check, lastOperation }: ClusterSummary): HTMLElement {
  // A cluster is not checked while an operation runs.
  if (health === "unknown" && lastOperation && operationState(lastOperation) === "running")
    return status("busy", "Changing");
  if (!check) return status("idle", "Not checked");
  const words: Record<string, string> = {
    error: check.observed ? counted(check.errors, "error") : "Unreachable",
    warning: counted(check.warnings, "warning"),
    unknown: "Out of date",
  };
  return status(toneOf(health), words[health] ?? capitalised(health));
}

export function expiry(time: string): Child {
  if (!time) return undefined;
  const days = daysUntil(time);
  return days < 0 ? status("bad", timeOf(time, "Expired")) : timeOf(time, counted(days, "day"));
}
