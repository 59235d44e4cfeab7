import type { Command } from "commander";
import { required } from "../../lib/format-version.js";
import { everyPage } from "../../lib/grpc/every-page.js";
import {
  addDeadlineOption,
  addYesOption,
  type ChangeFlags,
  deadlinesOf,
  type GlobalFlags,
  notEmpty,
} from "../arguments/options.js";
import {
  eventLine,
  isRunning,
  operationJson,
  problemsOf,
  renderHeadline,
  renderHosts,
  renderPlan,
  stateOf,
  timeStamp,
} from "../output/operation.js";
import type { Output } from "../output/output.js";
import { outputLines, problemJson, renderProblem } from "../output/problems.js";
import { enumWord, table } from "../output/text.js";
import { driveOperation, followOperation, getOperation, reportOutcome } from "../session/follow-operation.js";
import { type Session, withSession } from "../session/session.js";

type Action = (session: Session, id: string, flags: ChangeFlags & { to: string }) => Promise<void>;

export function addOperationCommands(program: Command, output: Output): void {
  const group = program.command("op").description("follow and steer operations");
  const list = group.command("list").alias("ls").description("list operations, newest first");
  list.action(() => {
    const flags = list.optsWithGlobals<GlobalFlags>();
    return withSession(output, flags, (session) => listOperations(session, flags.cluster ?? ""));
  });

  const add = (name: string, description: string, act: Action): Command => {
    const command = group.command(name).description(description).argument("<id>", "the operation");
    return command.action((id: string) =>
      withSession(output, command.optsWithGlobals(), (session) => act(session, id, command.opts())),
    );
  };
  add("show", "show an operation's plan, hosts and problems", show);
  add("watch", "follow an operation to its end; Ctrl-C leaves it running", watch);
  add("logs", "print an operation's events so far, with each step's remote output", logs);
  add("timeline", "write an HTML page of where an operation's time went", timeline).requiredOption(
    "--to <file>",
    "the page to write or replace",
    notEmpty,
  );
  const steering = [
    add("cancel", "stop at the next safe point", cancel),
    add("resume", "carry on with the steps that have not succeeded", resume),
  ] as const;
  // They never ask, but scripts pass --yes to whatever might.
  for (const option of steering.flatMap((command) => addYesOption(command).options)) option.hideHelp();
  addDeadlineOption(steering[1]);
}

async function listOperations({ api, output }: Session, cluster: string): Promise<void> {
  const pages = await everyPage((page) => api.operations.listOperations({ ...page, cluster }));
  const operations = pages.flatMap((page) => page.operations);
  const rows = operations.map((operation) => {
    const { id, workflow, startedAt, caller } = operation;
    return [id, operation.cluster, workflow, stateOf(operation), timeStamp(startedAt), caller];
  });
  output.result(
    operations.map(operationJson),
    table([["ID", "CLUSTER", "WORKFLOW", "STATE", "STARTED", "BY"], ...rows]),
  );
}

async function show(session: Session, id: string): Promise<void> {
  const operation = await getOperation(session, id);
  session.output.result(operationJson(operation), [
    ...(operation.plan ? renderPlan(operation.plan) : []),
    `Started ${timeStamp(operation.startedAt)} by ${operation.caller}`,
    renderHeadline(operation),
    ...renderHosts(operation),
    ...problemsOf(operation).flatMap((problem) => renderProblem(problem, "error")),
  ]);
}

async function watch(session: Session, id: string): Promise<void> {
  session.adviceOnLeaving = `the operation was not cancelled; follow it again with \`slipway op watch ${id}\``;
  reportOutcome(session.output, await followOperation(session, await getOperation(session, id), "onlooker"));
}

async function logs({ api, output }: Session, id: string): Promise<void> {
  const events: object[] = [];
  for await (const { event } of api.operations.watchOperation({ id, afterSequence: 0, noFollow: true })) {
    if (!event) continue;
    if (output.json) {
      const state = event.type === "EVENT_TYPE_ENDED" ? enumWord(event.state) : undefined;
      events.push({ ...event, type: enumWord(event.type), state, problems: event.problems.map(problemJson) });
    } else {
      const remote = event.log || event.problems.map((problem) => problem.output).join("\n");
      output.print([eventLine(event), ...outputLines(remote)]);
    }
  }
  output.result(events, []);
}

async function timeline(session: Session, id: string, { to }: { to: string }): Promise<void> {
  const { writeTimeline } = await import("../timeline/render-timeline.js");
  await writeTimeline(session, id, to);
}

async function cancel({ api, output }: Session, id: string): Promise<void> {
  const operation = required((await api.operations.cancelOperation({ id })).operation, "the operation");
  const pending = `Operation ${id} stops at the next safe point. Follow it with: slipway op watch ${id}`;
  output.result(operationJson(operation), [
    isRunning(operation) ? pending : `${renderHeadline(operation)}; it is no longer running`,
  ]);
}

function resume(session: Session, id: string, flags: ChangeFlags): Promise<void> {
  const deadlines = deadlinesOf(flags);
  return driveOperation(session, async () =>
    required((await session.api.operations.resumeOperation({ id, deadlines })).operation, "the operation"),
  );
}
