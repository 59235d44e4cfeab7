import type { CliCommand, GlobalFlags } from "../arguments/command.js";
import { loopbackPortOption } from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { withSession } from "../session/session.js";

export function addConsoleCommand(program: CliCommand, output: Output): void {
  program
    .command("console")
    .description("open the web console on this machine, with your own rights, until Ctrl-C")
    .with(loopbackPortOption)
    .option("--no-open", "only print the link that logs in, and start no browser")
    .example("--port 7421 --no-open")
    .run(async (flags: GlobalFlags & { port?: number; open: boolean }) => {
      const { runConsole } = await import("../session/run-console.js");
      const terms = { port: flags.port ?? 0, open: flags.open };
      await withSession(output, { ...flags, endless: true }, (session) => runConsole(session, terms));
    });
}
