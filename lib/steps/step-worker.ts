import { setTimeout as delay } from "node:timers/promises";
import { AckPolicy, type Consumer, type ConsumerMessages, type JsMsg, nanos, type Subscription } from "nats";
import { setAside } from "../audit/set-aside.js";
import { COMMAND_STREAM } from "../bus/bus.js";
import { announcePresence } from "../bus/presence.js";
import { publishSurely } from "../bus/publish-surely.js";
import { commandSubject, resultSubject, type WorkerService } from "../bus/subjects.js";
import { commandCodec, resultCodec } from "../contracts/codecs.js";
import { FORMAT_VERSION } from "../contracts/format-version.js";
import type { Command } from "../contracts/types.js";
import { failed, messageOf } from "../errors/slipway-error.js";
import type { ServiceContext } from "../service/service-context.js";
import { executeStep } from "./execute-step.js";
import type { PhaseOf } from "./phases.js";
import type { ScriptRunner, StepHandler } from "./step.js";

export type StepHandlers<S extends WorkerService> = Record<PhaseOf<S>, StepHandler>;

const ACK_WAIT_MS = 15_000;
const DECLINED_RETRY_MS = 2_000;
const DECLINES_AT_MOST = 15;

/** Takes one service's commands off the work queue, as many at a time as it has slots. */
export class StepWorker<S extends WorkerService> {
  private readonly running = new Set<Promise<void>>();
  private readonly handlers: Map<string, StepHandler>;
  private readonly announcements: Subscription[] = [];
  private draining = false;

  constructor(
    private readonly context: ServiceContext,
    private readonly service: S,
    handlers: StepHandlers<S>,
    private readonly runner: ScriptRunner,
  ) {
    this.handlers = new Map(Object.entries<StepHandler>(handlers));
  }

  async start(): Promise<void> {
    const { bus, instance, settings } = this.context;
    for (const pool of settings.pools) {
      const name = `${this.service}_${pool}`;
      await bus.manager.consumers.add(COMMAND_STREAM, {
        durable_name: name,
        filter_subject: commandSubject(this.service, pool, "*"),
        ack_policy: AckPolicy.Explicit,
        ack_wait: nanos(ACK_WAIT_MS),
        max_ack_pending: -1,
      });
      void this.pull(await bus.jetStream.consumers.get(COMMAND_STREAM, name));
      this.announcements.push(announcePresence(bus, this.service, pool, { instance, slots: settings.slots }));
    }
    await bus.connection.flush();
  }

  async drain(): Promise<void> {
    this.draining = true;
    for (const announcement of this.announcements) announcement.unsubscribe();
    await Promise.all(this.running);
  }

  // One message per free slot: prefetching would starve the other copies of this service.
  private async pull(consumer: Consumer): Promise<void> {
    const { bus, log, settings } = this.context;
    let batch: ConsumerMessages | undefined;
    // Left waiting on a closed connection, the client keeps a timer and prints complaints.
    void bus.connection.closed().then(() => batch?.stop());
    while (!this.draining && !bus.connection.isClosed()) {
      try {
        while (this.running.size >= settings.slots) await Promise.race(this.running);
        batch = await consumer.fetch({ max_messages: 1, expires: 5_000 });
        for await (const message of batch) {
          // Another pool's loop may have taken the last slot meanwhile.
          if (this.draining || this.running.size >= settings.slots) message.nak();
          else this.track(message);
        }
      } catch (error) {
        if (!bus.connection.isClosed()) log.warn(`cannot take commands: ${messageOf(error)}`);
        await delay(1_000, undefined, { ref: false });
      }
    }
  }

  private track(message: JsMsg): void {
    const { bus, log } = this.context;
    const keepAlive = setInterval(() => bus.connection.isClosed() || message.working(), ACK_WAIT_MS / 4).unref();
    const work = this.handle(message)
      .catch((error: unknown) => log.warn({ subject: message.subject }, `left for redelivery: ${messageOf(error)}`))
      .finally(() => {
        clearInterval(keepAlive);
        this.running.delete(work);
      });
    this.running.add(work);
  }

  private async handle(message: JsMsg): Promise<void> {
    const { context, service } = this;
    const command = commandCodec.tryDecode(message.data);
    if (!command || !isWellFormed(command, message.subject, service)) {
      await setAside(context, message);
      message.term();
      return;
    }
    const { operation, phase, pool, version, dispatch } = command;
    const delivery = message.info.deliveryCount;
    const handler = version === FORMAT_VERSION ? this.handlers.get(phase) : undefined;
    if (!handler && delivery <= DECLINES_AT_MOST) {
      context.log.warn({ operation, phase }, "left a command to a newer service");
      message.nak(DECLINED_RETRY_MS);
      return;
    }
    const decline = async (): Promise<never> => {
      const text = `no ${service} service of the pool "${pool}" knows this step`;
      throw failed({ code: "UNKNOWN_PHASE", message: text, next: "run one release of Slipway in all services" });
    };
    const result = await executeStep(context, { command, delivery }, handler ?? decline, this.runner);
    const fields = { operation, phase, host: command.host?.address, error: result?.failure?.problems[0]?.message };
    context.log.info(fields, result ? `step ${result.failure ? "failed" : "done"}` : "step no longer wanted");
    if (result) {
      await publishSurely(context.bus, resultSubject(pool, operation), resultCodec.encode(result), { msgID: dispatch });
    }
    message.ack();
  }
}

// Almost any bytes decode as some protobuf message.
function isWellFormed(command: Command, subject: string, service: WorkerService): boolean {
  const { version, pool, phase, operation, dispatch } = command;
  const hasIds = [operation, dispatch].every((id) => /^[\w-]+$/.test(id));
  return version > 0 && hasIds && subject === commandSubject(service, pool, phase);
}
