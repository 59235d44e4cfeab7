import { connect, createServer, type Server, type Socket } from "node:net";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";

// The machine's side of vm/exec-agent.pl, which describes the lines. A caller's lines lack the call's number.

export const EXEC_SOCKET = "exec.sock";
/** The agent's pipe holds a piece of this size whole, so a command that reads no input blocks no other. */
const PIECE_BYTES = 8192;
/** What a shell reports for a command that a power cut has ended on any other lab host. */
const KILLED = 137;

/** Lets any number of callers share one serial port. Their calls end when the port closes. */
export function shareExecPort(fromAgent: Readable, toAgent: Writable): Server {
  const callers = new Map<string, Socket>();
  let lastCall = 0;
  const server = createServer((caller) => {
    const call = String(++lastCall);
    callers.set(call, caller);
    // A caller that is killed resets its connection, and `close` follows.
    const lines = createInterface(caller).on("error", () => undefined);
    lines.on("line", (line) => toAgent.write(`${call} ${line}\n`));
    caller.on("error", () => undefined);
    caller.on("close", () => toAgent.write(`${call} ${callers.delete(call) ? "kill" : "end"}\n`));
  });
  // The VM may end while a request is on its way.
  toAgent.on("error", () => undefined);
  const replies = createInterface(fromAgent);
  replies.on("line", (line) => {
    const [call = "", word, data = ""] = line.split(" ");
    callers.get(call)?.write(`${word} ${data}\n`);
    if (word === "exit") callers.delete(call);
  });
  replies.on("close", () => {
    for (const caller of callers.values()) caller.destroy();
    server.close();
  });
  return server;
}

async function* piecesOf(input: Readable): AsyncGenerator<string> {
  for await (const chunk of input as AsyncIterable<Buffer>) {
    for (let start = 0; start < chunk.length; start += PIECE_BYTES) {
      yield chunk.toString("hex", start, start + PIECE_BYTES);
    }
  }
}

/** Runs `env -i ARGV` in the VM behind that socket, and returns its exit code. It consumes and closes `stdin`. */
export function execInVm(
  socketPath: string,
  argv: readonly string[],
  { stdin, stdout, stderr }: { stdin: Readable; stdout: Writable; stderr: Writable },
): Promise<number> {
  const socket = connect(socketPath);
  const input = piecesOf(stdin);
  const sendInput = ({ done, value }: IteratorResult<string>): boolean =>
    socket.write(done ? "end\n" : `stdin ${value}\n`);
  socket.write(`run ${Buffer.from(argv.map((word) => `${word}\0`).join("")).toString("hex")}\n`);
  return new Promise<number>((resolve, reject) => {
    const replies = createInterface(socket);
    replies.on("line", (line) => {
      const [word, data = ""] = line.split(" ");
      if (word === "exit") resolve(Number(data));
      else if (word === "more") input.next().then(sendInput, reject);
      else (word === "stdout" ? stdout : stderr).write(Buffer.from(data, "hex"));
    });
    // The connection breaks when the VM reboots or loses power.
    replies.on("error", () => undefined);
    socket.on("error", () => undefined).on("close", () => resolve(KILLED));
  }).finally(() => {
    socket.destroy();
    stdin.destroy();
  });
}
