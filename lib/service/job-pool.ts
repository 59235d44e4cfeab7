import { type ChildProcess, fork } from "node:child_process";
import { pathToFileURL } from "node:url";
import pLimit, { type LimitFunction } from "p-limit";
import { transient } from "../errors.js";
import { packagePath } from "../package-path.js";
import { Lanes } from "../waiting.js";
import {
  type FromJobProcess,
  type JobLimits,
  OUT_OF_MEMORY,
  OUT_OF_TIME,
  outcomeOf,
  resultOf,
  type ToJobProcess,
  tooCostly,
} from "./job-messages.js";
import type { MemoryQuota } from "./memory-quota.js";

const PROCESSES_AT_MOST = 4;
const IDLE_FOR_MS = 600_000;
// The heap's limit is well below the limit on all memory, so that garbage is collected before that is reached.
const HEAP_SHARE = 0.8;

export interface Job {
  /** The path of a compiled module from the package's root, such as dist/lib/clusterfile/host-files.js. */
  module: string;
  /** The name of a function that the module exports. */
  name: string;
  args: unknown[];
  /** The jobs of one lane run one after another, so a lane takes at most one process from the others. */
  lane: string;
  /** The result's size is charged to this quota. */
  memoryQuota?: MemoryQuota | undefined;
}

type Done = FromJobProcess & { kind: "done" };

/**
 * Runs work whose cost depends on its input, such as parsing and rendering, away from the event loop that renews leases
 * and answers other callers. The pool uses processes, since a thread that runs out of memory can take its whole process
 * down.
 */
export class JobPool {
  private readonly lanes = new Lanes(1);
  private readonly slots: LimitFunction = pLimit(PROCESSES_AT_MOST);
  private readonly idle = new Map<ChildProcess, NodeJS.Timeout>();

  constructor(private readonly limits: JobLimits) {}

  async run(job: Job): Promise<unknown> {
    const { outcome, bytes } = await this.lanes.run(job.lane, () => this.slots(() => this.runNow(job)));
    job.memoryQuota?.charge(bytes);
    return resultOf(outcome);
  }

  private async runNow(job: Job): Promise<Done> {
    const child = this.takeIdle() ?? this.start();
    let isReusable = false;
    try {
      const done = await this.exchangeMessages(child, job);
      isReusable = !done.isBloated;
      return done;
    } finally {
      if (isReusable) this.keepIdle(child);
      else child.kill("SIGKILL");
    }
  }

  private exchangeMessages(child: ChildProcess, { module, name, args }: Job): Promise<Done> {
    return new Promise<Done>((resolve, reject) => {
      // Sending to a process that has died fails. Its exit reports the cause, so that error is ignored.
      const send = (message: ToJobProcess): boolean => child.send(message, () => undefined);
      const answer = async ({ call, callback, args: inner }: FromJobProcess & { kind: "call" }): Promise<void> => {
        const outcome = await outcomeOf(() => (args[callback] as (...values: unknown[]) => unknown)(...inner));
        send({ kind: "answer", call, outcome });
      };
      child.on("message", (message: FromJobProcess) =>
        message.kind === "done" ? resolve(message) : answer(message).catch(reject),
      );
      child.on("error", reject).on("exit", (code, signal) => reject(this.explainExit(code, signal)));
      send({
        ...{ kind: "job", module: pathToFileURL(packagePath(module)).href, name },
        args: args.map((each) => (typeof each === "function" ? undefined : each)),
        callbacks: args.flatMap((each, position) => (typeof each === "function" ? position : [])),
      });
    }).finally(() => {
      for (const event of ["message", "error", "exit"]) child.removeAllListeners(event);
    });
  }

  private explainExit(code: number | null, signal: NodeJS.Signals | null): Error {
    const { processorSeconds, memoryMegabytes } = this.limits;
    if (signal === OUT_OF_TIME) return tooCostly(`needs more than ${processorSeconds} s of processor time to be read`);
    // V8 aborts or traps when its heap is full.
    if (signal === OUT_OF_MEMORY || signal === "SIGABRT" || signal === "SIGTRAP")
      return tooCostly(`needs more than ${memoryMegabytes} MiB of memory to be read`);
    const message = `the process that read the request ended with ${signal ?? `exit code ${code}`}`;
    return transient({ code: "READER_DIED", message, next: "check the server's memory, then try again" });
  }

  private start(): ChildProcess {
    return fork(packagePath("dist/lib/service/job-process.js"), [JSON.stringify(this.limits)], {
      execArgv: [`--max-old-space-size=${Math.floor(this.limits.memoryMegabytes * HEAP_SHARE)}`],
      env: {},
      serialization: "advanced",
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    });
  }

  private takeIdle(): ChildProcess | undefined {
    for (const [child, timer] of this.idle) {
      clearTimeout(timer);
      this.idle.delete(child);
      if (!child.connected) continue;
      child.ref();
      child.channel?.ref();
      return child;
    }
    return undefined;
  }

  private keepIdle(child: ChildProcess): void {
    child.unref();
    child.channel?.unref();
    const retire = (): unknown => this.idle.delete(child) && child.kill("SIGKILL");
    this.idle.set(child, setTimeout(retire, IDLE_FOR_MS).unref());
  }
}

const sharedPool = new JobPool({ processorSeconds: 30, memoryMegabytes: 768 });

export type Isolated<Module> = {
  [Name in keyof Module]: Module[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

/**
 * Returns a module's functions, each of which runs in the job pool. Arguments are copied, and functions are called
 * back.
 */
export function isolated<Module>(module: string, terms: Pick<Job, "lane" | "memoryQuota">): Isolated<Module> {
  const get =
    (_: object, name: string): unknown =>
    (...args: unknown[]) =>
      sharedPool.run({ ...terms, module, name, args });
  return new Proxy({}, { get }) as Isolated<Module>;
}
