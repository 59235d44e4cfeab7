import { DEFAULT_NAMESPACE, DELETABLE } from "../../lib/cluster/apps.js";
import type { InstalledApp } from "../../lib/contracts/types.js";
import { type CliCommand, listOf } from "../arguments/command.js";
import { targetOf } from "../arguments/local-files.js";
import { type ChangeFlags, changeOptions, type FileFlags, targetFileOption } from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { table } from "../output/text.js";
import type { StartWorkflow } from "../session/change-cluster.js";
import { withSession } from "../session/session.js";

function appJson({
  key,
  name,
  image,
  imageDigest,
  state,
  kind,
  namespace,
  listed,
}: InstalledApp): Record<string, string> {
  const source = key.startsWith("base/") ? "cluster image" : listed ? "spec.apps" : "run";
  return {
    name,
    namespace: kind === "commands" ? "" : namespace || DEFAULT_NAMESPACE,
    kind,
    state,
    image,
    imageDigest,
    source,
  };
}

function renderApps(apps: Record<string, string>[]): string[] {
  if (apps.length === 0) return ["The cluster has no apps."];
  const columns = ["name", "namespace", "kind", "state", "image", "source"];
  return table([
    columns.map((column) => column.toUpperCase()),
    ...apps.map((app) => columns.map((column) => app[column] ?? "")),
  ]);
}

export function addAppCommands(program: CliCommand, start: StartWorkflow<"removeApps">, output: Output): void {
  const group = program.command("app").description("list and remove a cluster's apps");
  group
    .command("ls")
    .description("list the apps, and whether each is whole")
    .with(targetFileOption)
    .example("--json")
    .run(async (flags: FileFlags) => {
      const target = await targetOf(flags);
      await withSession(output, flags, async ({ api }) => {
        const apps = (await api.clusters.getCluster(target)).apps.map(appJson);
        output.result(apps, renderApps(apps));
      });
    });

  group
    .command("remove")
    .description("uninstall apps, and keep their claims, their CRDs, and namespaces that hold anything else")
    .argument("<names...>", "apps, or app images, which stand for all their apps")
    .option(
      "--delete <kinds>",
      `also delete these, with their data: ${DELETABLE.join(", ")}`,
      listOf((word) => DELETABLE.includes(word), `any of ${DELETABLE.join(", ")}`),
    )
    .with(targetFileOption, changeOptions)
    .example("shop --delete claims")
    .run(async (flags: ChangeFlags & { delete?: string[] }, names: string[]) =>
      start(flags, { ...(await targetOf(flags)), names, delete: flags.delete ?? [] }),
    );
}
