import type { Command } from "commander";
import { transient } from "../../lib/errors/slipway-error.js";
import type { GlobalFlags } from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { type Session, withSession } from "../session/session.js";

export function addAuditCommand(program: Command, output: Output): void {
  const command = program
    .command("audit")
    .description("print audit events, one JSON event a line")
    .option("--follow", "keep printing new events until Ctrl-C");
  command.action(() => {
    const flags = command.optsWithGlobals<GlobalFlags & { follow?: boolean }>();
    const read = flags.follow ? followAudit : printAudit;
    return withSession(output, { ...flags, endless: flags.follow }, (session) => read(session, flags.cluster ?? ""));
  });
}

async function printAudit({ api, output }: Session, cluster: string): Promise<void> {
  const events: unknown[] = [];
  for await (const entry of api.operations.readAudit({ cluster, afterPosition: 0, follow: false })) {
    if (output.json) events.push(JSON.parse(entry.event));
    else output.verbatim(`${entry.event}\n`);
  }
  output.result(events, []);
}

async function followAudit(session: Session, cluster: string): Promise<void> {
  const { output } = session;
  const stop = new AbortController();
  session.onInterrupt = () => stop.abort();
  output.readerGone.addEventListener("abort", () => stop.abort());
  // A wrong address should fail now, and not after minutes of reconnecting.
  await session.api.clusters.listClusters({});
  let afterPosition = 0;
  await session.reconnecting(async (heard) => {
    if (stop.signal.aborted) return;
    try {
      await session.api.clusters.listClusters({});
      heard();
      for await (const entry of session.api.operations.readAudit(
        { cluster, afterPosition, follow: true },
        stop.signal,
      )) {
        afterPosition = entry.position;
        output.verbatim(`${entry.event}\n`);
      }
      throw transient({ code: "WATCH_ENDED", message: "the server stopped sending audit events" });
    } catch (error) {
      if (!stop.signal.aborted) throw error;
    }
  });
}
