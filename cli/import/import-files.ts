import { NEWEST_KNOWN_MINOR, parseKubernetesVersion } from "../../deploy/base-image/index.js";
import { minorOf, OLDEST_MINOR } from "../../lib/cluster/kubernetes-version.js";
import { otherToolOf, type Tool } from "../../lib/clusterfile/other-tools.js";
import { parseClusterfile } from "../../lib/clusterfile/parse-clusterfile.js";
import { Report } from "../../lib/clusterfile/report.js";
import { readYaml } from "../../lib/clusterfile/yaml/read-yaml.js";
import { badInput } from "../../lib/errors.js";
import { isLoopback } from "../../lib/network.js";
import { concludeImport, type Imported } from "./conclude-import.js";
import { clusterAddressOf, ImportedCluster } from "./imported-cluster.js";
import { readK0sctl } from "./k0sctl.js";
import { readKubeKey } from "./kubekey.js";
import { readKubespray } from "./kubespray.js";
import { readSealos } from "./sealos.js";
import { decodeSource, SourceFile } from "./source-files.js";

/** A reader adds any further file that it opens to `files`. */
const READERS: Record<Tool, (files: SourceFile[], cluster: ImportedCluster) => void> = {
  sealos: readSealos,
  KubeKey: readKubeKey,
  k0sctl: readK0sctl,
  Kubespray: readKubespray,
};

export interface Input {
  name: string;
  content: Uint8Array;
}

function toolOf(file: string, text: string): Tool {
  const report = new Report(file);
  const { documents } = readYaml(text, report);
  const tool = otherToolOf(text, documents);
  if (tool) return tool;
  if (text.includes("\0")) throw badInput(...report.problems);
  const isClusterfile = parseClusterfile(file, Buffer.from(text)).spec !== undefined;
  throw badInput({
    code: "CANNOT_IMPORT",
    file,
    ...(isClusterfile
      ? {
          message: "this is a Clusterfile in sealer's format, which Slipway reads as it is",
          next: "run `slipway validate` on it",
        }
      : {
          message:
            "this is not a Clusterfile of sealos, a configuration of KubeKey or k0sctl, or an inventory of Kubespray",
          next: "give the file with that tool's apiVersion, or the inventory with the group kube_control_plane",
        }),
  });
}

function checkHosts({ hosts }: ImportedCluster, file: string): void {
  if (!hosts.some(({ isMaster }) => isMaster))
    throw badInput({
      code: "NO_MASTER",
      file,
      message: "the file lists no master",
      next: "list the cluster's hosts in it",
    });
  const next = "give it the private address at which the other hosts reach it";
  const seen = new Set<string>();
  for (const host of hosts) {
    const address = clusterAddressOf(host);
    if (isLoopback(address)) host.place?.refuse(`gives a host only the loopback address ${address}`, next);
    if (seen.has(address)) host.place?.refuse(`gives ${address} to a second host`, `list each host once, or ${next}`);
    seen.add(address);
  }
}

/** Returns the version that the files name, or undefined. A vendor's suffix, as in `v1.30.2+k0s.0`, is dropped. */
function versionIn({ version }: ImportedCluster): string | undefined {
  const text = version?.read();
  if (!version || !text) return undefined;
  const next = "give the version for a new cluster with --kubernetes";
  const found = /^v?(1\.[1-9]\d*(?:\.(?:0|[1-9]\d*))?)(?:$|[-+])/.exec(text)?.[1];
  if (!found) return version.place.refuse("names no version of Kubernetes", next);
  if (minorOf(found) < OLDEST_MINOR)
    version.place.refuse(
      `names Kubernetes ${found}, and Slipway needs 1.${OLDEST_MINOR} or later`,
      `upgrade the cluster first, or ${next}`,
    );
  return found;
}

/** Turns the files of another installer into a Clusterfile. The first file decides which installer it is. */
export function importFiles(inputs: [Input, ...Input[]], kubernetes?: string): Imported {
  const file = inputs[0].name;
  const tool = toolOf(file, decodeSource(file, inputs[0].content));
  const files = inputs.map(({ name, content }) => new SourceFile(name, decodeSource(name, content), tool));
  const cluster = new ImportedCluster(file);
  READERS[tool](files, cluster);
  checkHosts(cluster, file);

  const named = kubernetes === undefined ? versionIn(cluster) : parseKubernetesVersion(kubernetes);
  const version = named ?? `1.${NEWEST_KNOWN_MINOR}`;
  if (!named)
    cluster.note(
      `no version of Kubernetes is named, so the image has ${version}`,
      "give the cluster's with --kubernetes",
    );
  return concludeImport(cluster, tool, version, files);
}
