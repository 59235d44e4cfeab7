import { type Command, InvalidArgumentError } from "commander";
import type { PruneRegistryResponse } from "../../lib/contracts/types.js";
import { parseDuration } from "../../lib/duration.js";
import { refused } from "../../lib/errors.js";
import { targetOf } from "../arguments/local-files.js";
import {
  addFileOption,
  addInsecureOption,
  addMirrorOption,
  addYesOption,
  type ChangeFlags,
  type FileFlags,
  listOf,
  notEmpty,
  UNRECORDED,
  wholeNumber,
} from "../arguments/options.js";
import { ask } from "../output/ask.js";
import type { Output } from "../output/output.js";
import { problemJson } from "../output/problems.js";
import { describePush, isEmptyPrune, renderImages, renderPrune } from "../output/registry.js";
import type { PullOptions } from "../registry/push.js";
import { withSession } from "../session/session.js";

const LONGEST_KEEP_SECONDS: number = 100 * 365 * 86_400;

function keepTime(text: string): number {
  const seconds = parseDuration(text);
  if (seconds !== undefined && seconds <= LONGEST_KEEP_SECONDS) return seconds;
  throw new InvalidArgumentError("It must be a time such as 12h or 30d, or 0.");
}

function addPush(registry: Command, output: Output): void {
  const push = registry
    .command("push")
    .description("put container images on every replica of the cluster's registry")
    .argument("<source>", "an OCI or Docker archive, or the name of an image in another registry", notEmpty)
    .argument("[name]", "the image's name in the cluster's registry, instead of its own", notEmpty)
    .option(
      "--platform <architectures>",
      "of an image in another registry, copy only these, as amd64,arm64",
      listOf((name) => /^[a-z\d]+$/.test(name), "architectures such as amd64"),
    );
  addFileOption(addMirrorOption(addInsecureOption(push)), UNRECORDED).action(async (source: string, name = "") => {
    const flags = push.optsWithGlobals<FileFlags & PullOptions>();
    const { checkName, openSource, pushArchive } = await import("../registry/push.js");
    if (name) checkName(name);
    const target = await targetOf(flags);
    const archive = await openSource(source, flags);
    await withSession(output, flags, async (session) => {
      const pushed = await pushArchive(session, target, name, archive);
      output.problems(pushed.warnings, "warning");
      output.result({ ...pushed, warnings: pushed.warnings.map(problemJson) }, describePush(pushed));
    });
  });
}

function addServe(registry: Command, output: Output): void {
  const serve = registry
    .command("serve")
    .description("take pushes from skopeo or Docker on this machine, and pass them on to every replica")
    .argument("[command...]", "run this with PUSH_REGISTRY and PUSH_CONFIG set, and end with it")
    .option("--port <number>", "on 127.0.0.1; by default a free one", wholeNumber(1, 65_535));
  addFileOption(serve, UNRECORDED).action(async (command: string[]) => {
    const flags = serve.optsWithGlobals<FileFlags & { port?: number }>();
    const { servePushes } = await import("../registry/serve-pushes.js");
    const terms = { target: await targetOf(flags), port: flags.port ?? 0, command };
    await withSession(output, flags, (session) => servePushes(session, terms));
  });
}

function addList(registry: Command, output: Output): void {
  const list = registry.command("ls").alias("list").description("list the container images in the cluster's registry");
  addFileOption(list, UNRECORDED).action(async () => {
    const flags = list.optsWithGlobals<FileFlags>();
    const target = await targetOf(flags);
    await withSession(output, flags, async ({ api }) => {
      const listed = await api.registry.listRegistry(target);
      output.problems(listed.warnings, "warning");
      output.result({ ...listed, warnings: listed.warnings.map(problemJson) }, renderImages(listed.images));
    });
  });
}

async function confirmPrune(output: Output, plan: PruneRegistryResponse): Promise<void> {
  output.notes(renderPrune(plan, "To remove"));
  if (!process.stdin.isTTY || !process.stderr.isTTY) {
    const message = "there is no terminal to confirm the list on, so nothing was removed";
    throw refused({ code: "NOT_CONFIRMED", message, next: "add --yes to go ahead" });
  }
  if (/^y(es)?$/i.test(await ask("The registry may hold the only copies. Remove them? [y/N] "))) return;
  throw refused({ code: "NOT_CONFIRMED", message: "the list was not confirmed, so nothing was removed" });
}

function addPrune(registry: Command, output: Output): void {
  const prune = registry
    .command("prune")
    .description("remove the container images that are neither recent nor named by anything in the cluster")
    .option("--keep <time>", "keep what was pushed within this time; by default 7d", keepTime)
    .option("--dry-run", "only show the list")
    .option("--plan-digest <digest>", "go ahead without asking if the list has this digest", notEmpty);
  addFileOption(addYesOption(prune), UNRECORDED).action(async () => {
    const flags = prune.optsWithGlobals<FileFlags & ChangeFlags & { keep?: number; dryRun?: boolean }>();
    const request = { ...(await targetOf(flags)), keepSeconds: flags.keep, planDigest: flags.planDigest ?? "" };
    await withSession(output, flags, async ({ api }) => {
      if (flags.dryRun || !(flags.yes || flags.planDigest)) {
        const plan = await api.registry.pruneRegistry({ ...request, dryRun: true });
        if (flags.dryRun || isEmptyPrune(plan)) return output.result(plan, renderPrune(plan, "To remove"));
        await confirmPrune(output, plan);
        request.planDigest = plan.planDigest;
      }
      const pruned = await api.registry.pruneRegistry({ ...request, dryRun: false });
      output.result(pruned, renderPrune(pruned, "Removed"));
    });
  });
}

export function addRegistryCommands(program: Command, output: Output): void {
  const registry = program.command("registry").description("push, list and prune a cluster's container images");
  for (const add of [addPush, addServe, addList, addPrune]) add(registry, output);
}
