import { setTimeout as delay } from "node:timers/promises";
import { type Deadlines, deadlineOf, parseDeadlines } from "../../../../lib/config/deadlines.js";
import type { Settings } from "../../../../lib/config/settings.js";
import { hasTrait, isPhase, PHASES } from "../../../../lib/contracts/phases.js";
import type { Command, Host, Result, Stage } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { FORMAT_VERSION } from "../../../../lib/format-version.js";
import { INPUT } from "../../../../lib/steps/inputs.js";
import { CANCELLED } from "../../../../lib/steps/step-permit.js";
import type { Journal } from "../journal/journal.js";
import { stepId } from "../journal/progress.js";
import type { Dispatcher } from "./dispatcher.js";

interface StepPlace {
  stage: Stage;
  index: number;
  /** The host is empty for a step of the whole cluster. */
  host: string;
  rollback: boolean;
}

export interface StepRunnerParts {
  journal: Journal;
  dispatcher: Pick<Dispatcher, "send" | "windows">;
  settings: Pick<Settings, "deadlines" | "retrySeconds">;
  fence: Pick<Command, "installation" | "epoch">;
  cancelled: AbortSignal;
  /** Once this aborts, no step is tried. The run ends with its reason as soon as the running attempts have ended. */
  halted: AbortSignal;
}

type StepOutcome = "succeeded" | "failed" | "cancelled";

const EVENTS = {
  succeeded: "EVENT_TYPE_STEP_SUCCEEDED",
  failed: "EVENT_TYPE_STEP_FAILED",
  cancelled: "EVENT_TYPE_STEP_CANCELLED",
  retried: "EVENT_TYPE_STEP_RETRIED",
} as const;

function judge({ failure }: Result, mayRetry: boolean, wasLastTry: boolean): StepOutcome | "retried" {
  if (!failure) return "succeeded";
  if (failure.problems.some(({ code }) => code === CANCELLED)) return "cancelled";
  if (failure.kind !== "FAILURE_KIND_TRANSIENT") return "failed";
  if (wasLastTry) return "cancelled";
  return mayRetry ? "retried" : "failed";
}

/** Runs single steps, journals them, and retries transient errors. */
export class StepRunner {
  constructor(
    private readonly parts: StepRunnerParts,
    /** Hosts that failed to join, which no other host should rely on. */
    private readonly absent: ReadonlySet<string>,
  ) {}

  /** `mayStart` is asked once there is room for the step, unless an interrupted run had already started it. */
  async run(place: StepPlace, mayStart: () => boolean): Promise<StepOutcome> {
    const { journal, dispatcher, settings, cancelled, halted } = this.parts;
    const { progress } = journal;
    const { stage, index, host, rollback } = place;
    const step = stepId(index, host, rollback);
    if (progress.succeeded.has(step)) return "succeeded";
    if (progress.failures.has(step)) return "failed";
    const { phase } = stage;
    if (!isPhase(phase)) throw new Error(`the plan has the phase ${phase}, which this Slipway does not know`);

    const { service } = PHASES[phase];
    const where = { step, phase, host, rollback, subject: stage.subject };
    const planned: Deadlines = stage.deadlineSeconds ? { all: stage.deadlineSeconds } : {};
    const deadlineSeconds = deadlineOf(phase, progress.deadlines, planned, parseDeadlines(settings.deadlines));
    const outlastsCancel = rollback || stage.followsThrough || hasTrait(phase, "outlastsCancel");
    let retries: Retries | undefined;
    const tryOnce = async (): Promise<StepOutcome | "retried"> => {
      halted.throwIfAborted();
      if (!retries) {
        if (!progress.underWay.has(step) && !mayStart()) return "cancelled";
        retries = new Retries(deadlineSeconds, stage.bestEffort ? 0 : settings.retrySeconds);
        await journal.append({ ...where, type: "EVENT_TYPE_STEP_STARTED" });
      }
      // After a cancel, one more attempt finds the script that a broken connection may have left running.
      const isLastTry = cancelled.aborted && !outlastsCancel;
      const command = { ...this.commandFor(place, step), deadlineSeconds: retries.beginTry() };
      const result = await dispatcher.send(service, command);
      const outcome = judge(result, retries.endTry(), isLastTry);
      const { failure, outputs, log, worker } = result;
      const problems = failure?.problems.map((problem) => ({ ...problem, host: problem.host || host, phase }));
      const event = { ...where, problems, log, worker, durationMs: retries.elapsedMs };
      await journal.append({ ...event, type: EVENTS[outcome] }, { outputs });
      return outcome;
    };
    for (;;) {
      const outcome = await dispatcher.windows.within(service, tryOnce);
      if (outcome !== "retried") return outcome;
      const signal = AbortSignal.any(outlastsCancel ? [halted] : [halted, cancelled]);
      // The pause rejects only when the signal cuts it short.
      await delay(retries?.pauseMs, undefined, { signal }).catch(() => undefined);
    }
  }

  private commandFor({ stage, host }: StepPlace, step: string): Omit<Command, "dispatch" | "deadlineSeconds"> {
    const { journal, fence } = this.parts;
    const { plan, progress } = journal;
    const present = (addresses: string[] = []): string[] => addresses.filter((address) => !this.absent.has(address));
    const hostAt = (address: string): Host => required(plan.hosts[address], `the plan's host ${address}`);
    return {
      ...fence,
      version: FORMAT_VERSION,
      operation: journal.id,
      round: progress.round,
      // Hosts name their completion markers after the step, and a new round must not find those of the last.
      step: `${progress.round}/${step}`,
      phase: stage.phase,
      followsThrough: stage.followsThrough,
      pool: plan.pool,
      cluster: plan.cluster,
      clusterId: plan.clusterId,
      recipeRef: INPUT.recipe.read({ command: stage }) || plan.recipeRef,
      host: host ? hostAt(host) : undefined,
      masters: present(stage.topology?.masters),
      registryHosts: present(stage.topology?.registryHosts).map(hostAt),
      gateways: present(stage.topology?.gateways).map(hostAt),
      registrySources: present(stage.topology?.registrySources).map(hostAt),
      inputs: { ...plan.inputs, ...stage.inputs, ...progress.inputsOf(host) },
    };
  }
}

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 10_000;
// An attempt that worked for long before it failed uses up only this much of the time allowed for retries.
const COUNTED_PER_TRY_MS = 30_000;
const SHORTEST_RETRY_SECONDS = 10;

/** Tracks one step's deadline, and how long transient errors may delay the step. */
class Retries {
  pauseMs = 0;
  private readonly startedAt: number = performance.now();
  private tryStartedAt = 0;
  private lostMs = 0;

  constructor(
    private readonly deadlineSeconds: number,
    private readonly retrySeconds: number,
  ) {}

  get elapsedMs(): number {
    return Math.round(performance.now() - this.startedAt);
  }

  /** Returns the seconds that this attempt may take. */
  beginTry(): number {
    this.tryStartedAt = this.elapsedMs;
    const shortest = Math.min(SHORTEST_RETRY_SECONDS, this.deadlineSeconds);
    return Math.max(shortest, Math.round(this.deadlineSeconds - this.elapsedMs / 1000));
  }

  /** Returns whether there is time for another attempt after `pauseMs`. */
  endTry(): boolean {
    this.pauseMs = Math.min(this.pauseMs * 2 || FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    this.lostMs += Math.min(this.elapsedMs - this.tryStartedAt, COUNTED_PER_TRY_MS) + this.pauseMs;
    return this.lostMs <= this.retrySeconds * 1000 && this.elapsedMs + this.pauseMs < this.deadlineSeconds * 1000;
  }
}
