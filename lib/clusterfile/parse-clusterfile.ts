import type { CertificateAuthority, ClusterSpec, Problem } from "../contracts/types.js";
import { problem } from "../errors.js";
import { decodeText } from "../files.js";
import { readApplication } from "./application.js";
import { type ReadBase, readWithBases } from "./bases/read-with-bases.js";
import { type ClusterDocument, readCluster } from "./cluster.js";
import { readConfig } from "./config.js";
import { atMostOne, sortByKind } from "./documents.js";
import { checkExternalEtcd } from "./external-etcd.js";
import type { Field } from "./field.js";
import { checkKubeadmDocuments, kubeadmKinds, readKubeadmDocuments, withClusterSettings } from "./kubeadm.js";
import type { LocalSource } from "./local-source.js";
import { otherToolFinding, otherToolOf } from "./other-tools.js";
import { fillPlaceholders } from "./placeholders.js";
import { withHostSettings } from "./plugins/host-settings.js";
import { readPlugins } from "./plugins/plugin-reader.js";
import { readRegistryConfig } from "./registry.js";
import { Report } from "./report.js";

export interface ParsedClusterfile {
  /**
   * The parts that were valid, so that the image and the logins can be checked for the same report. An invalid name or
   * image is empty. Never act on the spec while there are problems.
   */
  spec: ClusterSpec | undefined;
  problems: Problem[];
  warnings: Problem[];
  /** The warnings that are errors for a command that acts on the file's settings: see `refusingMistakes`. */
  mistakes: Problem[];
  /** The CA of spec.certificates.ca, which is no part of the spec. */
  authority?: CertificateAuthority | undefined;
  imageLine: number;
  /** The file that has `imageLine`, which may be a base file. */
  imageFile?: string;
  /** The line on which each host is listed, by its canonical address. */
  hostLines: Map<string, number>;
  /** The hosts that are given by DNS name. Until the file is parsed with their addresses, the names stand in for them. */
  hostNames: ClusterDocument["hostNames"];
}

const kinds = ["Cluster", "Application", "Config", "Plugin", ...kubeadmKinds] as const;

/** Returns problems instead of throwing. Without `local`, the files and variables that the text names are not read. */
export function parseClusterfile(
  fileName: string,
  content: Uint8Array,
  local?: LocalSource,
  resolved: ReadonlyMap<string, string> = new Map(),
  readBase: ReadBase = () => undefined,
): ParsedClusterfile {
  const report = new Report(fileName);
  const { documents, complete } = readWithBases(content, report, readBase);
  const tool = otherToolOf(decodeText(content), documents);
  if (tool) {
    // Every other finding would only say, field by field, that this is not a Clusterfile.
    const problems = [problem({ ...otherToolFinding(tool, fileName), file: fileName })];
    return {
      spec: undefined,
      problems,
      warnings: [],
      mistakes: [],
      imageLine: 0,
      hostLines: new Map(),
      hostNames: new Map(),
    };
  }
  const { documents: filled, secrets } = fillPlaceholders(documents, report, local);
  const documentsOf = sortByKind(filled, kinds, report);

  const clusterDocument = atMostOne(documentsOf("Cluster"), "Cluster");
  if (!clusterDocument && complete) {
    const next = "add a document with `kind: Cluster`, a name, an image and hosts";
    report.error(1, { code: "NO_CLUSTER", message: "the file has no Cluster document", next });
  }
  const cluster = clusterDocument && readCluster(clusterDocument, local, resolved);
  const { env = {}, hosts = [] } = cluster?.settings ?? {};
  const pluginContext = cluster && {
    env,
    hosts,
    privateAddresses: cluster.privateAddresses,
    hostNames: cluster.hostNames,
  };
  const plugins = readPlugins(documentsOf("Plugin"), report, pluginContext);
  const overrides = cluster?.launch ?? { commands: [], launch: undefined };
  const rest = {
    ...plugins,
    ...readConfigs(documentsOf("Config"), cluster),
    hosts: hosts.map((host) => withHostSettings(host, plugins.hostSettings)),
    application: readApplication(atMostOne(documentsOf("Application"), "Application"), overrides),
    kubeadmDocuments: withClusterSettings(readKubeadmDocuments(documentsOf), cluster?.kubeadm),
  };
  checkKubeadmDocuments(rest, documentsOf, clusterDocument);
  const imagePlace = report.placeOf(cluster?.imageLine ?? 0);
  const { snapshots, backups } = cluster?.settings ?? {};
  checkExternalEtcd({ ...rest, snapshots, backups }, documentsOf("ClusterConfiguration")[0]);
  return {
    spec: cluster && { ...cluster.settings, ...rest, secrets },
    problems: report.problems,
    warnings: report.warnings,
    mistakes: report.mistakes,
    authority: cluster?.authority,
    imageLine: imagePlace.line,
    imageFile: imagePlace.file,
    hostLines: cluster?.hostLines ?? new Map(),
    hostNames: cluster?.hostNames ?? new Map(),
  };
}

function readConfigs(
  documents: Field[],
  cluster: ClusterDocument | undefined,
): Pick<ClusterSpec, "configs" | "registry"> {
  let registry = cluster?.settings.registry;
  const configs = documents.flatMap((document) => {
    const settings = readRegistryConfig(document);
    if (!settings) return readConfig(document, cluster?.settings.env ?? {}) ?? [];
    if (cluster?.namesRegistry)
      document.warn("NO_EFFECT", "is overridden by the Cluster's spec.registry", "keep one of them");
    else registry = settings;
    return [];
  });
  return { configs, registry };
}
