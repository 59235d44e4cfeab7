import { progressSubject } from "../bus/subjects.js";
import { transferCodec } from "../contracts/codecs.js";
import { required } from "../contracts/format-version.js";
import type { Command, Host, Recipe, RegistrySpec, RunRequest, RunResponse, StepMarker } from "../contracts/types.js";
import { failed } from "../errors/slipway-error.js";
import { secretEnvValues } from "../secrets/scrub.js";
import type { ServiceContext } from "../service/service-context.js";

export type ScriptRunner = (pool: string, request: RunRequest) => Promise<RunResponse>;
export type StepOutputs = Record<string, string>;
// biome-ignore lint/suspicious/noConfusingVoidType: most handlers return nothing
export type StepHandler = (step: Step) => Promise<StepOutputs | void>;

export interface Script {
  /** What it does, as a failure will name it: "kubeadm join". Within a step, it also names the completion marker. */
  title: string;
  text: string;
  /** What the operator should do if it fails. */
  next?: string;
}

export type ChangeOptions = Partial<Pick<StepMarker, "name" | "lasting" | "atMostOnce">> & { host?: Host };

const LOG_CHARACTERS = 16_000;
const FAILURE_LINES = 15;
const EXIT_TIMED_OUT = 124;

export function checkExit(host: Host, script: Script, { exitCode, log }: RunResponse): void {
  if (exitCode === 0) return;
  throw failed({
    code: exitCode === EXIT_TIMED_OUT ? "DEADLINE_EXCEEDED" : "COMMAND_FAILED",
    host: host.address,
    message: `${script.title} ${exitCode === EXIT_TIMED_OUT ? "ran out of time" : `exited with status ${exitCode}`}`,
    output: log.trimEnd().split("\n").slice(-FAILURE_LINES).join("\n"),
    next: script.next ?? "mend the cause shown in the output, then run the same command again",
  });
}

/** One phase on one host, as its handler sees it. */
export class Step {
  log = "";
  readonly signal: AbortSignal;
  private readonly deadline: number;

  constructor(
    readonly context: ServiceContext,
    readonly command: Command,
    readonly recipe: Recipe,
    private readonly runner: ScriptRunner,
  ) {
    this.signal = AbortSignal.timeout(command.deadlineSeconds * 1000);
    this.deadline = Date.now() + command.deadlineSeconds * 1000;
  }

  get host(): Host {
    return required(this.command.host, `the host of ${this.command.phase}`);
  }

  get registry(): RegistrySpec {
    return required(this.recipe.registry, "the recipe's registry");
  }

  note(line: string): void {
    if (line.trim()) this.log = `${this.log}${line.trimEnd()}\n`.slice(-LOG_CHARACTERS);
  }

  reportTransfer(sentBytes: number, totalBytes: number, secondsLeft: number): void {
    const { pool, operation, phase } = this.command;
    const transfer = { phase, host: this.host.address, sentBytes, totalBytes, secondsLeft };
    this.context.bus.connection.publish(progressSubject(pool, operation), transferCodec.encode(transfer));
  }

  /** Runs a script that leaves no marker and returns what it prints. */
  async read(script: Script, host: Host = this.host): Promise<string> {
    return (await this.run(script, host, undefined)).stdout;
  }

  /** Runs a script under the host's lock. A second delivery waits for the first and gets its result. */
  async change(script: Script, options: ChangeOptions = {}): Promise<void> {
    const { installation, clusterId, operation, epoch, round, step } = this.command;
    const { name = `${step} ${script.title}`, lasting = false, atMostOnce = false } = options;
    const marker = { installation, clusterId, operation, epoch, round, name, lasting, atMostOnce };
    await this.run(script, options.host ?? this.host, marker);
  }

  private async run(script: Script, host: Host, marker: StepMarker | undefined): Promise<RunResponse> {
    this.signal.throwIfAborted();
    const response = await this.runner(this.command.pool, {
      host,
      marker,
      script: script.text,
      deadlineSeconds: Math.max(1, Math.floor((this.deadline - Date.now()) / 1000)),
      secrets: [this.registry.password, ...secretEnvValues(this.recipe.env)],
    });
    this.note(response.log);
    checkExit(host, script, response);
    return response;
  }
}
