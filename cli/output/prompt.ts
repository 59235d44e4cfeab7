import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { refused } from "../../lib/errors.js";

export const hasTerminal = (): boolean => process.stdin.isTTY && process.stderr.isTTY;

/** Asks on standard error. After Ctrl-C or Ctrl-D, the answer is empty. */
export function ask(question: string, { hidden } = { hidden: false }): Promise<string> {
  const output = hidden ? new Writable({ write: (_chunk, _encoding, done) => done() }) : process.stderr;
  if (hidden) process.stderr.write(question);
  return new Promise((resolve) => {
    const terminal = createInterface({ input: process.stdin, output, ...(hidden && { terminal: true }) });
    terminal.once("close", () => resolve(""));
    terminal.question(question, (answer) => {
      if (hidden) process.stderr.write("\n");
      resolve(hidden ? answer : answer.trim());
      terminal.close();
    });
  });
}

/** Throws unless the user answers yes. `otherwise` ends the error message, as in "nothing was changed". */
export async function confirm(question: string, otherwise: string): Promise<void> {
  if (!hasTerminal()) {
    const message = `there is no terminal to ask for confirmation, so ${otherwise}`;
    throw refused({ code: "NOT_CONFIRMED", message, next: "add --yes to go ahead" });
  }
  if (/^y(es)?$/i.test(await ask(`${question} [y/N] `))) return;
  throw refused({ code: "NOT_CONFIRMED", message: `you did not confirm, so ${otherwise}` });
}
