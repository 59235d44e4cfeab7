import type { GetClusterRequest } from "../../lib/contracts/types.js";
import { type CliCommand, duration, HUNDRED_YEARS_SECONDS, listOf, notEmpty } from "../arguments/command.js";
import { targetOf } from "../arguments/local-files.js";
import {
  type ChangeFlags,
  type FileFlags,
  insecureOption,
  loopbackPortOption,
  mirrorOption,
  targetFileOption,
  yesOption,
} from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { confirm } from "../output/prompt.js";
import { describePush, isEmptyPrune, renderPrune, renderRegistryImages } from "../output/registry.js";
import type { PullOptions } from "../registry/push.js";
import { type Session, withSession } from "../session/session.js";

type PruneFlags = ChangeFlags & { keep?: number; dryRun?: boolean };

async function prune({ api, output }: Session, target: GetClusterRequest, flags: PruneFlags): Promise<void> {
  const request = { ...target, keepSeconds: flags.keep, planDigest: flags.planDigest ?? "" };
  if (flags.dryRun || !(flags.yes || flags.planDigest)) {
    const plan = await api.registry.pruneRegistry({ ...request, dryRun: true });
    if (flags.dryRun || isEmptyPrune(plan)) return output.result(plan, renderPrune(plan, "To remove"));
    output.notes(renderPrune(plan, "To remove"));
    await confirm("The registry may hold the only copies. Remove them?", "nothing was removed");
    request.planDigest = plan.planDigest;
  }
  const pruned = await api.registry.pruneRegistry({ ...request, dryRun: false });
  output.result(pruned, renderPrune(pruned, "Removed"));
}

export function addRegistryCommands(program: CliCommand, output: Output): void {
  const group = program
    .command("registry")
    .description("push, list and prune the container images in a cluster's registry");

  group
    .command("push")
    .description("copy container images to every replica of the cluster's registry")
    .argument("<source>", "an OCI or Docker archive, or the name of an image in another registry", notEmpty)
    .argument("[name]", "the image's name in the cluster's registry (default: its own name)", notEmpty)
    .option(
      "--platform <architectures>",
      "copy only these architectures of an image in another registry, such as amd64,arm64",
      listOf((name) => /^[a-z\d]+$/.test(name), "architectures such as amd64"),
    )
    .with(insecureOption, mirrorOption, targetFileOption)
    .example("shop.tar team/shop:v1")
    .run(async (flags: FileFlags & PullOptions, source: string, name: string = "") => {
      const { checkName, openSource, pushArchive } = await import("../registry/push.js");
      if (name) checkName(name);
      const target = await targetOf(flags);
      const archive = await openSource(source, flags);
      await withSession(output, flags, async (session) => {
        const pushed = await pushArchive(session, target, name, archive);
        output.resultWithWarnings(pushed, describePush(pushed));
      });
    });

  group
    .command("serve")
    .description("accept pushes from skopeo or Docker on this machine, and forward them to every replica")
    .argument("[command...]", "a command to run with PUSH_REGISTRY and PUSH_CONFIG set; serving stops when it ends")
    .with(loopbackPortOption, targetFileOption)
    .example("--port 5001")
    .run(async (flags: FileFlags & { port?: number }, command: string[]) => {
      const { servePushes } = await import("../registry/serve-pushes.js");
      const terms = { target: await targetOf(flags), port: flags.port ?? 0, command };
      await withSession(output, flags, (session) => servePushes(session, terms));
    });

  group
    .command("ls")
    .alias("list")
    .description("list the container images in the cluster's registry")
    .with(targetFileOption)
    .example("--json")
    .run(async (flags: FileFlags) => {
      const target = await targetOf(flags);
      await withSession(output, flags, async ({ api }) => {
        const listed = await api.registry.listRegistry(target);
        output.resultWithWarnings(listed, renderRegistryImages(listed.images));
      });
    });

  group
    .command("prune")
    .description("remove the container images that were not pushed recently and that nothing in the cluster refers to")
    .option(
      "--keep <time>",
      "keep the images that were pushed within this time (default: 7d)",
      duration(0, HUNDRED_YEARS_SECONDS, "It must be a time such as 12h or 30d, or 0."),
    )
    .option("--dry-run", "only list what would be removed")
    .option(
      "--plan-digest <digest>",
      "prune without asking if the list has this digest, and refuse any other",
      notEmpty,
    )
    .with(yesOption, targetFileOption)
    .example("--keep 30d")
    .run(async (flags: PruneFlags) => {
      const target = await targetOf(flags);
      await withSession(output, flags, (session) => prune(session, target, flags));
    });
}
