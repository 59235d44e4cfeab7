import { spawn } from "node:child_process";
import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { constants } from "node:os";
import { badInput, messageOf } from "../../lib/errors.js";
import type { Session } from "./session.js";

/** Starts a server on 127.0.0.1, and returns its HOST:PORT. Port 0 picks a free port. */
export async function listenOnLoopback(server: Server, port: number): Promise<string> {
  await once(server.listen(port, "127.0.0.1"), "listening").catch((error: unknown) => {
    const message = `cannot listen on port ${port}: ${messageOf(error)}`;
    throw badInput({ code: "CANNOT_LISTEN", message, next: "choose another --port" });
  });
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export function untilInterrupted(session: Session): Promise<void> {
  return new Promise((resolve) => {
    session.onInterrupt = resolve;
  });
}

/** Runs the user's command with these variables added to its environment, and takes over its exit code. */
export async function runChild(
  session: Session,
  [program = "", ...args]: string[],
  variables: Record<string, string>,
): Promise<void> {
  // The terminal sends Ctrl-C to the child too, so Slipway ignores it and lets the child decide.
  const ignoreInterrupt = (): void => {
    session.onInterrupt = ignoreInterrupt;
  };
  ignoreInterrupt();
  const child = spawn(program, args, { stdio: "inherit", env: { ...process.env, ...variables } });
  process.once("exit", () => child.kill());
  const [code, signal] = await once(child, "exit").catch((error: unknown) => {
    const message = `cannot run ${program}: ${messageOf(error)}`;
    throw badInput({ code: "INVALID_COMMAND", message, next: "check the command's name and your PATH" });
  });
  session.output.exitCode = code ?? 128 + constants.signals[signal as NodeJS.Signals];
}
