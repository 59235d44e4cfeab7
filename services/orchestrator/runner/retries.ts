const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 10_000;
// A try that failed after working for long has not used that time up on the fault.
const COUNTED_PER_TRY_MS = 30_000;
const SHORTEST_RETRY_SECONDS = 10;

/** The clock of one step: its deadline, and how long passing faults may hold it up. */
export class Retries {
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

  /** Gives the seconds that this try may take. */
  beginTry(): number {
    this.tryStartedAt = this.elapsedMs;
    const shortest = Math.min(SHORTEST_RETRY_SECONDS, this.deadlineSeconds);
    return Math.max(shortest, Math.round(this.deadlineSeconds - this.elapsedMs / 1000));
  }

  /** Whether there is time for another, after `pauseMs`. */
  endTry(): boolean {
    this.pauseMs = Math.min(this.pauseMs * 2 || FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    this.lostMs += Math.min(this.elapsedMs - this.tryStartedAt, COUNTED_PER_TRY_MS) + this.pauseMs;
    return this.lostMs <= this.retrySeconds * 1000 && this.elapsedMs + this.pauseMs < this.deadlineSeconds * 1000;
  }
}
