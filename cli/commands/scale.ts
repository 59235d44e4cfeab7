import { type Command, Option } from "commander";
import { loadOptionalClusterfile } from "../arguments/local-files.js";
import { addLoginOptions, type LoginFlags } from "../arguments/login-flags.js";
import {
  addAbandonOption,
  addChangeOptions,
  addFileOption,
  addHostOptions,
  addOnFailureOption,
  addWaiveOption,
  type ChangeFlags,
  type HostFlags,
  onFailureOf,
  parseEnv,
  parseHosts,
  UNRECORDED,
  waiversOf,
} from "../arguments/options.js";
import type { PolicyFlags } from "../arguments/policy-flags.js";
import { addDrainOptions, drainFrom } from "../arguments/policy-flags.js";
import type { Output } from "../output/output.js";
import { changeCluster, UNSENT } from "../session/change-cluster.js";

export function addScaleCommands(program: Command, output: Output): void {
  const up = program.command("scale-up").alias("join").description("add hosts; SSH flags default to the cluster's");
  addLoginOptions(addHostOptions(up));
  addOnFailureOption(addChangeOptions(addWaiveOption(up))).action(() => scaleUp(output, up.optsWithGlobals()));

  const down = program.command("scale-down").description("drain hosts, remove them and clean them");
  addChangeOptions(addAbandonOption(addDrainOptions(addHostOptions(down)))).action(() =>
    scaleDown(output, down.optsWithGlobals()),
  );

  const remove = program.command("delete").description("delete a cluster; with --masters or --nodes, only those hosts");
  addFileOption(remove, UNRECORDED);
  remove.addOption(new Option("-a, --all").hideHelp().conflicts(["masters", "nodes"]));
  addChangeOptions(addAbandonOption(addHostOptions(remove))).action(async () => {
    const flags = remove.optsWithGlobals<ChangeFlags & HostFlags & { file?: string }>();
    // Even an empty --nodes, as from an unset shell variable, must never mean the whole cluster.
    if (flags.masters || flags.nodes) {
      if (flags.file) remove.error("-f cannot go with --masters or --nodes: name the cluster with --cluster");
      return scaleDown(output, flags);
    }
    const clusterfile = await loadOptionalClusterfile(flags.file);
    return changeCluster(output, flags, { deleteCluster: { ...UNSENT, cluster: flags.cluster ?? "", clusterfile } });
  });
}

async function scaleUp(output: Output, flags: ChangeFlags & HostFlags & LoginFlags): Promise<void> {
  const hosts = await parseHosts(flags);
  const { loginFromFlags } = await import("../arguments/hosts-from-flags.js");
  const login = loginFromFlags(flags, [...hosts.masters, ...hosts.nodes]);
  const settings = {
    cluster: flags.cluster ?? "",
    env: parseEnv(flags.env),
    onFailure: onFailureOf(flags),
    waivedChecks: waiversOf(flags),
  };
  await changeCluster(output, flags, { scaleUp: { ...UNSENT, ...hosts, ...settings, ...login } });
}

async function scaleDown(output: Output, flags: ChangeFlags & HostFlags & PolicyFlags): Promise<void> {
  const hosts = await parseHosts(flags);
  await changeCluster(output, flags, {
    scaleDown: {
      ...UNSENT,
      ...hosts,
      cluster: flags.cluster ?? "",
      drain: drainFrom(flags),
      abandonVolumes: flags.abandonVolumes ?? false,
    },
  });
}
