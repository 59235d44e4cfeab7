import { Option } from "commander";
import type { Clusterfile } from "../../lib/contracts/types.js";
import { everyPage } from "../../lib/grpc/every-page.js";
import type { CliCommand } from "../arguments/command.js";
import { imageNamedIn, targetOf } from "../arguments/local-files.js";
import {
  type ChangeFlags,
  changeOptions,
  fileOption,
  insecureOption,
  waiveOption,
  waiversOf,
} from "../arguments/options.js";
import {
  drainOptions,
  maxUnavailableOption,
  type PolicyFlags,
  policyFrom,
  providerOptions,
  surgeTimeoutOption,
} from "../arguments/policy-flags.js";
import { changeFleet } from "../fleet/change-fleet.js";
import { isFolder, type Member, readFolder } from "../fleet/members.js";
import { refuseWaveFlags, type WaveFlags, waveOptions } from "../fleet/waves.js";
import { pullIfMissing } from "../images/store.js";
import type { Output } from "../output/output.js";
import type { StartWorkflow, Terms } from "../session/change-cluster.js";
import type { Session } from "../session/session.js";

type UpgradeFlags = ChangeFlags & PolicyFlags & WaveFlags & { all?: boolean };

const COMMANDS = [
  {
    name: "upgrade",
    description: "upgrade a cluster to another cluster image, a few nodes at a time",
    example: "kubernetes:v1.35.0 --max-unavailable 10%",
  },
  {
    name: "rollback",
    description: "return a cluster to an earlier image of the same Kubernetes minor version",
    example: "kubernetes:v1.34.2",
  },
] as const;

async function recordedClusters({ api }: Session): Promise<Member[]> {
  const pages = await everyPage((page) => api.clusters.listClusters(page));
  return pages.flatMap(({ names }) => names.map((name) => ({ name })));
}

export function addUpgradeCommands(program: CliCommand, start: StartWorkflow<"upgrade">, output: Output): void {
  for (const { name, description, example } of COMMANDS) {
    const command = program.command(name);
    command
      .description(description)
      .argument("[image]", "the cluster image to move to (default: the one in the Clusterfile)")
      .with(
        maxUnavailableOption,
        fileOption("a Clusterfile, or a folder of them, to use instead of the recorded settings"),
      )
      .addOption(new Option("--all", "work on every recorded cluster, in waves").conflicts(["file", "cluster"]))
      .with(drainOptions, providerOptions, surgeTimeoutOption)
      .addOption(
        new Option("--on-surge-timeout <action>", "what to do if the extra workers are not ready in time").choices([
          "stop",
          "continue",
        ]),
      )
      .with(waiveOption, insecureOption, changeOptions, waveOptions)
      .example(example)
      .run(async (flags: UpgradeFlags, image: string = "") => {
        if (!image && !flags.file) command.error("an image is needed, or a Clusterfile with -f");
        const [policy, waivedChecks] = [policyFrom(flags), waiversOf(flags)];
        const termsOf = async (
          session: Session,
          cluster: string,
          clusterfile?: Clusterfile,
        ): Promise<Terms<"upgrade">> => {
          await pullIfMissing(session, image || (clusterfile ? await imageNamedIn(clusterfile) : ""), flags.insecure);
          return { cluster, clusterfile, image, policy, waivedChecks, rollback: name === "rollback" };
        };
        const inFolder = flags.file && isFolder(flags.file) ? await readFolder(flags.file) : undefined;
        if (inFolder || flags.all) {
          return changeFleet<"upgrade", Member>(output, flags, {
            workflow: "upgrade",
            members: async (session) => inFolder ?? recordedClusters(session),
            terms: (session, member) => termsOf(session, member.name, member.clusterfile),
          });
        }
        refuseWaveFlags(command, flags);
        const { cluster, clusterfile } = await targetOf(flags);
        await start(flags, (session) => termsOf(session, cluster, clusterfile));
      });
  }
}
