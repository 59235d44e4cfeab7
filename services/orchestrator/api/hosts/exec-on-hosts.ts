import { publishAudit } from "../../../../lib/bus/audit.js";
import { checkDeadlines } from "../../../../lib/config/deadlines.js";
import type * as v1 from "../../../../lib/contracts/types.js";
import { problem, toFailure } from "../../../../lib/errors.js";
import { renderScript } from "../../../../lib/hosts/render-script.js";
import { commandShown, hiddenAnywhere, scrub, secretsOf } from "../../../../lib/secrets/scrub.js";
import { runScript } from "../../../../lib/service/calls.js";
import { callService } from "../../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { commandLine } from "../../../../lib/shell.js";
import { addressesOf } from "../../cluster/observed.js";
import { withAccess } from "../../cluster/observer.js";
import { readTarget } from "../../cluster/read-target.js";
import { selectHosts } from "../../cluster/select-hosts.js";
import { asTheyEnd } from "./as-they-end.js";

const HOSTS_AT_ONCE = 64;
const DEFAULT_TIMEOUT_SECONDS = 600;
const OUTPUT_BYTES: number = 1024 * 1024;
// The exit codes of `timeout` after SIGTERM and after SIGKILL.
const TIMED_OUT: number[] = [124, 137];

async function execOn(context: ServiceContext, pool: string, request: v1.RunRequest): Promise<v1.ExecResponse> {
  const host = request.host?.address ?? "";
  const nothing = { host, stdout: new Uint8Array(), truncated: false, stderr: "", error: undefined };
  const startedAt = performance.now();
  try {
    const { exitCode, stdout, log } = await callService(context, pool, runScript, request);
    const bytes = Buffer.from(stdout, "base64");
    const output = { stdout: bytes.subarray(0, OUTPUT_BYTES), truncated: bytes.length > OUTPUT_BYTES, stderr: log };
    const isLate = performance.now() - startedAt >= request.deadlineSeconds * 1000;
    if (!(isLate && TIMED_OUT.includes(exitCode))) return { ...nothing, ...output, exitCode };
    const message = `the command was stopped after ${request.deadlineSeconds} s`;
    return {
      ...nothing,
      ...output,
      error: problem({ code: "DEADLINE_EXCEEDED", host, message, next: "raise --timeout" }),
    };
  } catch (error) {
    return { ...nothing, error: toFailure(error).problems[0] };
  }
}

/** An exec is not an operation: it must work beside a stuck one, and its output may be too secret for a journal. */
export async function* execOnHosts(
  context: ServiceContext,
  request: v1.ExecRequest,
  caller: string,
): AsyncGenerator<v1.ExecResponse> {
  const command = commandLine(request.command);
  const deadlineSeconds = request.timeoutSeconds || DEFAULT_TIMEOUT_SECONDS;
  checkDeadlines({ all: deadlineSeconds });
  const { spec, recordedId = "" } = await readTarget(context, request);
  const hosts = selectHosts(spec.hosts, request.hosts);
  const secrets = secretsOf(spec);
  const fields = { cluster: spec.name, pool: spec.agentPool, caller, command: commandShown(command, secrets) };
  await publishAudit(context.bus, "exec-started", { ...fields, hosts: addressesOf(hosts) });
  const script = renderScript("services/orchestrator/api/hosts/exec.sh", {
    command,
    cluster: spec.name,
    cluster_id: recordedId,
    seconds: deadlineSeconds,
    bytes: OUTPUT_BYTES + 1,
  });
  const exec = async (each: v1.HostSpec): Promise<v1.ExecResponse> => {
    const host = await withAccess(context, spec, each);
    const run = { host, script, deadlineSeconds, secrets: hiddenAnywhere(secrets), marker: undefined };
    const result = await execOn(context, spec.agentPool, run);
    const outcome = result.exitCode === 0 ? "succeeded" : "failed";
    await publishAudit(context.bus, "exec-ended", { ...fields, host: host.address, outcome });
    return { ...result, stderr: scrub(result.stderr, secrets) };
  };
  yield* asTheyEnd(hosts, HOSTS_AT_ONCE, exec);
}
