import { PassThrough } from "node:stream";
import type { PipeRequest, PipeResponse, RunRequest, RunResponse, StepMarker } from "../../../lib/contracts/types.js";
import { sha256 } from "../../../lib/digest.js";
import { required } from "../../../lib/errors.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { scrub } from "../../../lib/secrets/scrub.js";
import { secretsOfAccess } from "../../../lib/secrets/secrets-of.js";
import { checkExit } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "./connection-pool.js";
import { execScript, type ScriptStreams } from "./exec-script.js";
import { execInResidentShell } from "./resident-shell.js";

const LOG_CHARACTERS = 16_000;
// The agent waits this much longer than the deadline, so that the host's own timeout fires first and kills the script.
const GRACE_SECONDS = 20;

/** The folder in /var/lib/slipway of the markers, which record that a script has run, and with what result. */
export function markersFolder({ lasting, operation }: Pick<StepMarker, "lasting" | "operation">): string {
  return lasting ? "lasting" : `steps/${operation}`;
}

/** The name of one marker's subfolder. */
export function markerId(name: string): string {
  return sha256(name).slice(0, 24);
}

function withMarker({ script, deadlineSeconds }: RunRequest, marker: StepMarker): string {
  const attempt = `${marker.operation}.${marker.round}`;
  const files = ["supervise.sh", "run-once.sh"].map((name) => `services/host-agent/scripts/${name}`);
  return renderScript(files, {
    body: script,
    deadline: deadlineSeconds,
    cluster_id: marker.clusterId,
    installation: marker.installation,
    operation: marker.operation,
    epoch: marker.epoch,
    round: marker.round,
    attempt: marker.atMostOnce ? attempt : `${attempt}.${marker.dispatch}`,
    interruptible: marker.interruptible,
    folder: `${markersFolder(marker)}/${markerId(marker.name)}`,
    at_most_once: marker.atMostOnce,
  });
}

export function runScriptOverSsh(
  connections: ConnectionPool,
  pool: string,
  request: RunRequest,
  streams: ScriptStreams = {},
): Promise<RunResponse> {
  return connections.use(pool, required(request.host, "a script's host"), async (connection) => {
    const { marker, script } = request;
    const timeoutMs = (request.deadlineSeconds + GRACE_SECONDS) * 1000;
    const { exitCode, stdout, stderr } = await connection.commands(() =>
      marker
        ? execInResidentShell(connection, withMarker(request, marker), timeoutMs)
        : execScript(connection, script, { ...streams, timeoutMs }),
    );
    const secrets = { declared: request.secrets, inferred: secretsOfAccess(connection.access) };
    return { exitCode, stdout, log: scrub(stderr, secrets).slice(-LOG_CHARACTERS) };
  });
}

/** Pipes one host's script into another host's through this agent, so that hosts need no login to each other. */
export async function pipeScriptsOverSsh(
  connections: ConnectionPool,
  pool: string,
  request: PipeRequest,
): Promise<PipeResponse> {
  const data = new PassThrough().on("error", () => undefined);
  const [from, to] = await Promise.allSettled([
    runScriptOverSsh(connections, pool, required(request.from, "a pipe's source"), { output: data }).finally(() =>
      data.end(),
    ),
    runScriptOverSsh(connections, pool, required(request.to, "a pipe's target"), { input: async () => data }).finally(
      () => data.destroy(),
    ),
  ]);
  if (to.status === "rejected") throw to.reason;
  if (from.status === "fulfilled") return { from: from.value, to: to.value };
  // A target that fails early also breaks the source's pipe. The target's failure is the cause, so report that one.
  if (to.value.exitCode !== 0 && !data.readableEnded) return { from: undefined, to: to.value };
  throw from.reason;
}

export async function* streamOutputOverSsh(
  connections: ConnectionPool,
  pool: string,
  request: RunRequest,
): AsyncGenerator<Uint8Array> {
  const output = new PassThrough().on("error", () => undefined);
  const script = { title: "sending files", text: request.script };
  runScriptOverSsh(connections, pool, request, { output })
    .then((response) => checkExit(required(request.host, "a script's host"), script, response))
    .then(
      () => output.end(),
      (error: Error) => output.destroy(error),
    );
  yield* output;
}
