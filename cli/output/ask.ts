import { createInterface } from "node:readline";
import { Writable } from "node:stream";

/** Ctrl-C and Ctrl-D give an empty answer. */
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
