import { setTimeout as delay } from "node:timers/promises";
import { AckPolicy, type Consumer, type ConsumerMessages, type JsMsg, NatsError, nanos } from "nats";
import { COMMAND_STREAM } from "../bus/bus.js";
import { announcePresence } from "../bus/presence.js";
import { commandSubject, resultSubject, type WorkerService } from "../bus/subjects.js";
import { commandCodec, recipeCodec, resultCodec } from "../contracts/codecs.js";
import { FORMAT_VERSION } from "../contracts/format-version.js";
import type { Command, Failure, Result } from "../contracts/types.js";
import { failed, messageOf, toFailure, transient } from "../errors/slipway-error.js";
import type { ServiceContext } from "../service/service-context.js";
import type { PhaseOf } from "./phases.js";
import { type ScriptRunner, Step, type StepHandler } from "./step.js";

export type StepHandlers<S extends WorkerService> = Record<PhaseOf<S>, StepHandler>;

const ACK_WAIT_MS = 20_000;
const DECLINED_RETRY_MS = 5_000;

/** Takes one service's commands off the work queue, as many at a time as it has slots. */
export class StepWorker<S extends WorkerService> {
  private readonly running = new Set<Promise<void>>();
  private readonly handlers: Map<string, StepHandler>;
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
    const { bus, settings } = this.context;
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
      announcePresence(bus, this.service, pool);
    }
    await bus.connection.flush();
  }

  async drain(): Promise<void> {
    this.draining = true;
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
          if (this.draining) message.nak();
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
    const { bus, log, records } = this.context;
    const command = decodeCommand(message.data);
    if (!command) {
      log.error({ subject: message.subject }, "dropped a malformed command");
      message.term();
      return;
    }
    const fields = { operation: command.operation, phase: command.phase, host: command.host?.address };
    if ((await records.leases.get(command.cluster))?.epoch !== command.epoch) {
      log.info(fields, "dropped a command whose orchestrator no longer holds the cluster");
      message.term();
      return;
    }
    const handler = this.handlers.get(command.phase);
    if (!handler || command.version !== FORMAT_VERSION) {
      log.warn(fields, "left a command to a newer service");
      message.nak(DECLINED_RETRY_MS);
      return;
    }
    const result = await this.execute(command, handler);
    log.info({ ...fields, error: result.failure?.problems[0]?.message }, result.failure ? "step failed" : "step done");
    await bus.jetStream.publish(resultSubject(command.pool, command.operation), resultCodec.encode(result));
    message.ack();
  }

  private async execute(command: Command, handler: StepHandler): Promise<Result> {
    const result = resultCodec.create({
      version: FORMAT_VERSION,
      dispatch: command.dispatch,
      worker: this.context.instance,
    });
    let step: Step | undefined;
    try {
      const recipe = await this.context.vault.get(recipeCodec, command.recipeRef);
      step = new Step(this.context, command, recipe, this.runner);
      result.outputs = (await handler(step)) ?? {};
    } catch (error) {
      result.failure = classify(error, command, step?.signal.aborted ?? false);
    }
    return { ...result, log: step?.log ?? "" };
  }
}

function decodeCommand(data: Uint8Array): Command | undefined {
  try {
    return commandCodec.decode(data);
  } catch {
    return undefined;
  }
}

function classify(error: unknown, command: Command, pastDeadline: boolean): Failure {
  if (pastDeadline) {
    const message = `the step did not finish within ${command.deadlineSeconds} s: ${messageOf(error)}`;
    return toFailure(
      failed({ code: "DEADLINE_EXCEEDED", message, next: "check the host, then run the command again" }),
    );
  }
  if (!(error instanceof NatsError)) return toFailure(error);
  return toFailure(transient({ code: "NATS_FAULT", message: `NATS failed: ${error.message}`, next: "check NATS" }));
}
