import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { quote } from "../../lib/shell.js";
import { type RealLab, SLIPWAY } from "./real-lab.js";

interface Outcome {
  code: number;
  stdout: string;
  stderr: string;
}

/** One shell on host1 for all scripts, since starting the CLI for each would take most of the test's time. */
export class HostShell {
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly lines: AsyncIterator<string>;

  constructor(lab: RealLab) {
    this.child = spawn(process.execPath, [...SLIPWAY.slice(1), "lab", "exec", "host1", "--", "bash"], { env: lab.env });
    this.lines = createInterface(this.child.stdout)[Symbol.asyncIterator]();
  }

  /** Each script has a session of its own, so that it can kill its whole process group. */
  async run(script: string): Promise<Outcome> {
    this.child.stdin.write(`setsid --fork --wait bash -c ${quote(script)} </dev/null >/tmp/out 2>/tmp/err
      echo "$?,$(base64 -w0 /tmp/out),$(base64 -w0 /tmp/err)"\n`);
    const [code, stdout = "", stderr = ""] = String((await this.lines.next()).value).split(",");
    return { code: Number(code), stdout: atob(stdout), stderr: atob(stderr) };
  }

  async close(): Promise<void> {
    this.child.stdin.end();
    await once(this.child, "close");
  }
}
