import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import type { PipeRequest, PipeResponse, RunRequest, RunResponse, StepMarker } from "../../../lib/contracts/types.js";
import { sha256 } from "../../../lib/digest.js";
import { required } from "../../../lib/errors.js";
import { renderScript, renderVariables, scriptSource } from "../../../lib/hosts/render-script.js";
import { scrub, secretsOfAccess } from "../../../lib/secrets/scrub.js";
import { checkExit } from "../../../lib/steps/step.js";
import { type Connection, connectionLost } from "./connection.js";
import type { ConnectionPool } from "./connection-pool.js";
import { deadlineExceeded, type ExecResult, execScript, type ScriptStreams } from "./exec-script.js";

const scriptPath = (name: string): string => `services/host-agent/scripts/${name}.sh`;

/** Starts a shell that has read the supervisor's code once, for all the steps that it will run. */
export function residentShellScript(): string {
  const resident = renderScript(["supervise", "run-once", "resident-shell"].map(scriptPath));
  return [...renderVariables({ resident }), scriptSource(scriptPath("start-resident-shell"))].join("\n");
}

/** A root shell that runs one script after another. */
class ResidentShell {
  hasEnded = false;
  private readonly input = new PassThrough();
  private readonly output = new PassThrough({ encoding: "utf8" });
  private fail: (error: unknown) => void = () => undefined;

  constructor(private readonly connection: Connection) {
    const streams = { input: async (): Promise<PassThrough> => this.input, output: this.output };
    execScript(connection, residentShellScript(), streams)
      .then(() => Promise.reject(connectionLost(connection.address, "its shell has ended")))
      .catch((error: unknown) => {
        this.hasEnded = true;
        this.fail(error);
      });
  }

  run(script: string, timeoutMs: number): Promise<ExecResult> {
    const mark = randomUUID();
    let timer: NodeJS.Timeout;
    let printed = "";
    return new Promise<ExecResult>((resolve, reject) => {
      this.fail = reject;
      timer = setTimeout(() => reject(deadlineExceeded(this.connection.address, timeoutMs)), timeoutMs);
      this.output.on("data", (text: string) => {
        printed += text;
        if (!printed.endsWith(`${mark}\n`)) return;
        const [stderr = "", ending = ""] = printed.split(mark);
        const [, status, ...words] = ending.split(" ");
        resolve({ exitCode: Number(status), stdout: words.join(" "), stderr });
      });
      this.input.write(`${Buffer.byteLength(script)} ${mark}\n${script}`);
    }).finally(() => {
      clearTimeout(timer);
      this.output.removeAllListeners("data");
    });
  }

  close(): void {
    this.output.destroy();
  }
}

const idleShells = new WeakMap<Connection, ResidentShell>();

/**
 * Like execScript, but keeps the shell for the connection's next script, which saves a session, a login shell and sudo.
 * Use it only for scripts that print little and leave no process holding their streams. Trailing line breaks are
 * removed from standard output.
 */
async function execInResidentShell(connection: Connection, script: string, timeoutMs: number): Promise<ExecResult> {
  const idle = idleShells.get(connection);
  idleShells.delete(connection);
  const shell = idle && !idle.hasEnded ? idle : new ResidentShell(connection);
  try {
    const result = await shell.run(script, timeoutMs);
    idleShells.get(connection)?.close();
    idleShells.set(connection, shell);
    return result;
  } catch (error) {
    shell.close();
    throw error;
  }
}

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

/** Returns what makes the resident shell run the script once. */
export function withMarker({ script, deadlineSeconds }: RunRequest, marker: StepMarker): string {
  const attempt = `${marker.operation}.${marker.round}`;
  const variables = renderVariables({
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
  return [...variables, "run_once"].join("\n");
}

export function runScriptOverSsh(
  connections: ConnectionPool,
  pool: string,
  request: RunRequest,
  streams: ScriptStreams = {},
): Promise<RunResponse> {
  const use = request.logsInAnew ? "useNew" : "use";
  return connections[use](pool, required(request.host, "a script's host"), async (connection) => {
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
