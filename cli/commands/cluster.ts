import type { Command } from "commander";
import { badInput } from "../../lib/errors/slipway-error.js";
import { loadOptionalClusterfile } from "../arguments/local-files.js";
import { addFileOption, addYesOption, type FileFlags, type GlobalFlags } from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { renderStatus, statusJson } from "../output/status.js";
import { counted } from "../output/text.js";
import { withSession } from "../session/session.js";

export function addClusterCommands(program: Command, output: Output): void {
  const status = program
    .command("status")
    .description("show a cluster as it is now, and what to do about its problems");
  addFileOption(status, "the Clusterfile to compare it with, instead of the one last applied").action(async () => {
    const flags = status.optsWithGlobals<FileFlags>();
    const clusterfile = await loadOptionalClusterfile(flags.file);
    await withSession(output, flags, async ({ api }) => {
      const cluster = await api.clusters.getCluster({ cluster: flags.cluster ?? "", clusterfile });
      output.result(statusJson(cluster), renderStatus(cluster));
    });
  });

  const forget = program.command("forget").description("drop Slipway's record of a cluster, and touch no host");
  // It never asks, but scripts pass --yes to whatever might.
  for (const option of addYesOption(forget).options) option.hideHelp();
  forget.action(() => {
    const flags = forget.optsWithGlobals<GlobalFlags>();
    return withSession(output, flags, async ({ api }) => {
      const { name } = await api.clusters.forgetCluster({ cluster: flags.cluster ?? "" });
      output.result({ name }, [`Forgot the cluster ${name}. Its hosts were not touched.`]);
    });
  });

  const forgetKey = program
    .command("forget-host-key")
    .description("trust whichever SSH host key these hosts show next")
    .argument("<address...>", "addresses or ranges of hosts, or HOST:PORT of a bastion")
    .option("--pool <name>", "the hosts' agent pool", "default");
  forgetKey.action(async (given: string[]) => {
    const flags = forgetKey.optsWithGlobals<GlobalFlags & { pool: string }>();
    const { hostKeyNames } = await import("../../lib/ssh/host-key-names.js");
    const { names: addresses, problems } = hostKeyNames(given);
    if (problems.length > 0) throw badInput(...problems);
    await withSession(output, flags, async ({ api }) => {
      await api.clusters.forgetHostKeys({ pool: flags.pool, addresses });
      output.result({ addresses }, [`Forgot the SSH host key of ${counted(addresses.length, "host")}.`]);
    });
  });
}
