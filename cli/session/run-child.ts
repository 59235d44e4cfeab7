import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { badInput, messageOf } from "../../lib/errors.js";
import type { Session } from "./session.js";

/** Runs the user's command with these variables added to its environment, and gives its exit code. */
export async function runChild(
  session: Session,
  [program = "", ...args]: string[],
  variables: Record<string, string>,
): Promise<number> {
  // The terminal sends Ctrl-C to the command too, which decides what it means.
  const leaveToCommand = (): void => {
    session.onInterrupt = leaveToCommand;
  };
  leaveToCommand();
  const child = spawn(program, args, { stdio: "inherit", env: { ...process.env, ...variables } });
  process.once("exit", () => child.kill());
  const [code, signal] = await once(child, "exit").catch((error: unknown) => {
    throw badInput({
      code: "INVALID_COMMAND",
      message: `cannot run ${program}: ${messageOf(error)}`,
      next: "check PATH",
    });
  });
  return code ?? 128 + constants.signals[signal as NodeJS.Signals];
}
