// The waves keep no state. Each cluster's change is an ordinary operation, and a second run finds what is left by planning.

import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import type { Operation, Problem } from "../../lib/contracts/types.js";
import { messageOf, problem, refused, required, toFailure } from "../../lib/errors.js";
import { type ChangeFlags, deadlinesOf } from "../arguments/options.js";
import { isRunning, operationJson, problemsOf, renderHeadline } from "../output/operation.js";
import type { Output } from "../output/output.js";
import { isEmptyPlan } from "../output/plan.js";
import { problemJson } from "../output/problems.js";
import { confirm, hasTerminal } from "../output/prompt.js";
import { formatDuration, indented, table } from "../output/text.js";
import type { Terms } from "../session/change-cluster.js";
import { followOperation } from "../session/follow-operation.js";
import { type Session, withSession } from "../session/session.js";
import { fleetDigest, type PlannedMember, parseFleetDigest, unapproved } from "./approval.js";
import { type Member, requireMembers, selectMembers } from "./members.js";
import { aFewAtOnce, type FleetWorkflow, planFleet, type Request, renderPlans } from "./plan-fleet.js";
import { failsChecks, planWaves, type Wave, type WaveFlags } from "./waves.js";

export type FleetFlags = ChangeFlags & WaveFlags;

export interface FleetChange<Name extends FleetWorkflow, Each extends Member> {
  workflow: Name;
  members(session: Session): Promise<Each[]>;
  terms(session: Session, member: Each): Promise<Terms<Name>>;
}

/** One cluster's way through its wave. */
interface Turn extends PlannedMember {
  start(): Promise<Operation>;
  state: "not-started" | "unchanged" | "changed" | "failed" | "failed-checks";
  operation?: Operation;
  problems: Problem[];
}

const hasFailed = ({ state }: Turn): boolean => state === "failed" || state === "failed-checks";
const namesOf = (members: Member[]): string => members.map(({ name }) => name).join(", ");

/** Shows the plans and the waves, and returns only if they may run. */
async function approve(output: Output, waves: Wave<Turn>[], flags: FleetFlags): Promise<void> {
  const turns = waves.flatMap(({ members }) => members);
  const rows = waves.map(({ title, members }) => [title, namesOf(members)]);
  const summary = ["Waves:", ...indented(table(rows)), `Digest: ${fleetDigest(turns)}`];
  output.print(summary);
  if (flags.planDigest) {
    const problems = unapproved(turns, parseFleetDigest(flags.planDigest));
    if (problems.length > 0) throw refused(...problems);
  } else if (flags.yes) {
    // The server would refuse these too, but only once the earlier waves had run.
    const removals = turns.flatMap(({ name, plan }) =>
      plan.warnings.flatMap((each) =>
        each.code === "REMOVAL_NEEDS_APPROVAL" ? { ...each, message: `cluster ${name}: ${each.message}` } : [],
      ),
    );
    if (removals.length > 0) throw refused(...removals);
  } else if (turns.some(({ plan }) => !isEmptyPlan(plan))) {
    // The user must see the plans before answering, even if standard output is redirected.
    if (hasTerminal() && !output.json && !process.stdout.isTTY)
      output.notes([...renderPlans(turns, flags), ...summary]);
    await confirm("Go ahead?", "nothing was changed");
  }
}

function markFailed(turn: Turn, error: unknown): void {
  turn.state = "failed";
  turn.problems = toFailure(error).problems;
}

async function finish(session: Session, turn: Turn, started: Operation): Promise<void> {
  const { output } = session;
  if (isRunning(started) && !isEmptyPlan(turn.plan)) output.note(`Cluster ${turn.name}: operation ${started.id}`);
  const operation = isRunning(started) ? await followOperation(session, started, "owner") : started;
  turn.operation = operation;
  if (!isEmptyPlan(turn.plan)) output.note(renderHeadline(operation));
  if (operation.state === "OPERATION_STATE_SUCCEEDED") {
    turn.state = isEmptyPlan(turn.plan) ? "unchanged" : "changed";
    return;
  }
  turn.state = "failed";
  turn.problems = problemsOf(operation);
}

/** Runs a wave's operations to their ends. Returns false if the user pressed Ctrl-C, which cancels them. */
async function runOperations(session: Session, turns: Turn[]): Promise<boolean> {
  const { output } = session;
  let isCancelled = false;
  const cancel = ({ operation }: Turn): void => {
    if (!operation || !isRunning(operation)) return;
    session.api.operations
      .cancelOperation({ id: operation.id })
      .catch((error: unknown) => output.note(`Could not cancel: ${messageOf(error)}`));
  };
  session.onInterrupt = () => {
    output.note(
      "Cancelling at a safe point. Press Ctrl-C again to exit now, which leaves scripts running on the hosts.",
    );
    isCancelled = true;
    turns.forEach(cancel);
  };
  await aFewAtOnce(turns, async (turn) => {
    if (isCancelled || turns.some(hasFailed)) return;
    try {
      turn.operation = await turn.start();
      if (isCancelled) cancel(turn);
    } catch (error) {
      markFailed(turn, error);
    }
  });
  // The server runs the operations side by side. They are followed in turn, since a terminal has room for one.
  for (const turn of turns)
    if (turn.operation) await finish(session, turn, turn.operation).catch((error: unknown) => markFailed(turn, error));
  session.onInterrupt = undefined;
  return !isCancelled;
}

/** Runs `status` on each cluster whose operation has succeeded, and returns whether the whole wave is sound. */
async function check(session: Session, turns: Turn[]): Promise<boolean> {
  const due = turns.filter(({ state }) => state === "changed" || state === "unchanged");
  if (due.length > 0) session.output.note(`Checking ${namesOf(due)}`);
  await aFewAtOnce(due, async (turn) => {
    try {
      turn.problems = (await session.api.clusters.getCluster({ cluster: turn.name, clusterfile: undefined })).problems;
      if (turn.problems.some(failsChecks)) turn.state = "failed-checks";
    } catch (error) {
      turn.problems = toFailure(error).problems;
      turn.state = "failed-checks";
    }
  });
  return !turns.some(hasFailed);
}

async function runWaves(session: Session, waves: Wave<Turn>[], soakSeconds: number): Promise<boolean> {
  for (const { title, members, soaks } of waves) {
    session.output.note(`Starting ${title}: ${namesOf(members)}`);
    if (!(await runOperations(session, members)) || !(await check(session, members))) return false;
    if (!soaks || soakSeconds === 0) continue;
    session.output.note(`Waiting ${formatDuration(soakSeconds * 1000)} before checking again`);
    await delay(soakSeconds * 1000);
    if (!(await check(session, members))) return false;
  }
  return true;
}

function whyStopped(turns: Turn[]): Problem {
  const [failures, waiting] = [turns.filter(hasFailed), turns.filter(({ state }) => state === "not-started")];
  const cause = failures.length > 0 ? `stopped at ${namesOf(failures)}` : "were cancelled";
  return problem({
    code: "FLEET_STOPPED",
    message: `the waves ${cause}${waiting.length > 0 ? `, and did not start on ${namesOf(waiting)}` : ""}`,
    next: "fix the cause and run the same command again, or leave a cluster out with --skip",
  });
}

function report(output: Output, waves: Wave<Turn>[], isComplete: boolean): void {
  const turns = waves.flatMap(({ title, members }) => members.map((turn) => ({ ...turn, wave: title })));
  for (const turn of turns.filter(({ problems }) => problems.length > 0)) {
    output.note(`Cluster ${turn.name}:`);
    output.problems(turn.problems.filter(failsChecks), "error");
    output.problems(
      turn.problems.filter((each) => !failsChecks(each)),
      "warning",
    );
    if (turn.state === "failed" && turn.operation)
      output.note(`Each step's output: slipway op logs ${turn.operation.id}`);
  }
  const problems = isComplete ? [] : [whyStopped(turns)];
  const clusters = turns.map(({ name, clusterfile, wave, state, operation, problems: own }) => ({
    ...{ name, file: clusterfile?.name, wave, state },
    ...{ operation: operation && operationJson(operation), problems: own.map(problemJson) },
  }));
  const rows = turns.map(({ name, wave, state, operation }) => [name, wave, state, operation?.id ?? ""]);
  output.result(
    { clusters, problems: problems.map(problemJson) },
    table([["CLUSTER", "WAVE", "RESULT", "OPERATION"], ...rows]),
  );
  output.problems(problems, "error");
  if (!isComplete) output.exitCode = 1;
}

/** Plans every cluster, asks once, and then changes and checks them wave by wave, until one fails. */
export function changeFleet<Name extends FleetWorkflow, Each extends Member>(
  output: Output,
  flags: FleetFlags,
  change: FleetChange<Name, Each>,
): Promise<void> {
  const deadlines = deadlinesOf(flags);
  if (flags.planDigest) parseFleetDigest(flags.planDigest);
  return withSession(output, flags, async (session) => {
    const members = selectMembers(await change.members(session), flags);
    requireMembers(members, "--canary", flags.canary ?? []);
    const requests: Request<Name>[] = [];
    for (const member of members) requests.push({ ...member, terms: await change.terms(session, member) });
    const planned = await planFleet(session, change.workflow, requests, flags);
    const turns = planned.map(({ terms, ...member }): Turn => {
      // A digest approves removals, which --yes must not. An empty plan keeps its digest, so that it stays empty.
      const isSeen = Boolean(flags.planDigest) || !flags.yes || isEmptyPlan(member.plan);
      const request = { ...terms, requestId: randomUUID(), planDigest: isSeen ? member.plan.digest : "", deadlines };
      // The type of `terms` has matched the request to its call, which indexing does not keep.
      const start = async (): Promise<Operation> =>
        required((await session.api.clusters[change.workflow](request as never)).operation, "the operation");
      return { ...member, start, state: "not-started", problems: [] };
    });
    const waves = planWaves(turns, flags);
    await approve(output, waves, flags);
    session.adviceOnLeaving = "run the same command again to finish the waves";
    report(output, waves, await runWaves(session, waves, flags.soak ?? 0));
  });
}
