import { type Command, InvalidArgumentError } from "commander";
import { LIFETIME_ADVICE, parseLifetime } from "../../lib/cluster/certificate-lifetime.js";
import { loadOptionalClusterfile, targetOf } from "../arguments/local-files.js";
import {
  addChangeOptions,
  addFileOption,
  aliasOf,
  type ChangeFlags,
  type FileFlags,
  repeated,
  UNRECORDED,
} from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { problemJson } from "../output/problems.js";
import { renderFindings, timeLeft } from "../output/status.js";
import { table } from "../output/text.js";
import { changeCluster, UNSENT } from "../session/change-cluster.js";
import { withSession } from "../session/session.js";

type RenewFlags = ChangeFlags & FileFlags & { san?: string[]; lifetime?: number };

function lifetime(text: string): number {
  const seconds = parseLifetime(text);
  if (seconds) return seconds;
  throw new InvalidArgumentError(`Please ${LIFETIME_ADVICE}.`);
}

export function addCertCommands(program: Command, output: Output): void {
  const group = program.command("cert").description("check and renew a cluster's certificates");

  const check = group.command("check").description("show when each certificate expires; needs no API server");
  addFileOption(check, UNRECORDED).action(async () => {
    const flags = check.optsWithGlobals<FileFlags>();
    const clusterfile = await loadOptionalClusterfile(flags.file);
    await withSession(output, flags, async ({ api }) => {
      const found = await api.clusters.checkCertificates({ cluster: flags.cluster ?? "", clusterfile });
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

  const renew = group
    .command("renew")
    .description("renew them one master at a time, even after they have expired")
    .option("--san <names>", "DNS names or addresses to add for the API servers, as A,B", repeated)
    .addOption(aliasOf("san", "--alt-names <names>").argParser(repeated))
    .option("--lifetime <time>", "such as 10y or 365d, instead of the Clusterfile's", lifetime);
  addChangeOptions(addFileOption(renew, "a Clusterfile, for its names and lifetime")).action(async () => {
    const flags = renew.optsWithGlobals<RenewFlags>();
    const names = (flags.san ?? []).flatMap((list) => list.split(",")).map((name) => name.trim());
    const target = await targetOf(flags);
    const renewCertificates = { ...UNSENT, ...target, names, lifetimeSeconds: flags.lifetime ?? 0 };
    await changeCluster(output, flags, { renewCertificates });
  });
}
