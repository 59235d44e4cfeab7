import { setTimeout as delay } from "node:timers/promises";
import { FORMAT_VERSION, required } from "../../../lib/contracts/format-version.js";
import type { Command, Host, Stage } from "../../../lib/contracts/types.js";
import { isPhase, PHASES } from "../../../lib/steps/phases.js";
import type { Journal } from "../operations/journal.js";
import { stepId } from "../operations/progress.js";
import type { Dispatcher } from "./dispatcher.js";

const RETRY_PAUSES_MS: number[] = [1_000, 2_000, 4_000, 8_000, 15_000];

export interface StepPlace {
  stage: Stage;
  index: number;
  /** Empty for a step of the whole cluster. */
  host: string;
  rollback: boolean;
}

export interface StepRunnerParts {
  journal: Journal;
  dispatcher: Pick<Dispatcher, "send">;
  fence: Pick<Command, "installation" | "epoch">;
  /** Cuts retries short. */
  cancelled: AbortSignal;
}

/** Runs single steps: journals them, and retries passing faults. */
export class StepRunner {
  constructor(private readonly parts: StepRunnerParts) {}

  /** Whether the step has succeeded. `absent` are hosts that failed to join, which no other host should rely on. */
  async run(place: StepPlace, absent: ReadonlySet<string>): Promise<boolean> {
    const { journal, dispatcher, cancelled } = this.parts;
    const { stage, index, host, rollback } = place;
    const step = stepId(index, host, rollback);
    if (journal.progress.succeeded.has(step)) return true;
    if (journal.progress.failures.has(step)) return false;
    const { phase } = stage;
    if (!isPhase(phase)) throw new Error(`the plan has the phase ${phase}, which this Slipway does not know`);

    const where = { step, phase, host, rollback };
    const startedAt = Date.now();
    await journal.append({ ...where, type: "EVENT_TYPE_STEP_STARTED" });
    for (let attempt = 0; ; attempt++) {
      const command = { ...this.commandFor(place, step, absent), deadlineSeconds: PHASES[phase].deadlineSeconds };
      const { failure, outputs, log, worker } = await dispatcher.send(PHASES[phase].service, command);
      const problems = failure?.problems.map((problem) => ({ ...problem, host: problem.host || host, phase }));
      const outcome = { ...where, problems, log, worker, durationMs: Date.now() - startedAt };
      const pauseMs = RETRY_PAUSES_MS[attempt];
      if (failure?.kind !== "FAILURE_KIND_TRANSIENT" || pauseMs === undefined || cancelled.aborted) {
        await journal.append({ ...outcome, type: `EVENT_TYPE_STEP_${failure ? "FAILED" : "SUCCEEDED"}` }, { outputs });
        return !failure;
      }
      await journal.append({ ...outcome, type: "EVENT_TYPE_STEP_RETRIED" });
      await delay(pauseMs, undefined, { signal: cancelled }).catch(() => undefined);
    }
  }

  private commandFor(
    { stage, host }: StepPlace,
    step: string,
    absent: ReadonlySet<string>,
  ): Omit<Command, "dispatch" | "deadlineSeconds"> {
    const { journal, fence } = this.parts;
    const { plan, progress } = journal;
    const present = (addresses: string[] = []): string[] => addresses.filter((address) => !absent.has(address));
    const hostAt = (address: string): Host => required(plan.hosts[address], `the plan's host ${address}`);
    return {
      ...fence,
      version: FORMAT_VERSION,
      operation: journal.id,
      round: progress.round,
      // Hosts name their completion markers after this, and a new round must not find those of the last.
      step: `${progress.round}/${step}`,
      phase: stage.phase,
      pool: plan.pool,
      cluster: plan.cluster,
      clusterId: plan.clusterId,
      recipeRef: plan.recipeRef,
      host: host ? hostAt(host) : undefined,
      masters: present(stage.topology?.masters),
      registryHosts: present(stage.topology?.registryHosts).map(hostAt),
      gateways: present(stage.topology?.gateways).map(hostAt),
      inputs: progress.inputsOf(host),
    };
  }
}
