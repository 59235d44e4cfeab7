import { badInput } from "../../lib/errors.js";
import { everyPage } from "../../lib/grpc/every-page.js";
import type { CliCommand, GlobalFlags } from "../arguments/command.js";
import { credentialOptions, type LoginFlags } from "../arguments/login-flags.js";
import {
  type ChangeFlags,
  type SelectionFlags,
  selectionOf,
  selectionOptions,
  yesOption,
} from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { confirm } from "../output/prompt.js";
import { counted } from "../output/text.js";
import { type Session, withSession } from "../session/session.js";

async function forgetCluster({ api, output }: Session, flags: ChangeFlags): Promise<void> {
  const names = (await everyPage((page) => api.clusters.listClusters(page))).flatMap((page) => page.names);
  const cluster = flags.cluster ?? (names.length === 1 ? names[0] : undefined) ?? "";
  // The record may hold the only copy of the hosts' logins. If no cluster is selected, the server says why.
  if (names.includes(cluster) && !flags.yes)
    await confirm(`Forget the cluster ${cluster} and its logins?`, `the cluster ${cluster} was not forgotten`);
  const { name } = await api.clusters.forgetCluster({ cluster });
  output.result({ name }, [`Forgot the cluster ${name}. Its hosts were not touched.`]);
}

export function addRecordCommands(program: CliCommand, output: Output): void {
  program
    .command("set-login")
    .description(
      "replace the SSH login that Slipway has stored for hosts; a stopped operation resumes with the new one",
    )
    .with(credentialOptions, selectionOptions)
    .example("--pk ~/.ssh/id_ed25519")
    .run(async (flags: GlobalFlags & LoginFlags & SelectionFlags) => {
      const { loginFromFlags } = await import("../arguments/hosts-from-flags.js");
      const { ssh } = loginFromFlags({ ...flags, sshConfig: "none" }, []);
      const request = { cluster: flags.cluster ?? "", hosts: selectionOf(flags), ssh };
      await withSession(output, flags, async ({ api }) => {
        const { addresses, warnings } = await api.clusters.setLogin(request);
        output.resultWithWarnings({ addresses, warnings }, [
          `Replaced the login of ${counted(addresses.length, "host")}.`,
        ]);
      });
    });

  program
    .command("forget")
    .description("delete Slipway's record of a cluster, and leave the cluster itself running")
    .with(yesOption)
    .example("--cluster my-cluster")
    .run((flags: ChangeFlags) => withSession(output, flags, (session) => forgetCluster(session, flags)));

  program
    .command("forget-host-key")
    .description("forget hosts' stored SSH host keys, so that the next key that each one presents is trusted")
    .argument("<address...>", "addresses or ranges of hosts, or HOST:PORT of a bastion")
    .option("--pool <name>", "the pool of host agents that reaches these hosts", "default")
    .example("192.0.2.10")
    .run(async (flags: GlobalFlags & { pool: string }, given: string[]) => {
      const { hostKeyNames } = await import("../../lib/clusterfile/ssh/jump.js");
      const { names: addresses, problems } = hostKeyNames(given);
      if (problems.length > 0) throw badInput(...problems);
      await withSession(output, flags, async ({ api }) => {
        await api.clusters.forgetHostKeys({ pool: flags.pool, addresses });
        output.result({ addresses }, [`Forgot the SSH host key of ${counted(addresses.length, "host")}.`]);
      });
    });
}
