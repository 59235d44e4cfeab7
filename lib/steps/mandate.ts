import { standingSubject } from "../bus/subjects.js";
import { standingQueryCodec, standingReplyCodec } from "../contracts/codecs.js";
import { FORMAT_VERSION } from "../contracts/format-version.js";
import type { Command, Standing } from "../contracts/types.js";
import { failed, type SlipwayError } from "../errors/slipway-error.js";
import type { ServiceContext } from "../service/service-context.js";
import { waitFor } from "./wait-for.js";

export const CANCELLED = "CANCELLED";
export const WITHDRAWN = "WITHDRAWN";

const ASK_EVERY_MS = 2_000;

export const cancelled = (): SlipwayError => failed({ code: CANCELLED, message: "the step was cancelled" });

/**
 * A service's right to act on one command. A command may come late, and a service may wake from a pause,
 * so it is the waiting orchestrator that says whether the step is still wanted.
 */
export class Mandate {
  private readonly ending = new AbortController();
  private readonly timer: NodeJS.Timeout;
  private asking: Promise<boolean> | undefined;

  constructor(
    private readonly context: ServiceContext,
    private readonly command: Command,
  ) {
    this.timer = setInterval(() => {
      this.asking ??= this.check().finally(() => {
        this.asking = undefined;
      });
    }, ASK_EVERY_MS).unref();
  }

  /** Its reason says why the mandate ended. */
  get signal(): AbortSignal {
    return this.ending.signal;
  }

  /** Throws unless the step is wanted now. While nobody answers, it waits. */
  async confirm(): Promise<void> {
    await waitFor(async () => this.signal.aborted || this.check(), { timeoutMs: Number.POSITIVE_INFINITY });
    this.signal.throwIfAborted();
  }

  end(reason: SlipwayError): void {
    this.ending.abort(reason);
  }

  close(): void {
    clearInterval(this.timer);
    this.end(failed({ code: WITHDRAWN, message: "nobody waits for this step any more" }));
  }

  /** Whether there was an answer. */
  private async check(): Promise<boolean> {
    const standing = await this.ask().catch(() => undefined);
    if (standing === "STANDING_CANCELLED") this.end(cancelled());
    if (standing === "STANDING_WITHDRAWN") this.close();
    return standing !== undefined;
  }

  private async ask(): Promise<Standing> {
    const { bus, records } = this.context;
    const { cluster, pool, operation, epoch, dispatch } = this.command;
    if (bus.connection.isClosed() || (await records.leases.get(cluster))?.epoch !== epoch) return "STANDING_WITHDRAWN";
    const query = standingQueryCodec.encode({ version: FORMAT_VERSION, dispatch });
    const { data } = await bus.connection.request(standingSubject(pool, operation, epoch), query, { timeout: 10_000 });
    return standingReplyCodec.decode(data).standing;
  }
}
