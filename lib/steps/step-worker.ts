import { EventEmitter, once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import type { Consumer, ConsumerMessages, JsMsg, Subscription } from "nats";
import { setAside } from "../bus/audit.js";
import { ACK_WAIT_MS, COMMAND_STREAM } from "../bus/bus.js";
import { announcePresence } from "../bus/presence.js";
import { publishWithRetries } from "../bus/publish.js";
import { commandSubject, consumerName, resultSubject } from "../bus/subjects.js";
import { commandCodec, recipeCodec, resultCodec } from "../contracts/codecs.js";
import { hasTrait, type PhaseOf, type WorkerService } from "../contracts/phases.js";
import type { Command, Result } from "../contracts/types.js";
import { failed, hasProblem, logAsWarning, type SlipwayError, toFailure } from "../errors.js";
import { FORMAT_VERSION } from "../format-version.js";
import { measure } from "../metrics.js";
import { scrub, scrubProblems } from "../secrets/scrub.js";
import type { ServiceContext } from "../service/service-context.js";
import { handOverVirtualIp } from "./hand-over-virtual-ip.js";
import { MORE_TIME, type ScriptRunner, Step, type StepHandler, type StepOutputs } from "./step.js";
import { CANCELLED, StepPermit, WITHDRAWN } from "./step-permit.js";

export type StepHandlers<S extends WorkerService> = Record<PhaseOf<S>, StepHandler>;

const DECLINED_RETRY_MS = 2_000;
const DECLINES_AT_MOST = 15;

/** Takes one service's commands off the work queue, as many at a time as it has slots. */
export class StepWorker<S extends WorkerService> {
  private readonly running = new Set<Promise<void>>();
  private readonly handlers: Map<string, StepHandler>;
  private readonly announcements: Subscription[] = [];
  private readonly servedPools = new Set<string>();
  private readonly slots: EventEmitter = new EventEmitter().setMaxListeners(0);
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
      // A host agent may start before any orchestrator or stream is there, and then keeps trying.
      void this.pull(pool, this.service === "host-agent" ? undefined : await this.openConsumer(pool));
      this.announcements.push(announcePresence(bus, this.service, pool, { instance, slots: settings.slots }));
    }
    await bus.connection.flush();
  }

  /** Whether the worker can take the commands of all its pools. */
  readonly isReady = (): boolean => this.context.settings.pools.every((pool) => this.servedPools.has(pool));

  async drain(): Promise<void> {
    this.draining = true;
    for (const announcement of this.announcements) announcement.unsubscribe();
    await Promise.all(this.running);
  }

  private async openConsumer(pool: string): Promise<Consumer> {
    const { bus } = this.context;
    await bus.ensureConsumer(this.service, pool);
    const consumer = await bus.jetStream.consumers.get(COMMAND_STREAM, consumerName(this.service, pool));
    this.servedPools.add(pool);
    return consumer;
  }

  // Fetches one message for each free slot, since prefetching would starve the other copies of this service.
  private async pull(pool: string, opened: Consumer | undefined): Promise<void> {
    let consumer = opened;
    const { bus, settings } = this.context;
    let batch: ConsumerMessages | undefined;
    // A fetch that is left waiting on a closed connection keeps a timer running and prints warnings.
    void bus.connection.closed().then(() => batch?.stop());
    while (!this.draining && !bus.connection.isClosed()) {
      try {
        consumer ??= await this.openConsumer(pool);
        while (this.running.size >= settings.slots) await once(this.slots, "freed");
        batch = await consumer.fetch({ max_messages: settings.slots - this.running.size, expires: 5_000 });
        for await (const message of batch) {
          // Another pool's loop may have taken the last slot meanwhile.
          if (this.draining || this.running.size >= settings.slots) message.nak();
          else this.track(message);
        }
      } catch (error) {
        consumer = undefined;
        this.servedPools.delete(pool);
        if (!bus.connection.isClosed()) logAsWarning("cannot take commands", { service: this.service, pool })(error);
        await delay(1_000, undefined, { ref: false });
      }
    }
  }

  private track(message: JsMsg): void {
    const { bus } = this.context;
    const keepAlive = setInterval(() => bus.connection.isClosed() || message.working(), ACK_WAIT_MS / 4).unref();
    const work = this.handle(message)
      .catch(logAsWarning("left for redelivery", { subject: message.subject }))
      .finally(() => {
        clearInterval(keepAlive);
        this.running.delete(work);
        this.slots.emit("freed");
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
    const startedAt = performance.now();
    measure({ of: "step-start", service });
    const result = await executeStep(context, { command, delivery }, handler ?? decline, this.runner);
    const outcome = result ? (result.failure ? "failed" : "succeeded") : "withdrawn";
    measure({
      of: "step-end",
      service,
      pool,
      phase: handler ? phase : "unknown",
      outcome,
      seconds: (performance.now() - startedAt) / 1000,
    });
    const fields = { operation, phase, host: command.host?.address, error: result?.failure?.problems[0]?.message };
    context.log.info(fields, result ? `step ${result.failure ? "failed" : "done"}` : "step no longer wanted");
    if (result) {
      await publishWithRetries(context.bus, resultSubject(pool, operation), resultCodec.encode(result), {
        msgID: dispatch,
      });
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

// Handlers and hosts enforce the deadline themselves and can report more precisely, so they get this long to do so.
const GRACE_MS = 30_000;

/** Returns the step's outputs. If the handler gave up because the permit ended, the permit's reason is thrown. */
async function perform(step: Step, handler: StepHandler): Promise<StepOutputs> {
  const isCancelled = (): boolean => hasProblem(step.signal.reason, CANCELLED);
  let stopping: Promise<void> | undefined;
  const stop = (): Promise<void> => {
    stopping ??= step.stopScripts();
    return stopping;
  };
  const warn = logAsWarning("cannot stop a cancelled step's scripts", { operation: step.command.operation });
  step.signal.addEventListener("abort", () => isCancelled() && stop().catch(warn));
  try {
    await step.confirm();
    if (hasTrait(step.command.phase, "stopsApiServer")) await handOverVirtualIp(step);
    return (await handler(step)) ?? {};
  } catch (error) {
    if (isCancelled()) {
      await handler.onCancel?.(step);
      await stop();
    }
    throw step.signal.aborted && !hasProblem(error, "OUTCOME_UNKNOWN") ? step.signal.reason : error;
  }
}

/** Returns undefined if no orchestrator is waiting for the result. */
async function executeStep(
  context: ServiceContext,
  { command, delivery }: { command: Command; delivery: number },
  handler: StepHandler,
  runner: ScriptRunner,
): Promise<Result | undefined> {
  const { dispatch, deadlineSeconds, recipeRef } = command;
  const result = resultCodec.create({ version: FORMAT_VERSION, dispatch, worker: context.instance });
  const permit = new StepPermit(context, command, delivery);
  let timer: NodeJS.Timeout | undefined;
  const overdue = new Promise<SlipwayError>((resolve) => {
    // The message has no figure, since a retried step is told only what is left of its time.
    const message = "the step did not finish by its deadline";
    const error = failed({ code: "DEADLINE_EXCEEDED", message, next: MORE_TIME });
    timer = setTimeout(resolve, deadlineSeconds * 1000 + GRACE_MS, error).unref();
  });
  let step: Step | undefined;
  try {
    const vault = context.vault.within(command.pool);
    step = new Step({ ...context, vault }, command, await vault.get(recipeCodec, recipeRef), runner, permit);
    result.outputs = await Promise.race([perform(step, handler), overdue.then((error) => Promise.reject(error))]);
  } catch (error) {
    if (hasProblem(error, WITHDRAWN)) return undefined;
    const place = { operation: command.operation, phase: command.phase, host: command.host?.address };
    const { kind, problems } = toFailure(error, { place, hide: (text) => (step ? scrub(text, step.secrets) : text) });
    result.failure = { kind, problems: step ? scrubProblems(problems, step.secrets) : problems };
  } finally {
    clearTimeout(timer);
    permit.close();
  }
  return { ...result, log: step?.log ?? "" };
}
