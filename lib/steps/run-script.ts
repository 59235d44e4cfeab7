import type { Host, RunResponse } from "../contracts/types.js";
import { failed, transient } from "../errors.js";
import { runScript } from "../service/calls.js";
import { callService } from "../service/link-calls.js";
import type { ServiceContext } from "../service/service-context.js";
import type { ScriptRunner } from "./step.js";
import { CANCELLED } from "./step-permit.js";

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
