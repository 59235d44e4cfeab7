import { once } from "node:events";
import { finished, type Readable, type Writable } from "node:stream";
import type { ClientChannel } from "ssh2";
import { failed, type SlipwayError, transient } from "../../../lib/errors.js";
import { type Connection, connectionLost } from "./connection.js";
import { awaitRootShell, framed, rootCommand } from "./root-shell.js";

export interface ExecResult {
  exitCode: number;
  stdout: string;
  stderr: string;
}

export interface ScriptStreams {
  /** The data that follows the script on its standard input. */
  input?: () => Promise<Readable>;
  /** Receives the script's standard output. The stream is not ended afterwards. */
  output?: Writable;
}

const OUTPUT_LIMIT_BYTES: number = 16 * 1024 * 1024;

function sourceLost({ message }: Error): SlipwayError {
  const next = "check the service or host that sends the data";
  return transient({ code: "SOURCE_LOST", message: `the data stopped arriving: ${message}`, next });
}

export function deadlineExceeded(address: string, timeoutMs: number): SlipwayError {
  const message = `a command did not finish within ${Math.round(timeoutMs / 1000)} s`;
  return failed({ code: "DEADLINE_EXCEEDED", host: address, message });
}

function collect(stream: Readable): () => string {
  const chunks: Buffer[] = [];
  let size = 0;
  stream.resume().on("data", (chunk: Buffer) => {
    size += chunk.length;
    if (size <= OUTPUT_LIMIT_BYTES) chunks.push(chunk);
  });
  return () => Buffer.concat(chunks).toString();
}

async function feedAndCollect(
  { address }: Connection,
  channel: ClientChannel,
  script: string,
  { data, output }: { data: Readable | undefined; output: Writable | undefined },
): Promise<ExecResult> {
  const [stdout, stderr] = [output ? (): string => "" : collect(channel), collect(channel.stderr)];
  if (output) channel.pipe(output, { end: false });
  const stderrEnded = new Promise((ended) => channel.stderr.once("end", ended));
  channel.write(framed(script));
  if (data) data.pipe(channel);
  else channel.end();
  const [exitCode] = await once(channel, "close");
  if (typeof exitCode !== "number") throw connectionLost(address, "the command ended with no status");
  await stderrEnded;
  return { exitCode, stdout: stdout(), stderr: stderr() };
}

/** Runs a script in bash as root. Without `timeoutMs`, the script has no time limit. */
export async function execScript(
  connection: Connection,
  script: string,
  { input, output, timeoutMs }: ScriptStreams & { timeoutMs?: number },
): Promise<ExecResult> {
  const { address } = connection;
  const data = await input?.();
  const cleanups: (() => unknown)[] = [() => data?.destroy()];
  let isOver = false;
  const run = async (reject: (error: unknown) => void): Promise<ExecResult> => {
    const { client, channel } = await connection.start(rootCommand(connection));
    const hangUp = (): void => {
      channel.unpipe().resume().stderr.resume();
      channel.close();
    };
    const onLost = (error?: Error): void => reject(connectionLost(address, error?.message ?? "it was closed"));
    channel.on("error", onLost);
    if (isOver) {
      hangUp();
      throw connectionLost(address, "Slipway no longer needed it");
    }
    client.once("close", onLost).once("error", onLost);
    cleanups.push(hangUp, () => client.off("close", onLost).off("error", onLost));
    if (timeoutMs !== undefined) {
      const timer = setTimeout(() => reject(deadlineExceeded(address, timeoutMs)), timeoutMs);
      cleanups.push(() => clearTimeout(timer));
    }
    await awaitRootShell(connection, channel);
    return feedAndCollect(connection, channel, script, { data, output });
  };
  return new Promise<ExecResult>((resolve, reject) => {
    if (data) finished(data, (error) => error && reject(sourceLost(error)));
    output?.once("close", () => reject(connectionLost(address, "the reader of the command's output has gone away")));
    run(reject).then(resolve, reject);
  }).finally(() => {
    isOver = true;
    for (const cleanup of cleanups) cleanup();
  });
}
