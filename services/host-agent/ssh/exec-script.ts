import { finished, type Readable, type Writable } from "node:stream";
import type { ClientChannel } from "ssh2";
import { badInput, failed, messageOf, type SlipwayError, transient } from "../../../lib/errors/slipway-error.js";
import type { Connection } from "./connection-pool.js";

export interface ExecResult {
  exitCode: number;
  stdout: string;
  stderr: string;
}

export const CONNECTION_LOST = "CONNECTION_LOST";

// The script comes first on standard input, so that no secret is on a command line and a cut-off one never runs.
const BOOTSTRAP = `bash -c 'IFS= read -r -d "" script && eval "$script"'`;
// Whatever the login prints comes before this.
const START = "--slipway-output-starts-here--\n";
const OUTPUT_LIMIT_BYTES: number = 16 * 1024 * 1024;

export function connectionLost(address: string, cause: string): SlipwayError {
  const message = `the SSH connection was lost: ${cause}`;
  return transient({ code: CONNECTION_LOST, host: address, message, next: "check the host and the network" });
}

function sourceLost({ message }: Error): SlipwayError {
  const next = "check the service or host that sends it";
  return transient({ code: "SOURCE_LOST", message: `the data stopped arriving: ${message}`, next });
}

function collect(stream: Readable): () => string {
  const chunks: Buffer[] = [];
  let size = 0;
  stream.on("data", (chunk: Buffer) => {
    size += chunk.length;
    if (size <= OUTPUT_LIMIT_BYTES) chunks.push(chunk);
  });
  return () => Buffer.concat(chunks).toString();
}

function afterStart(output: string): string {
  const start = output.indexOf(START);
  return start < 0 ? output : output.slice(start + START.length);
}

function cannotBecomeRoot({ address, access }: Connection, output: string): SlipwayError {
  return badInput({
    code: "CANNOT_BECOME_ROOT",
    host: address,
    message: `${access.ssh?.user} cannot run bash as root`,
    output: output.trim(),
    next: "install bash, and log in as root or as a user whose sudo asks for no password",
  });
}

export interface ScriptStreams {
  /** Follows the script on its standard input. */
  input?: () => Promise<Readable>;
  /** Takes its standard output, and is left open. */
  output?: Writable;
}

/** Passes on what follows the start mark, and gives what came up to there. */
function forward(channel: Readable, output: Writable): () => string {
  let head = Buffer.alloc(0);
  const findStart = (chunk: Buffer): void => {
    head = Buffer.concat([head, chunk]);
    const end = head.indexOf(START) + START.length;
    if (end < START.length) return;
    output.write(head.subarray(end));
    head = head.subarray(0, end);
    channel.off("data", findStart).pipe(output, { end: false });
  };
  channel.on("data", findStart);
  return () => head.toString();
}

/** Runs bash as root. */
export function execScript(
  connection: Connection,
  script: string,
  { input, output, timeoutMs }: ScriptStreams & { timeoutMs: number },
): Promise<ExecResult> {
  const { address, client, access } = connection;
  const command = access.ssh?.user === "root" ? BOOTSTRAP : `sudo -n ${BOOTSTRAP}`;
  const cleanups: (() => void)[] = [];

  const converse = (channel: ClientChannel, data: Readable | undefined): Promise<ExecResult> =>
    new Promise((resolve, reject) => {
      const [stdout, stderr] = [output ? forward(channel, output) : collect(channel), collect(channel.stderr)];
      output?.once("close", () => reject(connectionLost(address, "nobody reads the output any more")));
      const stderrEnded = new Promise((ended) => channel.stderr.once("end", ended));
      channel.on("error", (error: Error) => reject(connectionLost(address, error.message)));
      channel.on("close", async (exitCode: number | null | undefined) => {
        if (typeof exitCode !== "number") return reject(connectionLost(address, "the command ended with no status"));
        await stderrEnded;
        if (!stdout().includes(START)) return reject(cannotBecomeRoot(connection, stdout() + stderr()));
        resolve({ exitCode, stdout: afterStart(stdout()), stderr: afterStart(stderr()) });
      });
      channel.write(`printf %s '${START}'; printf %s '${START}' >&2\n${script}\0`);
      if (data) data.pipe(channel);
      else channel.end();
    });

  const run = async (): Promise<ExecResult> => {
    const data = await input?.();
    cleanups.push(() => data?.destroy());
    return new Promise((resolve, reject) => {
      // It may fail before the channel is open.
      if (data) finished(data, (error) => error && reject(sourceLost(error)));
      const onLost = (error?: Error): void => reject(connectionLost(address, error?.message ?? "it was closed"));
      const message = `a command did not finish within ${Math.round(timeoutMs / 1000)} s`;
      const timer = setTimeout(() => reject(failed({ code: "DEADLINE_EXCEEDED", host: address, message })), timeoutMs);
      client.once("close", onLost).once("error", onLost);
      cleanups.push(() => clearTimeout(timer));
      cleanups.push(() => client.off("close", onLost).off("error", onLost));
      try {
        client.exec(command, (error, channel) => {
          if (error) return onLost(error);
          cleanups.push(() => channel.close());
          converse(channel, data).then(resolve, reject);
        });
      } catch (error) {
        reject(connectionLost(address, messageOf(error)));
      }
    });
  };

  return connection.session(run).finally(() => {
    for (const cleanup of cleanups) cleanup();
  });
}
