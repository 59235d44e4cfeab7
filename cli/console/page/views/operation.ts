import type { Failure, Operation, OperationEvent, Problem } from "../../../../lib/contracts/types.js";
import { api, failureOf, serverNow } from "../api.js";
import { type Child, h, redraw } from "../dom.js";
import { isRunning, OperationFollower } from "../follow-operation.js";
import { counted, timeOf } from "../format.js";
import {
  button,
  buttonIf,
  card,
  choice,
  confirmed,
  facts,
  field,
  filters,
  link,
  loading,
  muted,
  pageHeader,
  textInput,
} from "../parts/layout.js";
import { lengthOf } from "../parts/operation-table.js";
import { LocalPages } from "../parts/paging.js";
import { changeTable } from "../parts/plan-review.js";
import { failureNotice, notice, outOfDateNotice, problemList } from "../parts/problems.js";
import { operationState, stateOf } from "../parts/status.js";
import { HOST_FILTERS, TimelineChart } from "../parts/timeline-chart.js";
import { linkTo, type View } from "../routes.js";
import { timelineOf } from "../timeline.js";

const REDRAW_EVERY_MS = 250;
// After a slow redraw the next one waits longer, so that the page keeps answering while events pour in.
const PAUSE_FACTOR = 5;

function problemsOf({ problems, hosts }: Operation): Problem[] {
  const all = [...problems, ...hosts.flatMap(({ error }) => error ?? [])];
  return [...new Map(all.map((each) => [`${each.host} ${each.phase} ${each.message}`, each])).values()];
}

function operationFacts(operation: Operation, events: OperationEvent[]): Child {
  const { cluster, caller, startedAt, endedAt, plan, hosts } = operation;
  const succeeded = events.filter(({ type, rollback }) => type === "EVENT_TYPE_STEP_SUCCEEDED" && !rollback);
  const [done, planned] = [new Set(succeeded.map(({ step }) => step)).size, plan?.steps.length ?? 0];
  const rolledBack = hosts.filter((host) => host.rolledBack).length;
  const bar = h("progress", { value: done, max: planned || 1, "aria-label": "Steps done" });
  return facts([
    ["Cluster", link(linkTo("clusters", cluster), cluster)],
    ["Started by", caller],
    ["Started", timeOf(startedAt)],
    [endedAt ? "Took" : "Running for", lengthOf(operation) ?? muted("Not running")],
    ["Hosts", [hosts.length.toLocaleString("en"), rolledBack > 0 && muted(` · ${rolledBack} rolled back`)]],
    [
      "Steps done",
      events.length === 0 ? muted("…") : [`${done.toLocaleString("en")} of ${planned.toLocaleString("en")}`, bar],
    ],
  ]);
}

export const operationView: View = ({ name: id, signal, may, setTitle }) => {
  const [top, chartArea, below] = [h("div", { class: "stack" }), h("div"), h("div", { class: "stack" })];
  const [hostText, hostKind] = [
    textInput("", { type: "search", placeholder: "Part of an address" }),
    choice(HOST_FILTERS, ""),
  ];
  const onFilter = (): void => chart.setFilter(hostText.value.trim(), hostKind.value);
  const chartCard = card(
    "Timeline",
    filters(signal, onFilter, field("Find a host", hostText), field("Show", hostKind)),
    chartArea,
  );
  let asked: "cancel" | "resume" | undefined;
  let refusal: { title: string; failure: Failure } | undefined;

  const ask = async (action: "cancel" | "resume"): Promise<void> => {
    const consequence = "Steps that can be stopped safely are stopped, the others finish, and no more start.";
    const answers = { yes: "Cancel the operation", no: "Keep it running" };
    if (action === "cancel" && !(await confirmed("Cancel this operation?", consequence, answers))) return;
    [asked, refusal] = [action, undefined];
    draw();
    await api.operations[`${action}Operation`]({ id }).catch((error: unknown) => {
      [asked, refusal] = [undefined, { title: `Cannot ${action} the operation`, failure: failureOf(error) }];
    });
    if (action === "resume") asked = undefined;
    follower.restart();
  };

  const header = (operation: Operation): Child => {
    const { state, workflow, cluster, interrupted } = operation;
    const canResume =
      state !== "OPERATION_STATE_SUCCEEDED" && !isRunning(operation) && may("OperationService/ResumeOperation");
    const canCancel = state === "OPERATION_STATE_RUNNING" && may("OperationService/CancelOperation");
    const actions = [
      h("a", { class: "button", href: linkTo("audit", "", { operation: id }) }, "Audit events"),
      canCancel && buttonIf(!asked, "Cancel…", () => void ask("cancel"), { key: "cancel" }),
      canResume && buttonIf(!asked, "Resume", () => void ask("resume"), { key: "resume", class: "primary" }),
    ];
    const above = [link(linkTo("operations"), "Operations"), " / ", h("span", { class: "id" }, id)];
    const beside = h("span", { role: "status" }, stateOf(operationState(operation)));
    return [
      pageHeader(`${workflow} of ${cluster}`, { above, beside, actions }),
      refusal && failureNotice(refusal.title, refusal.failure),
      asked === "cancel" && notice("busy", "The operation stops at the next safe point."),
      interrupted &&
        notice(
          "warn",
          "No orchestrator is running this operation. Resuming it continues with the steps that have not succeeded.",
        ),
    ];
  };

  const draw = (): void => {
    const { operation, lost, hasEvents } = follower;
    const events = hasEvents ? follower.events : [];
    chartCard.hidden = !operation;
    if (!operation) {
      const failed =
        lost && failureNotice("Cannot load the operation", lost.failure, button("Try again", follower.restart));
      redraw(top, [pageHeader("Operation"), failed ?? loading("the operation")]);
      return;
    }
    if (asked === "cancel" && operation.endedAt) asked = undefined;
    const { plan, workflow, cluster } = operation;
    const isMoving = isRunning(operation) && !lost && events.at(-1)?.type !== "EVENT_TYPE_ENDED";
    const timeline = timelineOf(events, isMoving ? serverNow() : undefined);
    if (operation.interrupted)
      for (const bar of timeline.bars) if (bar.outcome === "running") bar.outcome = "interrupted";
    const problems = problemsOf(operation);
    setTitle(`${workflow} of ${cluster}: ${operationState(operation)}`);
    redraw(top, [
      header(operation),
      lost && outOfDateNotice(lost.failure, lost.at),
      operationFacts(operation, events),
      problems.length > 0 && card("Problems", muted(problems.length), problemPages.show(problems, problemList)),
    ]);
    redraw(chartArea, hasEvents ? chart.chart(timeline, plan?.steps ?? [], !isMoving) : loading("the steps"));
    redraw(below, [
      chart.steps(timeline, !isMoving),
      plan &&
        plan.warnings.length > 0 &&
        card(
          "Warnings of the plan",
          undefined,
          warningPages.show(plan.warnings, (shown) => problemList(shown, "warning")),
        ),
      plan &&
        card(
          "Plan",
          muted(counted(plan.changes.length, "change"), " · digest ", h("span", { class: "id" }, plan.digest)),
          plan.changes.length > 0 && changeTable(plan.changes),
        ),
    ]);
  };

  let [isDue, pauseMs] = [false, REDRAW_EVERY_MS];
  const drawSoon = (): void => {
    if (isDue) return;
    isDue = true;
    setTimeout(() => {
      isDue = false;
      if (signal.aborted) return;
      const startedAt = performance.now();
      draw();
      pauseMs = Math.max(REDRAW_EVERY_MS, PAUSE_FACTOR * (performance.now() - startedAt));
      // Running steps grow even while no event arrives.
      if (follower.operation && isRunning(follower.operation) && !document.hidden) drawSoon();
    }, pauseMs);
  };

  const chart = new TimelineChart(draw);
  const [problemPages, warningPages] = [new LocalPages("problems", 5, draw), new LocalPages("warnings", 5, draw)];
  const follower = new OperationFollower(
    id,
    {
      onChange: drawSoon,
      onTransfer: (transfer) => chart.transfers.set(`${transfer.phase} ${transfer.host}`, transfer),
    },
    signal,
  );
  setTitle("Operation");
  draw();
  return [top, chartCard, below];
};
