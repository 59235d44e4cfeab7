import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import { scriptSource } from "../../../lib/hosts/render-script.js";
import { type Connection, connectionLost } from "./connection.js";
import { deadlineExceeded, type ExecResult, execScript } from "./exec-script.js";

/** A root shell that runs one script after another. */
class ResidentShell {
  hasEnded = false;
  private readonly input = new PassThrough();
  private readonly output = new PassThrough({ encoding: "utf8" });
  private fail: (error: unknown) => void = () => undefined;

  constructor(private readonly connection: Connection) {
    const streams = { input: async (): Promise<PassThrough> => this.input, output: this.output };
    execScript(connection, scriptSource("services/host-agent/scripts/resident-shell.sh"), streams)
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
export async function execInResidentShell(
  connection: Connection,
  script: string,
  timeoutMs: number,
): Promise<ExecResult> {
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
