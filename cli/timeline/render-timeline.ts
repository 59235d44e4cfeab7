import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import type { Operation, OperationEvent } from "../../lib/contracts/types.js";
import { packagePath } from "../../lib/package-path.js";
import { checkDestination, replaceFile } from "../output/replace-file.js";
import { counted, enumWord, formatDuration, printable } from "../output/text.js";
import { getOperation } from "../session/follow-operation.js";
import type { Session } from "../session/session.js";

/** One attempt of a step. Times are in milliseconds from the start of the timeline. */
export interface Bar {
  /** The host is empty for a step that concerns the whole cluster. */
  host: string;
  phase: string;
  subject: string;
  rollback: boolean;
  start: number;
  end: number;
  /** succeeded, failed, retried, cancelled, interrupted or running. */
  outcome: string;
  problem: string;
}

export interface Timeline {
  /** The bars, in the order in which they ended. */
  bars: Bar[];
  lengthMs: number;
  /** The points at which the operation was resumed. The time for which it was stopped is left out of the timeline. */
  resumptions: { at: number; idleMs: number }[];
}

export function timelineOf(events: OperationEvent[]): Timeline {
  const timeline: Timeline = { bars: [], lengthMs: 0, resumptions: [] };
  const open = new Map<string, Bar>();
  const close = (step: string, outcome: string, problem = ""): void => {
    const bar = open.get(step);
    if (bar) timeline.bars.push({ ...bar, end: timeline.lengthMs, outcome, problem });
    open.delete(step);
  };
  let previous: number | undefined;
  for (const { type, time, step, host, phase, subject, rollback, problems } of events) {
    // Another orchestrator's clock may be behind.
    const passedMs = Math.max(0, Date.parse(time) - (previous ?? Date.parse(time)));
    previous = Date.parse(time);
    if (type === "EVENT_TYPE_RESUMED") timeline.resumptions.push({ at: timeline.lengthMs, idleMs: passedMs });
    else timeline.lengthMs += passedMs;

    if (type === "EVENT_TYPE_RESUMED" || type === "EVENT_TYPE_ENDED")
      for (const each of [...open.keys()]) close(each, "interrupted");
    if (!step) continue;
    const isStart = type === "EVENT_TYPE_STEP_STARTED";
    close(step, isStart ? "interrupted" : enumWord(type).replace("step-", ""), problems[0]?.message);
    const start = timeline.lengthMs;
    if (isStart || type === "EVENT_TYPE_STEP_RETRIED")
      open.set(step, { host, phase, subject, rollback, start, end: start, outcome: "", problem: "" });
  }
  for (const step of [...open.keys()]) close(step, "running");
  return timeline;
}

// A step that starts this soon after its host's previous step has waited for nothing else.
const AT_ONCE_MS = 250;

/**
 * Finds the chain of steps that determined the operation's length. `bars` must be ordered by their ends. A step starts
 * as soon as it may, so it waited either for its own host or for whatever ended last before it.
 */
export function criticalPath(bars: Bar[]): Bar[] {
  const path: Bar[] = [];
  for (let index = bars.length - 1, bar = bars[index]; bar; bar = bars[index]) {
    path.push(bar);
    const { host, start } = bar;
    do index--;
    while ((bars[index]?.end ?? start) > start);
    for (let own = index; (bars[own]?.end ?? Number.NEGATIVE_INFINITY) >= start - AT_ONCE_MS; own--) {
      if (bars[own]?.host !== host) continue;
      index = own;
      break;
    }
  }
  return path.reverse();
}

const TICKS_AT_MOST = 12;
const TICK_SECONDS: number[] = [0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600];
const MARKS: Record<string, string> = { failed: "✕ ", retried: "↻ ", cancelled: "⊘ ", interrupted: "⊘ " };
// Reds and yellows are kept for failures and retries.
const [FIRST_HUE, HUE_RANGE] = [90, 220];
// Stepping by the golden ratio gives consecutive phases the most different hues.
const HUE_STEP = HUE_RANGE * 0.382;

const text = (value: string): string => printable(value).replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);
const time = (ms: number): string => (ms < 60_000 ? `${Number((ms / 1000).toFixed(1))}s` : formatDuration(ms));
const lengthOf = (bars: Bar[]): number => bars.reduce((sum, { start, end }) => sum + end - start, 0);
const nameOf = ({ phase, rollback }: Bar): string => (rollback ? `undo: ${phase}` : phase);

function grouped(bars: Bar[], keyOf: (bar: Bar) => string): Map<string, Bar[]> {
  const groups = new Map<string, Bar[]>();
  for (const bar of bars) (groups.get(keyOf(bar)) ?? groups.set(keyOf(bar), []).get(keyOf(bar)))?.push(bar);
  return groups;
}

function chart({ bars, lengthMs, resumptions }: Timeline, critical: Set<Bar>, hues: Map<string, number>): string {
  const percent = (ms: number): string => `${((ms / Math.max(lengthMs, 1)) * 100).toFixed(3)}%`;
  const drawn = (bar: Bar): string => {
    const { subject, start, end, outcome, problem } = bar;
    const title = `${nameOf(bar)}${subject && ` of ${subject}`}: ${outcome}, ${time(end - start)} from ${time(start)}. ${problem}`;
    const style = `left:${percent(start)};width:${percent(end - start)};--hue:${hues.get(nameOf(bar))}`;
    const label = `${MARKS[outcome] ?? ""}${text(nameOf(bar))}`;
    return `<i class="${text(outcome)}${critical.has(bar) ? " critical" : ""}" style="${style}" title="${text(title.trim())}">${label}</i>`;
  };
  const inOrder = new Intl.Collator("en", { numeric: true }).compare;
  const rows = [...grouped(bars, ({ host }) => host)]
    .sort(([a], [b]) => inOrder(a, b))
    .map(([host, own]) => {
      const isTroubled = own.some(({ outcome }) => MARKS[outcome]);
      const classes = `row${isTroubled ? " troubled" : ""}${own.some((bar) => critical.has(bar)) ? " decisive" : ""}`;
      return `<div class="${classes}"><b>${text(host) || "cluster"}</b><div>${own.map(drawn).join("")}</div></div>`;
    });
  const isSparse = (seconds: number): boolean => lengthMs / 1000 / seconds <= TICKS_AT_MOST;
  const tickMs = 1000 * (TICK_SECONDS.find(isSparse) ?? 3600 * Math.ceil(lengthMs / 3_600_000 / TICKS_AT_MOST));
  const ticks = Array.from(
    { length: Math.floor(lengthMs / tickMs) + 1 },
    (_, index) => `<span style="left:${percent(index * tickMs)}">${time(index * tickMs)}</span>`,
  );
  const cuts = resumptions.map(
    ({ at, idleMs }) =>
      `<em style="left:${percent(at)}" title="resumed after ${time(idleMs)}, which is cut out">▼</em>`,
  );
  return `<div class="axis"><b>Host</b><div>${[...ticks, ...cuts].join("")}</div></div>\n${rows.join("\n")}`;
}

function phaseTable(phases: Map<string, Bar[]>, critical: Set<Bar>, hues: Map<string, number>): string {
  const rows = [...phases].map(([name, bars]) => {
    const sorted = bars.toSorted((a, b) => lengthOf([a]) - lengthOf([b]));
    const [middle, slowest] = [sorted.slice((sorted.length - 1) >> 1, (sorted.length >> 1) + 1), sorted.slice(-1)];
    const criticalMs = lengthOf(bars.filter((bar) => critical.has(bar)));
    const counts = ["retried", "failed"].map((word) => bars.filter(({ outcome }) => outcome === word).length || "");
    const times = [criticalMs, lengthOf(middle) / middle.length, lengthOf(slowest)].map(time);
    const cells = [...times, text(slowest[0]?.host || "cluster"), bars.length, ...counts].map((cell) => `<td>${cell}`);
    return { criticalMs, html: `<tr><th><u style="--hue:${hues.get(name)}"></u>${text(name)}${cells.join("")}` };
  });
  const heads = ["Phase", "On the critical path", "Median", "Slowest", "Slowest host", "Bars", "Retried", "Failed"];
  const body = rows.sort((a, b) => b.criticalMs - a.criticalMs).map(({ html }) => html);
  return `<table><tr>${heads.map((head) => `<th>${head}`).join("")}\n${body.join("\n")}</table>`;
}

/** Renders a self-contained HTML page. */
export function renderTimeline({ id, cluster, workflow, state, startedAt }: Operation, timeline: Timeline): string {
  const { bars, lengthMs } = timeline;
  const critical = new Set(criticalPath(bars));
  const phases = grouped(bars, nameOf);
  const hueAt = (index: number): number => FIRST_HUE + Math.round((index * HUE_STEP) % HUE_RANGE);
  const hues = new Map([...phases.keys()].map((name, index) => [name, hueAt(index)]));
  const [style, script = ""] = ["css", "js"].map((kind) =>
    readFileSync(packagePath(`cli/timeline/page/page.${kind}`), "utf8"),
  );
  const hosts = counted(new Set(bars.flatMap(({ host }) => host || [])).size, "host");
  const allowed = `'sha256-${createHash("sha256").update(script).digest("base64")}'`;
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src ${allowed}">
<title>${text(`${workflow} of ${cluster}`)}</title>
<style>${style}</style>
<h1>${text(`${workflow} of ${cluster}`)}</h1>
<p>${text(`${enumWord(state)} · ${time(lengthMs)} · ${hosts} · operation ${id} · started ${startedAt}`)}</p>
<form>
<label>Hosts <input id="find" type="search" placeholder="part of an address"></label>
<label>Show <select id="show"><option value="row">all<option value="decisive">the critical path<option value="troubled">retries and failures</select></label>
<label>Zoom <input id="zoom" type="range" min="0" max="6" step="0.1" value="0"></label>
<span class="legend"><i class="critical">dark: critical path</i><i class="retried">↻ retried</i><i class="failed">✕ failed</i><i class="cancelled">⊘ stopped</i></span>
</form>
<main><div id="chart">${chart(timeline, critical, hues)}</div></main>
${phaseTable(phases, critical, hues)}
<script>${script}</script>
</html>
`;
}

export async function writeTimeline(session: Session, id: string, file: string): Promise<void> {
  await checkDestination(file);
  const operation = await getOperation(session, id);
  const events: OperationEvent[] = [];
  for await (const { event } of session.api.operations.watchOperation({ id, afterSequence: 0, noFollow: true }))
    if (event) events.push({ ...event, log: "" });
  const page = Buffer.from(renderTimeline(operation, timelineOf(events)));
  const sizeBytes = await replaceFile(file, [page], { mode: 0o644 });
  session.output.result({ file, sizeBytes }, [`Saved ${file}.`]);
}
