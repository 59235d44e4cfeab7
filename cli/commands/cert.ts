import { InvalidArgumentError, Option } from "commander";
import { CA_STAGES } from "../../lib/cluster/authority.js";
import { LIFETIME_ADVICE, parseLifetime } from "../../lib/cluster/certificates.js";
import { required } from "../../lib/errors.js";
import { aliasOf, type CliCommand, notEmpty, repeated, splitAtCommas } from "../arguments/command.js";
import { readLocalFile, targetOf } from "../arguments/local-files.js";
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
  const group = program.command("cert").description("check and renew a cluster's certificates, and rotate its CA");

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

interface RotateFlags extends ChangeFlags {
  stopAfter?: string;
  caCert?: string;
  caKey?: string;
  keepPods?: boolean;
}

export function addRotateCaCommand(program: CliCommand, start: StartWorkflow<"rotateCa">): void {
  const group = program.commands.find((command) => command.name() === "cert") as CliCommand | undefined;
  const command = required(group, "the command cert").command("rotate-ca");
  command
    .description("replace the cluster's CA in stages, or continue a rotation that has not finished")
    .addOption(new Option("--stop-after <stage>", "stop there, such as to hand out the new CA").choices(CA_STAGES))
    .option("--ca-cert <file>", "rotate to your own CA or intermediate, instead of a new CA", notEmpty)
    .option("--ca-key <file>", "that CA's private key", notEmpty)
    .option("--keep-pods", "restart no workload outside kube-system but the pod network; you restart the others")
    .with(targetFileOption, changeOptions)
    .example("--stop-after trust")
    .run(async (flags: RotateFlags) => {
      const { stopAfter = "", caCert, caKey, keepPods = false } = flags;
      const [caCertificate = "", key = ""] = [caCert, caKey].map((path) => path && readLocalFile(path));
      // An empty file must not turn the request into one for a new CA.
      if ((caCert || caKey) && !(caCertificate && key))
        command.error("--ca-cert and --ca-key must be given together, and neither file may be empty");
      await start(flags, { ...(await targetOf(flags)), stopAfter, caCertificate, caKey: key, keepPods });
    });
}
