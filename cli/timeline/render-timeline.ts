import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import type { Operation, OperationEvent } from "../../lib/contracts/types.js";
import { packagePath } from "../../lib/package-path.js";
import { type Bar, criticalPath, type Timeline, ticksOf, timelineOf } from "../console/page/timeline.js";
import { checkDestination, replaceFile } from "../output/replace-file.js";
import { counted, enumWord, formatDuration, printable } from "../output/text.js";
import { getOperation } from "../session/follow-operation.js";
import type { Session } from "../session/session.js";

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
  const ticks = ticksOf(lengthMs).map((at) => `<span style="left:${percent(at)}">${time(at)}</span>`);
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
