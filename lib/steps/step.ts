import { progressSubject } from "../bus/subjects.js";
import { hostAccessCodec, transferCodec } from "../contracts/codecs.js";
import { isInterruptible } from "../contracts/phases.js";
import type {
  Command,
  Host,
  Recipe,
  RegistrySpec,
  RunRequest,
  RunResponse,
  StepMarker,
  Transfer,
} from "../contracts/types.js";
import { failed, required, transient } from "../errors.js";
import { renderScript } from "../hosts/render-script.js";
import { hiddenAnywhere, type Secrets, scrub, secretsOfRecipe } from "../secrets/scrub.js";
import { runScript } from "../service/calls.js";
import { callService } from "../service/link-calls.js";
import type { ServiceContext } from "../service/service-context.js";
import { INPUT } from "./inputs.js";
import { CANCELLED, type StepPermit } from "./step-permit.js";

export interface Script {
  /**
   * Names the script in failures, as in "kubeadm join". It is also part of the completion marker's name on the host.
   */
  title: string;
  text: string;
  /** What the operator should do if it fails. */
  next?: string;
}

interface Cause {
  code: string;
  what: string;
  next?: string;
  isTransient?: boolean;
}

export const MORE_TIME = "fix the cause or allow more time with `--deadline`, then run the same command again";

const FAILURE_LINES = 15;

/** The cause behind each word that run-once.sh may print. */
const VERDICTS: Record<string, Cause> = {
  "timed-out": { code: "DEADLINE_EXCEEDED", what: "was stopped at the step's deadline", next: MORE_TIME },
  cancelled: { code: CANCELLED, what: "was cancelled" },
  interrupted: { code: "SCRIPT_INTERRUPTED", what: "was cut off, as by a shutdown of the host", isTransient: true },
  unknown: {
    code: "OUTCOME_UNKNOWN",
    what: "was running when the host went down, so it may or may not have finished; it was not started again",
    next: "check on the host what it did; the same command runs it again",
  },
  fenced: { code: "FENCED", what: "was refused, because a newer operation has taken over the host", isTransient: true },
};

function causeOf({ exitCode, stdout }: RunResponse, output: string): Cause {
  const verdict = stdout.trim();
  if (Object.hasOwn(VERDICTS, verdict) && VERDICTS[verdict]) return VERDICTS[verdict];
  if (!/no space left on device/i.test(output))
    return { code: "COMMAND_FAILED", what: `exited with status ${exitCode}` };
  const next = "free some space on the host, then run the same command again";
  return { code: "DISK_FULL", what: "failed on a full disk", next };
}

export function checkExit(host: Host, script: Script, response: RunResponse): void {
  if (response.exitCode === 0) return;
  const output = response.log.trimEnd().split("\n").slice(-FAILURE_LINES).join("\n");
  const { code, what, next = script.next, isTransient } = causeOf(response, output);
  throw (isTransient ? transient : failed)({
    code,
    host: host.address,
    message: `${script.title} ${what}`,
    output,
    next: next ?? "fix the cause shown in the output, then run the same command again",
  });
}

/** Returns a script runner for the services that do not speak SSH. */
export function throughHostAgent(context: ServiceContext): ScriptRunner {
  return (pool, request) => callService(context, pool, runScript, request);
}

/** Returns what a script prints, for a service that inspects a host outside any step. */
export async function readFromHost(
  { context, pool, host }: { context: ServiceContext; pool: string; host: Host },
  script: Script,
  deadlineSeconds = 30,
): Promise<string> {
  const request = { host, script: script.text, deadlineSeconds, marker: undefined, secrets: [] };
  const response = await throughHostAgent(context)(pool, request);
  checkExit(host, script, response);
  return response.stdout;
}

export type ScriptRunner = (pool: string, request: RunRequest) => Promise<RunResponse>;
export type StepOutputs = Record<string, string>;
// biome-ignore lint/suspicious/noConfusingVoidType: most handlers return nothing
export type StepHandler = ((step: Step) => Promise<StepOutputs | void>) & {
  /** Undoes what this or an earlier attempt has begun. */
  onCancel?: (step: Step) => Promise<void>;
};

export type ChangeOptions = Partial<Pick<StepMarker, "name" | "lasting" | "atMostOnce">> & { host?: Host };

const LOG_CHARACTERS = 48_000;

/** One phase on one host, as its handler sees it. */
export class Step {
  log = "";
  /** Aborts when the step is cancelled or no longer wanted. */
  readonly signal: AbortSignal;
  /** The values that the step's log and its failure must not show. */
  readonly secrets: Secrets;
  private readonly deadline: number;

  constructor(
    readonly context: ServiceContext,
    readonly command: Command,
    readonly recipe: Recipe,
    private readonly runner: ScriptRunner,
    private readonly permit: StepPermit,
  ) {
    this.signal = permit.signal;
    this.secrets = secretsOfRecipe(recipe);
    this.deadline = performance.now() + command.deadlineSeconds * 1000;
  }

  get remainingMs(): number {
    return this.deadline - performance.now();
  }

  get remainingSeconds(): number {
    return Math.max(1, Math.round(this.remainingMs / 1000));
  }

  get host(): Host {
    return required(this.command.host, `the host of ${this.command.phase}`);
  }

  get registry(): RegistrySpec {
    return required(this.recipe.registry, "the recipe's registry");
  }

  note(line: string): void {
    if (line.trim()) this.log = `${this.log}${scrub(line, this.secrets).trimEnd()}\n`.slice(-LOG_CHARACTERS);
  }

  /** Publishes progress to the operation's watchers. Progress is not stored. */
  report(progress: Partial<Transfer>): void {
    const { pool, operation, phase, host } = this.command;
    const status = scrub(progress.status ?? "", this.secrets);
    const transfer = transferCodec.create({ ...progress, status, phase, host: host?.address ?? "" });
    this.context.bus.connection.publish(progressSubject(pool, operation), transferCodec.encode(transfer));
  }

  /**
   * Throws unless the step is still wanted. `read` and `change` call it; call it before any other destructive action.
   */
  confirm(): Promise<void> {
    return this.permit.confirm();
  }

  /**
   * Runs a script that leaves no marker, and returns its output. A script that writes must check and lock by itself.
   */
  async read(script: Script, host: Host = this.host): Promise<string> {
    await this.confirm();
    return (await this.run(script, host, undefined)).stdout;
  }

  /** Runs a script under the host's lock. A second delivery waits for the first and gets its result. */
  async change(script: Script, options: ChangeOptions = {}): Promise<void> {
    const { installation, clusterId, operation, epoch, round, step, dispatch } = this.command;
    const { name = `${step} ${script.title}`, lasting = false, atMostOnce = false } = options;
    const interruptible = isInterruptible(this.command);
    const attempt = { installation, clusterId, operation, epoch, round, dispatch };
    await this.confirm();
    await this.run(script, options.host ?? this.host, { ...attempt, name, lasting, atMostOnce, interruptible });
  }

  /** Returns once the operation's interruptible script on the host has ended, whichever delivery started it. */
  async stopScripts(): Promise<void> {
    const { host, clusterId, operation, round } = this.command;
    const text = renderScript("lib/hosts/scripts/stop-scripts.sh", { cluster_id: clusterId, operation, round });
    const request = { host, script: text, deadlineSeconds: 40, marker: undefined, secrets: [] };
    if (host) checkExit(host, { title: "stopping the step", text }, await this.runner(this.command.pool, request));
  }

  private async run(script: Script, host: Host, marker: StepMarker | undefined): Promise<RunResponse> {
    const response = await this.runner(this.command.pool, {
      host,
      marker,
      script: script.text,
      deadlineSeconds: this.remainingSeconds,
      secrets: hiddenAnywhere(this.secrets),
    });
    this.note(response.log);
    checkExit(host, script, response);
    return response;
  }
}

const SHELL_NAME = /^[A-Za-z_]\w*$/;

/** The variables that the prelude's `run_image_script` and `run_user_script` need. */
export type ImageEnv = { rootfs: string; image_env: string[]; member_addresses: string };

/** Returns the variables for the image's scripts. */
export function clusterEnv(step: Step, host: Host = step.host, hostEnv: Record<string, string> = {}): ImageEnv {
  const { recipe } = step;
  const family = host.address.includes(":") ? { HostIPFamily: "6" } : {};
  const env = { HostIP: host.address, ...family, ...recipe.env, ...hostEnv };
  // Other keys, such as etcd-dir, serve templates only.
  const exportable = Object.entries(env).filter(([name]) => SHELL_NAME.test(name));
  return {
    rootfs: recipe.rootfs,
    image_env: exportable.map(([name, value]) => `${name}=${value}`).sort(),
    member_addresses: INPUT.members.read(step).join(),
  };
}

/** Returns the variables for hooks, which also see their host's own env entries. */
export async function hookEnv(step: Step): Promise<ImageEnv> {
  const { env } = await step.context.vault.get(hostAccessCodec, step.host.accessRef);
  return clusterEnv(step, step.host, env);
}
