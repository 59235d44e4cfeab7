import { setTimeout as delay } from "node:timers/promises";
import { spellDuration } from "../../../../lib/duration.js";
import { failed, hasProblem, type SlipwayError } from "../../../../lib/errors.js";
import { MORE_TIME } from "../../../../lib/steps/step.js";
import type { Job, Supervisor } from "../database/database.js";
import { describeCode } from "./error-codes.js";
import { isActive, type Jobs, type MetadJob, movesData, workOf } from "./jobs.js";
import { JOB_STATUS } from "./protocol.js";

const MAX_RECOVERIES_PER_JOB = 2;
const MAX_SUBMISSIONS = 2;
const MAX_ORPHANINGS = 3;
// A new leader of metad does not pick up the jobs of the last.
const ORPHAN_TIMEOUT_MS = 30_000;
// The pause doubles after each failure, so that all attempts together outlast the restart of a replica.
const FIRST_PAUSE_MS = 2_000;
const MOVES_NAMED = 10;

/** Runs one piece of work to its end. At most one job of Slipway's is ever queued or running for it. */
export class JobRun {
  private readonly work: string;
  private readonly counts = { failures: 0, recoveries: 0, submissions: 1, orphans: 0 };

  constructor(
    private readonly jobs: Jobs,
    private readonly job: Job,
    private readonly order: { type: number; parameters: string[] },
    private readonly supervisor: Supervisor,
  ) {
    this.work = workOf(order.type, order.parameters);
  }

  /** Whether the job on record is for this work. */
  get isRemembered(): boolean {
    const { space, work } = this.supervisor.lastJob ?? {};
    return space === this.jobs.space && work === this.work;
  }

  async run(): Promise<void> {
    const { jobs, supervisor } = this;
    const earlier = this.isRemembered && supervisor.lastJob ? await jobs.find(supervisor.lastJob) : undefined;
    // A job that was stopped before this run, as by a cancel, is not resumed.
    let id = earlier && earlier.status <= JOB_STATUS.failed ? earlier.id : await this.submit();
    for (;;) {
      const job = await this.watch(id, true);
      if (job.status === JOB_STATUS.finished)
        return supervisor.note(`job ${id} finished${movesData(job) ? `, with ${job.moves.length} moves` : ""}`);
      if (!isActive(job) && job.status !== JOB_STATUS.failed) throw this.ended(job);
      id = await (isActive(job) ? this.afterOrphaning(job) : this.afterFailure(job));
    }
  }

  /** Returns the id of the job that continues. Recovery resumes each move where it was, which a new job would not. */
  private async afterOrphaning(job: MetadJob): Promise<number> {
    const { jobs, supervisor } = this;
    if (++this.counts.orphans > MAX_ORPHANINGS) throw this.ended(job);
    supervisor.note(`job ${job.id} was orphaned by metad's previous leader`);
    await supervisor.confirm();
    if (!(await jobs.stop(job.id))) {
      if (isActive(await jobs.show(job.id))) throw this.ended(job);
      return job.id;
    }
    return job.moves.length > 0 && (await this.recover(job.id)) ? job.id : this.submit();
  }

  /** Returns the id of the job that continues. Recovery replays a job's plan, so it cannot help a job that has none. */
  private async afterFailure(job: MetadJob): Promise<number> {
    const { jobs, supervisor, counts } = this;
    const mayRecover = job.moves.length > 0 && ++counts.recoveries <= MAX_RECOVERIES_PER_JOB;
    if (!mayRecover && counts.submissions === MAX_SUBMISSIONS) throw this.ended(job);
    supervisor.note(`job ${job.id} failed`);
    const pauseMs = Math.min(FIRST_PAUSE_MS * 2 ** counts.failures++, supervisor.stallMs);
    await delay(pauseMs, undefined, { signal: supervisor.signal });
    if (mayRecover && (await this.recover(job.id))) return job.id;
    if (++counts.submissions > MAX_SUBMISSIONS) throw this.ended(job);
    counts.recoveries = 0;
    await supervisor.confirm();
    if (movesData(job)) await jobs.stop(job.id);
    return this.submit();
  }

  private async recover(id: number): Promise<boolean> {
    const { jobs, supervisor, work } = this;
    await supervisor.requireSafe(this.job);
    await supervisor.remember({ space: jobs.space, work, after: id - 1, driver: jobs.metad.leader });
    await supervisor.confirm();
    return jobs.recover(id);
  }

  private async submit(): Promise<number> {
    const { jobs, supervisor, work, order } = this;
    const isRival = (job: MetadJob): boolean => (movesData(order) ? movesData(job) : job.type === order.type);
    let [given, since] = [0, Date.now()];
    const attempt = async (): Promise<number | undefined> => {
      const known = await jobs.list();
      const rival = known.find((job) => isRival(job) && isActive(job));
      if (rival) {
        supervisor.note(`waiting for job ${rival.id}, which is not this operation's`);
        await this.watch(rival.id, false);
        since = Date.now();
        return undefined;
      }
      await supervisor.requireSafe(this.job);
      const after = known[0]?.id ?? 0;
      await supervisor.remember({ space: jobs.space, work, after, driver: jobs.metad.leader });
      await supervisor.confirm();
      given = await jobs.add(order.type, order.parameters).catch((error: unknown) => this.explainRefusal(error));
      // metad answers with a job that is under way, or is stopped and still moving, instead of making a new one.
      const job = await jobs.show(given);
      if (given > after && job.work === work) return given;
      supervisor.report(`waiting for the moves of job ${given} to end`);
      if (Date.now() - since <= supervisor.stallMs) return undefined;
      const next = "once no partition is moving, restart metad's leader, and run the same command again";
      throw this.failure(
        "STORAGE_JOB_STALLED",
        `cannot get a new job, since metad is still running its job ${given}`,
        next,
      );
    };
    const id = await supervisor.waitFor(attempt);
    if (!id) throw this.failure("STORAGE_JOB_STALLED", "got no job by the step's deadline", MORE_TIME);
    supervisor.note(`submitted job ${id}`);
    return id;
  }

  private async explainRefusal(error: unknown): Promise<never> {
    if (!hasProblem(error, "METAD_JOB_NEED_RECOVER")) throw error;
    const id = (await this.jobs.list()).find((job) => movesData(job) && job.status === JOB_STATUS.failed)?.id;
    throw this.failure(
      "STORAGE_JOB_BLOCKED",
      `accepts no data job while its job ${id} is in the failed state`,
      `run STOP JOB ${id} or RECOVER JOB ${id} in that space, then run the same command again`,
    );
  }

  /** Returns the job once it has ended, or while it is still active if it is ours and no leader drives it any more. */
  private async watch(id: number, isOurs: boolean): Promise<MetadJob> {
    const { jobs, supervisor } = this;
    let [latest, since] = ["", Date.now()];
    const poll = async (): Promise<MetadJob | undefined> => {
      const job = await jobs.show(id);
      if (!isActive(job)) return job;
      const ended = job.moves.filter(({ hasEnded }) => hasEnded).length;
      const status =
        job.moves.length > 0
          ? `${ended} of ${job.moves.length} partitions moved`
          : job.status === JOB_STATUS.queued
            ? "queued"
            : "running";
      supervisor.report(`${this.job.space.name}: job ${id}: ${status}`);
      if (status !== latest) [latest, since] = [status, Date.now()];
      const quietMs = Date.now() - since;
      const hasNewLeader = isOurs && supervisor.lastJob?.driver !== jobs.metad.leader;
      if (hasNewLeader && quietMs > Math.min(ORPHAN_TIMEOUT_MS, supervisor.stallMs)) return job;
      if (quietMs <= supervisor.stallMs) return undefined;
      throw this.failure(
        "STORAGE_JOB_STALLED",
        `has a job, ${job.id}, that has made no progress for ${spellDuration(supervisor.stallMs / 1000)}`,
        `see SHOW JOB ${job.id}; stop it or raise --stall-timeout, then run the same command again`,
      );
    };
    const job = await supervisor.waitFor(poll);
    if (job) return job;
    throw this.failure("STORAGE_JOB_STALLED", `still has its job ${id} under way at the step's deadline`, MORE_TIME);
  }

  private ended(job: MetadJob): SlipwayError {
    const { id, status, moves, code } = job;
    const again = "run the same command again";
    if (isActive(job))
      return this.failure(
        "STORAGE_JOB_STALLED",
        `has a job, ${id}, that no leader of metad drives`,
        `restart metad's leader, then ${again}`,
      );
    if (status === JOB_STATUS.stopped)
      return this.failure("STORAGE_JOB_STOPPED", `had its job ${id} stopped by someone else`, again);
    if (status !== JOB_STATUS.failed)
      return this.failure("STORAGE_JOB_INVALID", `has a job, ${id}, that metad calls invalid`, again);
    const unmoved = moves.filter(({ hasSucceeded }) => !hasSucceeded).map(({ description }) => description);
    const why = unmoved.length > 0 ? `${unmoved.length} partitions did not move` : describeCode(code);
    return this.failure(
      "STORAGE_JOB_FAILED",
      `has a job, ${id}, that failed on every attempt: ${why}`,
      `read the logs of metad and storaged, then ${again}`,
      unmoved.slice(0, MOVES_NAMED).join("\n"),
    );
  }

  private failure(code: string, what: string, next: string, output = ""): SlipwayError {
    return failed({ code, message: `the space ${this.job.space.name} ${what}`, next, output });
  }
}
