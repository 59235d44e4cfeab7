import { dirname, resolve } from "node:path";
import { type Command, Option } from "commander";
import { readLocalFile } from "./local-files.js";
import { notEmpty } from "./options.js";

export function addKubeconfigOption(command: Command): Command {
  const option = new Option("--kubeconfig <file>", "of a cluster that Slipway did not install");
  return command.addOption(option.argParser(notEmpty).conflicts("file"));
}

/** With the files that it names inline. Empty without a path. */
export async function loadKubeconfig(path: string | undefined): Promise<string> {
  if (!path) return "";
  const { selfContained } = await import("../../lib/cluster/kubeconfig.js");
  return selfContained(readLocalFile(path), (file) => readLocalFile(resolve(dirname(path), file))).text;
}
