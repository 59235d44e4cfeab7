import { Option } from "commander";
import type { CliCommand } from "../arguments/command.js";
import { targetOf } from "../arguments/local-files.js";
import { addLoginOptions, type LoginFlags } from "../arguments/login-flags.js";
import {
  abandonOption,
  type ChangeFlags,
  changeOptions,
  type HostFlags,
  hostOptions,
  onFailureOf,
  onFailureOption,
  parseEnv,
  parseHosts,
  targetFileOption,
  waiveOption,
  waiversOf,
} from "../arguments/options.js";
import { drainFrom, drainOptions, type PolicyFlags } from "../arguments/policy-flags.js";
import type { Output } from "../output/output.js";
import { changeCluster, type StartWorkflow, type Terms } from "../session/change-cluster.js";

type ScaleDownFlags = ChangeFlags & HostFlags & PolicyFlags;

export function addScaleUpCommand(program: CliCommand, start: StartWorkflow<"scaleUp">): void {
  program
    .command("scale-up")
    .alias("join")
    .description("add hosts to a cluster; the SSH flags default to the cluster's login")
    .with(hostOptions, addLoginOptions, waiveOption, changeOptions, onFailureOption)
    .example("--nodes 192.0.2.13")
    .run(async (flags: ChangeFlags & HostFlags & LoginFlags) => {
      const hosts = await parseHosts(flags);
      const { loginFromFlags } = await import("../arguments/hosts-from-flags.js");
      await start(flags, {
        ...hosts,
        ...loginFromFlags(flags, [...hosts.masters, ...hosts.nodes]),
        cluster: flags.cluster ?? "",
        env: parseEnv(flags.env),
        onFailure: onFailureOf(flags),
        waivedChecks: waiversOf(flags),
      });
    });
}

async function scaleDownTerms(flags: ScaleDownFlags): Promise<Terms<"scaleDown">> {
  const { cluster = "", abandonVolumes = false } = flags;
  return { ...(await parseHosts(flags)), cluster, drain: drainFrom(flags), abandonVolumes };
}

export function addScaleDownCommand(program: CliCommand, start: StartWorkflow<"scaleDown">): void {
  program
    .command("scale-down")
    .description("drain hosts, remove them from the cluster, and uninstall Kubernetes from them")
    .with(hostOptions, drainOptions, abandonOption, changeOptions)
    .example("--nodes 192.0.2.10 --drain-timeout 20m")
    .run(async (flags: ScaleDownFlags) => start(flags, await scaleDownTerms(flags)));
}

export function addDeleteCommand(program: CliCommand, start: StartWorkflow<"deleteCluster">, output: Output): void {
  const command = program.command("delete");
  command
    .description("uninstall a whole cluster or, with --masters or --nodes, remove only those hosts")
    .with(targetFileOption)
    .addOption(new Option("-a, --all").hideHelp().conflicts(["masters", "nodes"]))
    .with(hostOptions, abandonOption, changeOptions)
    .example("--cluster my-cluster")
    .run(async (flags: ScaleDownFlags) => {
      // Even an empty --nodes, as from an unset shell variable, counts as given, and never deletes the whole cluster.
      if (!flags.masters && !flags.nodes) return start(flags, await targetOf(flags));
      if (flags.file) command.error("-f cannot be combined with --masters or --nodes: name the cluster with --cluster");
      await changeCluster(output, "scaleDown")(flags, await scaleDownTerms(flags));
    });
}
