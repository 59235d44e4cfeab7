import { type Document, isDocument } from "../../../lib/cluster/kubeadm-settings.js";
import { serialOf } from "../../../lib/cluster/master-keys.js";
import type {
  ApiClient,
  AppObject,
  Certificate,
  EtcdMember,
  ExternalEtcdView,
  HealthSurvey,
  HostFacts,
  HostHealth,
  HostObservation,
  HostSpec,
  InferredApp,
  LiveCluster,
  MachineSurvey,
  Node,
  Probe,
  Problem,
  Recipe,
  Replica,
  StorageSurvey,
  SurveyedApp,
  VolumeSurvey,
} from "../../../lib/contracts/types.js";

export interface SeenHost {
  address: string;
  spec: HostSpec;
  accessRef: string;
  /** The Clusterfile or the cluster's record lists the host. Other hosts are known only from their Nodes. */
  known: boolean;
  node: Node | undefined;
  /** Absent if there was no need to log in. */
  observation: HostObservation | undefined;
  /** The host's kubelet or control plane runs, though Slipway cannot work on it. Absent unless it may be removed. */
  aliveWithoutSsh?: boolean;
  /** Absent unless the host is a master of the cluster, and its replica was looked at. */
  replica?: Replica;
  /** Absent unless hosts are to join. */
  probe?: Probe;
  probeFailure?: Problem | undefined;
  /** Why this master could not hold the virtual IP. Absent unless it is to get one. */
  virtualIpProblems?: Problem[];
}

/** What an app would consist of if it were launched now. */
export interface AppPreview {
  objects: AppObject[];
  /** The container images that its objects name. */
  images: string[];
}

export interface ObservedApps {
  surveyed: SurveyedApp[];
  inferred: InferredApp[];
  /** The keys of the apps that an earlier release launched with settings which the cluster does not know. */
  withUnknownSettings: string[];
  /** The app images that are wanted, in order. The recipe of one that has nothing to launch is not stored. */
  images: { recipe: Recipe; recipeRef: string }[];
  /** By key, for the apps that are due and could be rendered. */
  previews: Record<string, AppPreview>;
  problems: Problem[];
  warnings: Problem[];
}

export interface Observed {
  /** The hosts of the Clusterfile come first, then those of the record, then those that only the cluster knows. */
  hosts: Map<string, SeenHost>;
  /** Absent if no master of the cluster was found, or if `apiProblems` says why not. */
  live: LiveCluster | undefined;
  apiProblems: Problem[];
  /** Absent unless the plan may reserve or release capacity. */
  machines?: MachineSurvey;
  /** Absent unless the CA is to be rotated. */
  apiClients?: ApiClient[];
  /** Absent unless a database is to be scaled. */
  storage?: StorageSurvey;
  /** Absent unless apps may be launched or removed. */
  apps?: ObservedApps;
  /** Absent unless Nodes may be removed. */
  volumes?: VolumeSurvey;
  /** Absent unless etcd's sizes and alarms were asked for. */
  etcd?: EtcdMember[];
  /** What each master sees of an external etcd. Absent unless the cluster has one, and hosts may join or leave. */
  externalEtcd?: ExternalEtcdView[];
  /** Absent unless this is a look for `status`. */
  health?: HealthSurvey;
  /** Why a look for `status` has failed, though the API answered. */
  surveyProblems?: Problem[];
  /** Masters that belong to no cluster of Slipway's count as gateways too. */
  adopting?: boolean;
}

export const factsOf = (host: SeenHost): HostFacts | undefined => host.observation?.facts;

export const healthOf = (host: SeenHost): HostHealth | undefined => factsOf(host)?.health;

export const factsAt = ({ hosts }: Observed, address: string): HostFacts | undefined =>
  hosts.get(address)?.observation?.facts;

/** The masters that give access to the API, Ready ones first. A master that missed a restore is left out. */
export function gatewaysOf(cluster: string, { hosts, adopting }: Pick<Observed, "hosts" | "adopting">): SeenHost[] {
  const serves = (host: SeenHost): boolean => {
    const facts = factsOf(host);
    if (adopting && facts?.hasAdminConfig) return (facts.owner?.cluster ?? cluster) === cluster;
    return facts?.owner?.cluster === cluster && facts.joined && facts.hasAdminConfig;
  };
  const rank = ({ node }: SeenHost): number => (node?.ready ? 0 : 1);
  const masters = [...hosts.values()].filter(serves);
  const restoredAt = (host: SeenHost): number => factsOf(host)?.restoredAt ?? 0;
  const latest = Math.max(...masters.map(restoredAt));
  // A master without the newest encryption key may be unable to read Slipway's state.
  const newestKey = (host: SeenHost): number => Math.max(0, ...(factsOf(host)?.keys?.names.map(serialOf) ?? []));
  return masters
    .filter((host) => restoredAt(host) === latest)
    .sort((a, b) => newestKey(b) - newestKey(a) || rank(a) - rank(b));
}

export const certificatesOf = (host: SeenHost): Certificate[] => factsOf(host)?.certificates ?? [];

export const certificateOf = (host: SeenHost, name: string): Certificate | undefined =>
  certificatesOf(host).find((certificate) => certificate.name === name);

/** The digest of the masters and replicas that the host knows of. Undefined if the host and its Node disagree. */
export function endpointsOf(host: SeenHost): string | undefined {
  const recorded = host.node?.record?.endpoints;
  return (factsOf(host)?.endpoints ?? recorded) === recorded ? recorded : undefined;
}

export function architecturesOf(live: LiveCluster | undefined): string[] {
  return [...new Set(live?.nodes.flatMap(({ labels }) => labels["kubernetes.io/arch"] ?? []))].sort();
}

export const hasUnhealthyEtcd = (live: LiveCluster | undefined, address: string): boolean =>
  live?.etcdMembers.some((member) => member.address === address && !member.healthy) ?? false;

export const addressesOf = (hosts: { address: string }[]): string[] => hosts.map(({ address }) => address);

/** The host is in the Clusterfile or on record, or Slipway joined its Node. */
export const isManaged = ({ known, node }: SeenHost): boolean => known || node?.record !== undefined;

/** Why Slipway could not look at these hosts. */
export const loginProblemsOf = (hosts: Iterable<SeenHost>): Problem[] =>
  [...hosts].flatMap(({ observation }) => observation?.error ?? observation?.unreachable ?? []);

/** A node that has lost its keys or its etcd data is not intact, and has to join again. */
export const isIntact = ({ joined, brokenParts }: HostFacts): boolean => joined && !brokenParts.includes("node-files");

/** The reachable hosts that have a replica, in whatever state. */
export const replicaHolders = ({ hosts }: Observed): SeenHost[] =>
  [...hosts.values()].filter(({ replica }) => replica?.installed);

/** Reads the version from the API server's static pod, since an upgrade moves the kubelet later. */
export function controlPlaneVersionOf(host: SeenHost): string {
  const tag = factsOf(host)?.apiServerVersion ?? "";
  return /^v1\.\d+\.\d+/.test(tag) ? tag : (host.node?.kubeletVersion ?? "");
}

export const liveSettingsOf = (live: LiveCluster | undefined): Document =>
  JSON.parse(live?.clusterConfiguration || "{}");

export const settingAt = (document: Document, path: string): unknown =>
  path.split(".").reduce<unknown>((value, key) => (isDocument(value) ? value[key] : undefined), document);
