import type { PlannedStep, Transfer } from "../../../../lib/contracts/types.js";
import { type Child, h } from "../dom.js";
import { bytes, duration, grouped, inAddressOrder } from "../format.js";
import { type Bar, criticalPath, type Timeline, ticksOf } from "../timeline.js";
import { button, card, muted, nothing } from "./layout.js";
import { LocalPages } from "./paging.js";
import { hostOutput, problemList } from "./problems.js";
import { icon, stateOf, type Tone } from "./status.js";

const MARKS: Record<string, string> = { failed: "✕ ", retried: "↻ ", cancelled: "⊘ ", interrupted: "⊘ " };
const LEGEND: Record<string, string> = {
  succeeded: "Succeeded",
  "succeeded critical": "Critical path",
  running: "Running",
  retried: "↻ Retried",
  failed: "✕ Failed",
  cancelled: "⊘ Stopped",
};
/** A bar has room for its name once its share of the window's width is this many pixels. */
const LABELLED_FROM_PIXELS = 70;

export const HOST_FILTERS: Record<string, string> = {
  "": "All hosts",
  running: "With a running step",
  troubled: "With retries or failures",
  critical: "On the critical path",
};

const nameOf = ({ phase, rollback, subject }: Bar): string =>
  `${rollback ? "undo: " : ""}${phase}${subject && ` of ${subject}`}`;
const hostName = (host: string): string => host || "cluster";
const keyOf = (bar: Bar): string => [bar.host, nameOf(bar), bar.start, bar.outcome, bar.ending?.sequence].join();

interface HostRow {
  host: string;
  bars: Bar[];
  tone: Tone;
  state: string;
}

/** A step that has failed stays on the chart after a resume, so the host's state goes by each step's last attempt. */
function rowOf(host: string, bars: Bar[], finished: Set<string>): HostRow {
  const outcomes = new Set(new Map(bars.map((bar) => [nameOf(bar), bar.outcome])).values());
  if (outcomes.has("failed")) return { host, bars, tone: "bad", state: "failed" };
  if (outcomes.has("running")) return { host, bars, tone: "busy", state: "running" };
  return {
    host,
    bars,
    ...(finished.has(host) ? { tone: "good", state: "done" } : { tone: "idle", state: "not done" }),
  };
}

/** The hosts whose planned steps have all succeeded. The steps of the whole cluster count as those of one more host. */
function finishedHosts(bars: Bar[], planned: PlannedStep[]): Set<string> {
  const done = grouped(
    bars.filter(({ outcome, rollback }) => outcome === "succeeded" && !rollback),
    ({ host }) => host,
  );
  const countOf = (host: string): number => new Set(done.get(host)?.map(({ ending }) => ending?.step)).size;
  const hosts = [...grouped(planned, ({ host }) => host)];
  return new Set(hosts.filter(([host, steps]) => countOf(host) >= steps.length).map(([host]) => host));
}

function progressOf({ status, sentBytes, totalBytes }: Transfer): string {
  return status || `${bytes(sentBytes)} of ${bytes(totalBytes)}`;
}

/** An operation's hosts as rows of bars, and its steps with their logs. Both are shown a page at a time. */
export class TimelineChart {
  /** The latest progress of each running step, by its phase and host. */
  readonly transfers = new Map<string, Transfer>();
  private readonly hostPages: LocalPages;
  private readonly stepPages: LocalPages;
  private filter = { text: "", kind: "" };
  /** The list as it was when the reader opened a step, which newer steps would otherwise push off the page. */
  private held: Bar[] | undefined;
  private chosen: { host: string; step?: string } | undefined;

  constructor(private readonly draw: () => void) {
    this.hostPages = new LocalPages("hosts", 25, draw);
    this.stepPages = new LocalPages("steps", 15, draw);
  }

  setFilter(text: string, kind: string): void {
    this.filter = { text, kind };
    this.hostPages.page = 0;
    this.draw();
  }

  chart({ bars, lengthMs, resumptions }: Timeline, planned: PlannedStep[], isOver: boolean): Child {
    if (bars.length === 0) return nothing(isOver ? "No step has run." : "No step has started yet.");
    const { text, kind } = this.filter;
    // While an operation runs, its critical path changes with every step.
    const critical = new Set(isOver || kind === "critical" ? criticalPath(bars) : []);
    const fits = (bar: Bar): boolean =>
      kind === "troubled" ? bar.outcome in MARKS : kind === "critical" ? critical.has(bar) : bar.outcome === kind;
    const finished = finishedHosts(bars, planned);
    const rows = [...grouped(bars, ({ host }) => host)]
      .filter(([host, own]) => hostName(host).includes(text) && (!kind || own.some(fits)))
      .map(([host, own]) => rowOf(host, own, finished))
      .sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad") || inAddressOrder(a.host, b.host));
    if (rows.length === 0) return nothing("No host matches the filter.");

    const percent = (ms: number): string => `${((ms / Math.max(lengthMs, 1)) * 100).toFixed(2)}%`;
    const drawn = (bar: Bar, own: Bar[]): Child => {
      const { start, end, outcome } = bar;
      const attributes = {
        class: `bar ${outcome}${critical.has(bar) ? " critical" : ""}`,
        style: `left:${percent(start)};width:${percent(end - start)}`,
        title: `${nameOf(bar)}: ${outcome}, ${duration(end - start)}`,
        onclick: () => this.choose(bar.host, keyOf(bar), own.indexOf(bar)),
      };
      return h(
        "span",
        attributes,
        MARKS[outcome],
        ((end - start) / lengthMs) * innerWidth > LABELLED_FROM_PIXELS && nameOf(bar),
      );
    };
    // The list of steps says all that the bars show, so a keyboard and a screen reader need only the host's button.
    const row = ({ host, bars: own, tone, state }: HostRow): Child =>
      h(
        "div",
        { class: "lane", key: `host ${host}` },
        h(
          "button",
          {
            ...{
              type: "button",
              "aria-pressed": String(this.chosen?.host === host),
              "aria-label": `${hostName(host)}, ${state}`,
            },
            onclick: () => this.choose(this.chosen?.host === host ? undefined : host),
          },
          icon(tone),
          hostName(host),
        ),
        h(
          "div",
          { class: "track", "aria-hidden": "true" },
          own.map((bar) => drawn(bar, own)),
        ),
      );
    const ticks = ticksOf(lengthMs, innerWidth < 720 ? 3 : 10)
      .filter((at) => at <= lengthMs * 0.95)
      .map((at) => h("span", { style: `left:${percent(at)}` }, duration(at)));
    const cuts = resumptions.map(({ at, idleMs }) =>
      h("b", { style: `left:${percent(at)}`, title: `Resumed after ${duration(idleMs)}, which is cut out` }, "▼"),
    );
    const axis = h("div", { class: "lane axis", "aria-hidden": "true" }, h("span"), h("div", {}, ticks, cuts));
    const legend = Object.entries(LEGEND).map(([look, words]) =>
      h("span", {}, h("i", { class: `bar ${look}` }), words),
    );
    return this.hostPages.show(rows, (shown) =>
      h("div", { class: "chart" }, axis, shown.map(row), h("p", { class: "legend", "aria-hidden": "true" }, legend)),
    );
  }

  /** Lists one host's steps in their order, or else all steps with the failed and the running ones first. */
  steps({ bars }: Timeline, isOver: boolean): Child {
    if (isOver) this.held = undefined;
    const { chosen, held } = this;
    if (bars.length === 0) return undefined;
    const rank = ({ outcome }: Bar): number => ["running", "failed"].indexOf(outcome);
    const listed = chosen
      ? bars.filter(({ host }) => host === chosen.host)
      : (held ?? bars.toReversed().sort((a, b) => rank(b) - rank(a)));
    const hold = (): void => {
      if (!chosen) this.held = listed;
    };
    const hint = chosen || held ? undefined : "Choose a host above to see only its steps";
    const back = button(chosen ? "Show all steps" : "Show the latest steps", () => this.choose(undefined));
    return card(
      chosen ? `Steps of ${hostName(chosen.host)}` : held ? "Steps, paused while you read" : "Steps",
      hint ? muted(hint) : back,
      this.stepPages.show(listed, (shown) =>
        h(
          "div",
          { class: "steps" },
          shown.map((bar) => this.step(bar, hold)),
        ),
      ),
    );
  }

  private step(bar: Bar, onOpen: () => void): Child {
    const { host, phase, outcome, ending, start, end } = bar;
    const isChosen = this.chosen?.step === keyOf(bar);
    const transfer = outcome === "running" ? this.transfers.get(`${phase} ${host}`) : undefined;
    const { log = "", problems = [] } = ending ?? {};
    const hasOutput = log !== "" || problems.some(({ output }) => output);
    const silence = outcome === "running" ? "The log arrives when the step ends." : "The step printed nothing.";
    return h(
      "details",
      { key: `${keyOf(bar)} ${isChosen}`, open: isChosen || outcome === "failed", class: isChosen && "chosen" },
      h(
        "summary",
        { onclick: onOpen },
        stateOf(outcome),
        h("span", { class: "host" }, hostName(host)),
        h("span", { class: "phase" }, nameOf(bar), transfer && muted(` · ${progressOf(transfer)}`)),
        muted(duration(end - start)),
      ),
      // A problem's output is the end of the log.
      problems.length > 0 && problemList(problems.map((each) => (log ? { ...each, output: "" } : each))),
      log ? hostOutput(log) : !hasOutput && nothing(silence),
    );
  }

  private choose(host: string | undefined, step?: string, index = 0): void {
    this.chosen = host === undefined ? undefined : { host, step };
    this.held = undefined;
    this.stepPages.page = Math.floor(index / this.stepPages.size);
    this.draw();
    if (step) document.querySelector<HTMLElement>(".steps .chosen summary")?.focus();
  }
}
