import type { ClusterSpec } from "../contracts/generated/slipway/v1/clusterfile.js";
import type { Problem } from "../contracts/generated/slipway/v1/problem.js";
import { readApplication } from "./application.js";
import { readCluster } from "./cluster.js";
import { readConfig } from "./config.js";
import { decodeText } from "./decode-text.js";
import { atMostOne, sortByKind } from "./documents.js";
import { kubeadmKinds, readKubeadmDocuments } from "./kubeadm.js";
import { readPlugin } from "./plugins.js";
import { Report } from "./report.js";
import { readYaml } from "./yaml/read-yaml.js";

export interface ParsedClusterfile {
  /**
   * Whatever was valid, so that the image and the logins can be checked for the same report. An invalid name or
   * image is empty. Never act on it while there are problems.
   */
  spec: ClusterSpec | undefined;
  problems: Problem[];
  warnings: Problem[];
  imageLine: number;
  /** By canonical address. */
  hostLines: Map<string, number>;
}

const kinds = ["Cluster", "Application", "Config", "Plugin", ...kubeadmKinds] as const;

/** Opens no file and throws nothing: every fault is among the problems. */
export function parseClusterfile(fileName: string, content: Uint8Array): ParsedClusterfile {
  const report = new Report(fileName);
  const text = decodeText(content, report);
  const { documents, complete } = text === undefined ? { documents: [], complete: false } : readYaml(text, report);
  const documentsOf = sortByKind(documents, kinds, report);

  const clusterDocument = atMostOne(documentsOf("Cluster"), "Cluster");
  if (!clusterDocument && complete) {
    const next = "add a document with `kind: Cluster`, a name, an image and hosts";
    report.error(1, { code: "NO_CLUSTER", message: "the file has no Cluster document", next });
  }
  const cluster = clusterDocument && readCluster(clusterDocument);
  const env = cluster?.settings.env ?? {};
  const context = cluster && { env, roles: new Set(cluster.settings.hosts.flatMap((host) => host.roles)) };
  const overrides = cluster?.launch ?? { commands: [], launch: undefined };
  const rest = {
    hooks: documentsOf("Plugin").flatMap((document) => readPlugin(document, context)),
    configs: documentsOf("Config").flatMap((document) => readConfig(document, env) ?? []),
    application: readApplication(atMostOne(documentsOf("Application"), "Application"), overrides),
    kubeadmDocuments: readKubeadmDocuments(documentsOf),
  };
  return {
    spec: cluster && { ...cluster.settings, ...rest },
    problems: report.problems,
    warnings: report.warnings,
    imageLine: cluster?.imageLine ?? 0,
    hostLines: cluster?.hostLines ?? new Map(),
  };
}
