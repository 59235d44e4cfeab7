import { parseClusterfile } from "../../lib/clusterfile/parse-clusterfile.js";
import type { Problem } from "../../lib/contracts/types.js";
import { badInput } from "../../lib/errors.js";
import type { ImportedCluster } from "./imported-cluster.js";
import { argumentsNamingFiles, dropUnusableSettings } from "./settle-settings.js";
import type { SourceFile } from "./source-files.js";
import { writeClusterfile } from "./write-clusterfile.js";

export interface Imported {
  tool: string;
  clusterfile: string;
  image: string;
  imageCommand: string;
  variables: ImportedCluster["variables"];
  notCarriedOver: ReturnType<SourceFile["unused"]>;
  warnings: Problem[];
}

/** The output is parsed as any Clusterfile is, so that no import ends in a file that `validate --strict` refuses. */
function checkResult(clusterfile: string, file: string): void {
  const { problems, warnings } = parseClusterfile(file, Buffer.from(clusterfile));
  const faults = [...problems, ...warnings].map(({ code, message, next }) => {
    return { code, file, message: `as a Clusterfile, ${message}`, next };
  });
  if (faults.length > 0) throw badInput(...faults);
}

/** Writes the Clusterfile, and gathers all that was left out of it. */
export function concludeImport(cluster: ImportedCluster, tool: string, version: string, files: SourceFile[]): Imported {
  const [dropped, namingFiles] = [dropUnusableSettings(cluster), argumentsNamingFiles(cluster)];
  if (dropped.length > 0)
    cluster.note(`left out, since Slipway sets them or kubeadm does not know them: ${dropped.join(", ")}`, "");
  if (namingFiles.length > 0)
    cluster.note(
      `these settings name files that a new master will lack: ${namingFiles.join(", ")}`,
      "add the files to spec.hostConfig.files",
    );
  const addons = [...new Set(cluster.addons)];
  // The add-ons are in the name, or an earlier image of that version, with another pod network, would be used.
  const image = `kubernetes:${[`v${version}`, ...addons].join("-")}`;
  const flags = [
    `--kubernetes ${version}`,
    ...(addons.length > 0 ? [`--addons ${addons.join()}`] : []),
    `--tag ${image}`,
  ];
  const imageCommand = `slipway image create ${flags.join(" ")}`;
  const clusterfile = `# Imported from ${tool}. Create the image with:\n#   ${imageCommand}\n${writeClusterfile(cluster, image)}`;
  checkResult(clusterfile, cluster.source);
  const ofKubeadm = dropped.map((setting) => ({ file: cluster.source, line: 0, setting }));
  return {
    ...{ tool, clusterfile, image, imageCommand, variables: cluster.variables },
    notCarriedOver: [...files.flatMap((each) => each.unused()), ...ofKubeadm],
    warnings: [...cluster.notes, ...files.flatMap((each) => each.warnings())],
  };
}
