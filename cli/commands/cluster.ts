import type { Command } from "commander";
import { badInput, refused } from "../../lib/errors.js";
import { everyPage } from "../../lib/grpc/every-page.js";
import { loadOptionalClusterfile } from "../arguments/local-files.js";
import {
  addFileOption,
  addYesOption,
  type ChangeFlags,
  type FileFlags,
  type GlobalFlags,
} from "../arguments/options.js";
import { ask } from "../output/ask.js";
import type { Output } from "../output/output.js";
import { renderStatus, statusJson } from "../output/status.js";
import { counted } from "../output/text.js";
import { withSession } from "../session/session.js";

/** The record may hold the only copy of the hosts' logins. */
async function confirmForgetting(cluster: string): Promise<void> {
  if (!process.stdin.isTTY || !process.stderr.isTTY) {
    const message = `there is no terminal to confirm on, so the cluster ${cluster} was not forgotten`;
    throw refused({ code: "NOT_CONFIRMED", message, next: "add --yes to go ahead" });
  }
  if (/^y(es)?$/i.test(await ask(`Forget the cluster ${cluster} and its logins? [y/N] `))) return;
  throw refused({ code: "NOT_CONFIRMED", message: "it was not confirmed, so nothing was forgotten" });
}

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
  addYesOption(forget).action(() => {
    const flags = forget.optsWithGlobals<ChangeFlags>();
    return withSession(output, flags, async ({ api }) => {
      const names = (await everyPage((page) => api.clusters.listClusters(page))).flatMap((page) => page.names);
      const cluster = flags.cluster ?? (names.length === 1 ? names[0] : undefined) ?? "";
      // If that selects no cluster, the server refuses and says why.
      if (names.includes(cluster) && !flags.yes) await confirmForgetting(cluster);
      const { name } = await api.clusters.forgetCluster({ cluster });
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
    const { hostKeyNames } = await import("../../lib/clusterfile/ssh/jump.js");
    const { names: addresses, problems } = hostKeyNames(given);
    if (problems.length > 0) throw badInput(...problems);
    await withSession(output, flags, async ({ api }) => {
      await api.clusters.forgetHostKeys({ pool: flags.pool, addresses });
      output.result({ addresses }, [`Forgot the SSH host key of ${counted(addresses.length, "host")}.`]);
    });
  });
}
