import type { Failure, Operation, OperationEvent, Transfer } from "../../../lib/contracts/types.js";
import { api, failureOf, watchOperation } from "./api.js";

const AFTER_END_MS = 200;
const RETRY_MS = 3_000;
/** Somebody else may resume an operation that has failed or was cancelled. */
const ENDED_RECHECK_MS = 30_000;

export const isRunning = ({ state, interrupted }: Operation): boolean =>
  state === "OPERATION_STATE_RUNNING" && !interrupted;

/** Keeps an operation and its events current, across lost connections, until the signal aborts. */
export class OperationFollower {
  readonly events: OperationEvent[] = [];
  operation: Operation | undefined;
  /** Why what is held may be out of date, and since when. */
  lost: { failure: Failure; at: string } | undefined;
  /** Until the earlier events have all arrived, they would show steps as running that ended long ago. */
  hasEvents = false;
  private round = new AbortController();

  constructor(
    private readonly id: string,
    private readonly listener: { onChange(): void; onTransfer(transfer: Transfer): void },
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", this.restart);
    document.addEventListener("visibilitychange", this.restart, { signal });
    queueMicrotask(() => void this.follow());
  }

  /** Ends the present stream or pause, and asks the server again. */
  readonly restart = (): void => this.round.abort();

  private async follow(): Promise<void> {
    while (!this.signal.aborted) {
      this.round = new AbortController();
      const { signal } = this.round;
      // A browser has six connections to a server, so a hidden tab gives up its stream. It catches up when it is shown.
      const pauseMs = document.hidden ? undefined : await this.catchUp(signal);
      this.listener.onChange();
      await new Promise((resolve) => {
        if (signal.aborted) resolve(undefined);
        signal.addEventListener("abort", resolve);
        if (pauseMs !== undefined) setTimeout(resolve, pauseMs);
      });
    }
  }

  private async receive({ noFollow }: { noFollow: boolean }, signal: AbortSignal): Promise<void> {
    const { id, events, listener } = this;
    const afterSequence = events.at(-1)?.sequence ?? 0;
    for await (const { event, transfer } of watchOperation({ id, afterSequence, noFollow }, signal)) {
      if (event) events.push(event);
      if (transfer) listener.onTransfer(transfer);
      listener.onChange();
    }
  }

  /** Returns how long to wait before the next round, or undefined if nothing more can happen. */
  private async catchUp(signal: AbortSignal): Promise<number | undefined> {
    const { id, listener } = this;
    try {
      const { operation } = await api.operations.getOperation({ id }, signal);
      [this.operation, this.lost] = [operation, undefined];
      listener.onChange();
      await this.receive({ noFollow: true }, signal);
      this.hasEvents = true;
      listener.onChange();
      if (operation && isRunning(operation))
        return await this.receive({ noFollow: false }, signal).then(() => AFTER_END_MS);
      if (operation?.state === "OPERATION_STATE_SUCCEEDED") return undefined;
      return operation?.interrupted ? RETRY_MS : ENDED_RECHECK_MS;
    } catch (error) {
      if (signal.aborted) return 0;
      this.lost = { failure: failureOf(error), at: this.lost?.at ?? new Date().toISOString() };
      return this.lost.failure.kind === "FAILURE_KIND_TRANSIENT" ? RETRY_MS : ENDED_RECHECK_MS;
    }
  }
}
