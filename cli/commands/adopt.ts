import type { Command } from "commander";
import { imageNamedIn, loadClusterfile } from "../arguments/local-files.js";
import type { ChangeFlags } from "../arguments/options.js";
import {
  addChangeOptions,
  addFileOption,
  addInsecureOption,
  addWaiveOption,
  requireFile,
  waiversOf,
} from "../arguments/options.js";
import { pullIfMissing } from "../images/store.js";
import type { Output } from "../output/output.js";
import { changeCluster, UNSENT } from "../session/change-cluster.js";

export function addAdoptCommand(program: Command, output: Output): void {
  const adopt = program
    .command("adopt")
    .description("take over a cluster that kubeadm or sealer made, and restart nothing");
  addFileOption(adopt, "a Clusterfile with its hosts, and an image of its Kubernetes version");
  addChangeOptions(addInsecureOption(addWaiveOption(adopt))).action(async () => {
    const flags = adopt.optsWithGlobals<ChangeFlags & { insecure?: boolean }>();
    const clusterfile = await loadClusterfile(requireFile(adopt));
    await changeCluster(output, flags, async (session) => {
      await pullIfMissing(session, await imageNamedIn(clusterfile), flags.insecure);
      return { adopt: { ...UNSENT, cluster: flags.cluster ?? "", clusterfile, waivedChecks: waiversOf(flags) } };
    });
  });
}
