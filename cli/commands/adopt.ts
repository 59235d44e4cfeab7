import type { CliCommand } from "../arguments/command.js";
import { imageNamedIn, loadClusterfile } from "../arguments/local-files.js";
import {
  type ChangeFlags,
  changeOptions,
  fileOption,
  insecureOption,
  requireFile,
  waiveOption,
  waiversOf,
} from "../arguments/options.js";
import { pullIfMissing } from "../images/store.js";
import type { StartWorkflow } from "../session/change-cluster.js";

export function addAdoptCommand(program: CliCommand, start: StartWorkflow<"adopt">): void {
  const adopt = program.command("adopt");
  adopt
    .description("take over a cluster that kubeadm installed, by hand or for another tool; pods keep running")
    .with(fileOption("a Clusterfile that names the cluster's hosts and an image of its Kubernetes version"))
    .with(waiveOption, insecureOption, changeOptions)
    .example("-f Clusterfile")
    .run(async (flags: ChangeFlags) => {
      const clusterfile = await loadClusterfile(requireFile(adopt));
      await start(flags, async (session) => {
        await pullIfMissing(session, await imageNamedIn(clusterfile), flags.insecure);
        return { cluster: flags.cluster ?? "", clusterfile, waivedChecks: waiversOf(flags) };
      });
    });
}
