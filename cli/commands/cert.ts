import { InvalidArgumentError } from "commander";
import { LIFETIME_ADVICE, parseLifetime } from "../../lib/cluster/certificates.js";
import { aliasOf, type CliCommand, repeated, splitAtCommas } from "../arguments/command.js";
import { targetOf } from "../arguments/local-files.js";
import { type ChangeFlags, changeOptions, type FileFlags, fileOption, targetFileOption } from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { problemJson } from "../output/problems.js";
import { renderFindings, timeLeft } from "../output/status.js";
import { table } from "../output/text.js";
import type { StartWorkflow } from "../session/change-cluster.js";
import { withSession } from "../session/session.js";

function certificateLifetime(text: string): number {
  const seconds = parseLifetime(text);
  if (seconds) return seconds;
  throw new InvalidArgumentError(`Please ${LIFETIME_ADVICE}.`);
}

export function addCertCommands(program: CliCommand, start: StartWorkflow<"renewCertificates">, output: Output): void {
  const group = program.command("cert").description("check and renew a cluster's certificates");

  group
    .command("check")
    .description("show when each certificate expires, even if the Kubernetes API is down")
    .with(targetFileOption)
    .example("--json")
    .run(async (flags: FileFlags) => {
      const target = await targetOf(flags);
      await withSession(output, flags, async ({ api }) => {
        const found = await api.clusters.checkCertificates(target);
        const rows = found.certificates.map((each) => [
          each.host,
          each.name,
          each.expiresAt.slice(0, 10),
          timeLeft(each),
        ]);
        output.result({ ...found, problems: found.problems.map(problemJson) }, [
          ...table([["ADDRESS", "CERTIFICATE", "EXPIRES", "LEFT"], ...rows]),
          "",
          ...renderFindings(found.problems),
        ]);
      });
    });

  group
    .command("renew")
    .description("renew the certificates one master at a time, even after they have expired")
    .option("--san <names>", "DNS names or addresses to add to the API servers' certificates, as A,B", repeated)
    .addOption(aliasOf("san", "--alt-names <names>").argParser(repeated))
    .option(
      "--lifetime <time>",
      "how long they are valid, such as 10y (default: the Clusterfile's)",
      certificateLifetime,
    )
    .with(fileOption("a Clusterfile to take the certificates' names and lifetime from"), changeOptions)
    .example("--san api.example.com")
    .run(async (flags: ChangeFlags & { san?: string[]; lifetime?: number }) => {
      const names = splitAtCommas(flags.san).map((name) => name.trim());
      await start(flags, { ...(await targetOf(flags)), names, lifetimeSeconds: flags.lifetime ?? 0 });
    });
}
