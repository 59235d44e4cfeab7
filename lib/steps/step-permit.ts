import { standingSubject } from "../bus/subjects.js";
import { standingQueryCodec, standingReplyCodec } from "../contracts/codecs.js";
import type { Command, Standing } from "../contracts/types.js";
import { failed, logAsWarning, type SlipwayError, transient } from "../errors.js";
import { FORMAT_VERSION } from "../format-version.js";
import type { ServiceContext } from "../service/service-context.js";
import { waitFor } from "../waiting.js";

export const CANCELLED = "CANCELLED";
export const WITHDRAWN = "WITHDRAWN";

const ASK_EVERY_MS = 2_000;
// Every step ends with this error, so it is created once: creating an error is slow.
const NOT_AWAITED: SlipwayError = failed({
  code: WITHDRAWN,
  message: "no orchestrator is waiting for this step any more",
});

export const cancelled = (): SlipwayError => failed({ code: CANCELLED, message: "the step was cancelled" });

/**
 * A service's permission to act on one command. A command may arrive late, and a service may wake from a pause, so the
 * permit asks the waiting orchestrator whether the step is still wanted.
 */
export class StepPermit {
  private readonly ending = new AbortController();
  private readonly timer: NodeJS.Timeout;
  private asking: Promise<unknown> | undefined;

  constructor(
    private readonly context: ServiceContext,
    private readonly command: Command,
    private readonly delivery: number,
  ) {
    this.timer = setInterval(() => {
      this.asking ??= this.check().finally(() => {
        this.asking = undefined;
      });
    }, ASK_EVERY_MS).unref();
  }

  /** The signal's reason says why the permit ended. */
  get signal(): AbortSignal {
    return this.ending.signal;
  }

  /** Throws unless the step is wanted now. This waits for as long as the orchestrator does not answer. */
  async confirm(): Promise<void> {
    const patiently = { timeoutMs: Number.POSITIVE_INFINITY };
    const standing = await waitFor<Standing | true>(async () => this.signal.aborted || this.check(), patiently);
    this.signal.throwIfAborted();
    if (standing === "STANDING_WANTED") return;
    const message = "no master can be reached over SSH to renew the cluster's lock";
    throw transient({
      code: "LOCK_UNCONFIRMED",
      message,
      next: "bring a master back, then run the same command again",
    });
  }

  end(reason: SlipwayError): void {
    this.ending.abort(reason);
  }

  close(): void {
    clearInterval(this.timer);
    this.end(NOT_AWAITED);
  }

  /** Returns undefined if the orchestrator did not answer. */
  private async check(): Promise<Standing | undefined> {
    const place = { operation: this.command.operation };
    const standing = await this.ask().catch(logAsWarning("cannot ask whether a step is still wanted", place));
    if (standing === "STANDING_CANCELLED") this.end(cancelled());
    if (standing === "STANDING_WITHDRAWN") this.close();
    return standing;
  }

  private async ask(): Promise<Standing> {
    const { bus, records } = this.context;
    const { cluster, pool, operation, epoch, dispatch } = this.command;
    if (bus.connection.isClosed() || (await records.leases.getShared(cluster))?.epoch !== epoch)
      return "STANDING_WITHDRAWN";
    const query = standingQueryCodec.encode({ version: FORMAT_VERSION, dispatch, delivery: this.delivery });
    const { data } = await bus.connection.request(standingSubject(pool, operation, epoch), query, { timeout: 10_000 });
    return standingReplyCodec.decode(data).standing;
  }
}
