import type { V1LabelSelector, V1ObjectMeta } from "@kubernetes/client-node";
import picomatch from "picomatch";
import type { SurgeSettings } from "../../../lib/contracts/types.js";
import { sha256 } from "../../../lib/digest.js";
import { failed } from "../../../lib/errors.js";
import { FORMAT_VERSION, readable } from "../../../lib/format-version.js";
import { connectByKubeconfig, type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { isTerminating } from "../cluster/pods.js";

/** A MachineSet or MachineDeployment, as far as surge reads it. */
export interface MachineGroup {
  metadata: V1ObjectMeta & { name: string; namespace: string };
  spec?: {
    clusterName?: string;
    replicas?: number;
    paused?: boolean;
    selector?: V1LabelSelector;
    template?: { metadata?: V1ObjectMeta };
  };
}

export interface Machine {
  metadata: V1ObjectMeta & { name: string; namespace: string };
  status?: {
    phase?: string;
    nodeRef?: { name?: string };
    conditions?: { type: string; status: string; reason?: string; message?: string }[];
    /** OpenShift's field. */
    errorMessage?: string;
    /** Cluster API's field in v1beta1. In v1beta2 it moves below `deprecated`, and no phase is `Failed`. */
    failureMessage?: string;
    deprecated?: { v1beta1?: { failureMessage?: string } };
  };
}

/** Returns why a Machine has failed for good, or undefined. */
export function failureOf({ status }: Machine): string | undefined {
  const reason = status?.errorMessage ?? status?.failureMessage ?? status?.deprecated?.v1beta1?.failureMessage;
  return status?.phase === "Failed" ? (reason ?? "no reason given") : status?.deprecated?.v1beta1?.failureMessage;
}

/** Returns what the providers say of a Machine that is not provisioned yet, or "". */
export function obstaclesOf({ status }: Machine): string {
  const unmet = (status?.conditions ?? []).filter(
    (each) => each.status === "False" && /^(Infrastructure|Bootstrap(Config)?)Ready$|^InstanceExists$/.test(each.type),
  );
  return unmet.map(({ type, reason, message }) => `; ${type}: ${message || reason}`).join("");
}

/** A group that is paused or scaled to nothing has no pods to make room for, or is not to be touched. */
export const isAtRest = ({ metadata, spec }: MachineGroup): boolean =>
  spec?.replicas === 0 || Boolean(spec?.paused) || metadata.annotations?.["cluster.x-k8s.io/paused"] !== undefined;

const only = (map: Record<string, string> = {}, key: string): Record<string, string> =>
  Object.fromEntries(Object.entries(map).filter(([each]) => each === key));

/** What differs between the APIs that provision machines. */
export interface MachineApi {
  provider: string;
  group: string;
  /** The versions that Slipway can use, the best first. */
  versions: string[];
  kind: string;
  plural: string;
  /** Undefined means all namespaces. */
  namespace: string | undefined;
  /** The label that holds the name of a Machine's group. */
  nameLabel: string;
  /** The cluster that the group serves, as NAMESPACE/NAME. Empty where the API serves only its own. */
  clusterOf(group: MachineGroup): string;
  isSource(group: MachineGroup, settings: SurgeSettings): boolean;
  /** Returns the labels for an extra group and its Machines. */
  labelsFor(source: MachineGroup): Record<string, string>;
  /** Connects to the API that has that cluster's Nodes. */
  workloadApi(api: KubernetesApi, cluster: string): Promise<KubernetesApi>;
}

/** A machine API as one cluster serves it. */
export interface ServedApi extends MachineApi {
  version: string;
}

export const openshift: MachineApi = {
  provider: "openshift",
  group: "machine.openshift.io",
  versions: ["v1beta1"],
  kind: "MachineSet",
  plural: "machinesets",
  namespace: "openshift-machine-api",
  nameLabel: "machine.openshift.io/cluster-api-machineset",
  clusterOf: () => "",
  isSource({ metadata, spec }, { extraPools }): boolean {
    // Only Hive labels a set with its pool, and a cluster that its owner installed has no Hive.
    const role = spec?.template?.metadata?.labels?.["machine.openshift.io/cluster-api-machine-role"];
    const pool = metadata.labels?.["hive.openshift.io/machine-pool"] ?? role;
    return Boolean(pool && picomatch.isMatch(pool, ["worker", ...extraPools.filter(Boolean)]));
  },
  // managed-upgrade-operator deletes every set that has its label, so a copy has only Slipway's.
  labelsFor: () => ({}),
  workloadApi: async (api) => api,
};

export const clusterApi: MachineApi = {
  provider: "cluster-api",
  group: "cluster.x-k8s.io",
  versions: ["v1beta2", "v1beta1"],
  kind: "MachineDeployment",
  plural: "machinedeployments",
  namespace: undefined,
  nameLabel: "cluster.x-k8s.io/deployment-name",
  clusterOf: ({ metadata, spec }) => `${metadata.namespace}/${spec?.clusterName}`,
  isSource: () => true,
  labelsFor: ({ metadata, spec }) => ({
    "cluster.x-k8s.io/cluster-name": spec?.clusterName ?? "",
    // A controller that runs with --watch-filter ignores a copy without this label.
    ...only(metadata.labels, "cluster.x-k8s.io/watch-filter"),
  }),
  async workloadApi(api, cluster): Promise<KubernetesApi> {
    const [namespace = "", name] = cluster.split("/");
    // On EKS, the token in this Secret lasts 15 minutes.
    const read = async (): Promise<string> => {
      const place = { namespace, name: `${name}-kubeconfig` };
      const secret = await unlessStatus(NOT_FOUND, api.core.readNamespacedSecret(place));
      if (secret) return Buffer.from(secret.data?.value ?? "", "base64").toString();
      const message = `the Cluster ${cluster} has no Secret ${name}-kubeconfig, so its Nodes cannot be seen`;
      throw failed({ code: "WORKLOAD_UNREACHABLE", message, next: "wait until its control plane is up" });
    };
    return connectByKubeconfig(await read(), read);
  },
};

/** The label's value is the UID of kube-system in the cluster that the capacity is for. */
export const OWNER_LABEL = "slipway.io/surge-for";
const NOTE = "slipway.io/surge";
const LONGEST_LABEL = 63;
const MANUAL = "manual";

interface Note {
  version: number;
  source: string;
  reservation: string;
}

export function noteOn({ metadata }: MachineGroup): Note {
  const note: Note = JSON.parse(metadata.annotations?.[NOTE] ?? '{"version": 1}');
  return readable(`the annotation ${NOTE} of ${metadata.name}`, note);
}

/**
 * A group that `surge up` reserved serves any upgrade. One that an earlier upgrade left does not, since its template
 * may be older.
 */
export function servesAs(extra: MachineGroup, source: MachineGroup, reservation: string): boolean {
  const note = noteOn(extra);
  const isReserved = [reservation || MANUAL, MANUAL].includes(note.reservation);
  return !isTerminating(extra) && note.source === source.metadata.name && isReserved;
}

/** The name is deterministic, so that two deliveries of a step create one group, and must fit a label's value. */
export function nameForExtra({ metadata: { name: source, namespace } }: MachineGroup, all: MachineGroup[]): string {
  const taken = all.filter(({ metadata }) => metadata.namespace === namespace).map(({ metadata }) => metadata.name);
  for (let attempt = 0; ; attempt++) {
    const isPlain = attempt === 0 && `${source}-upgrade`.length <= LONGEST_LABEL;
    const name = isPlain
      ? `${source}-upgrade`
      : `${source.slice(0, 48).replace(/[.-]+$/, "")}-${sha256(`${source} ${attempt}`).slice(0, 6)}-upgrade`;
    if (!taken.includes(name)) return name;
  }
}

/** The copy has one replica and almost none of the source's metadata, so that no owner, autoscaler or topology claims it. */
export function extraGroup(
  api: ServedApi,
  source: MachineGroup,
  { name, owner, reservation }: Record<"name" | "owner" | "reservation", string>,
): object {
  const { selector, template } = source.spec ?? {};
  const labels = { ...api.labelsFor(source), [OWNER_LABEL]: owner };
  const relabelled = (given: Record<string, string> = {}): Record<string, string> => ({
    ...Object.fromEntries(Object.entries(given).filter(([key]) => !key.startsWith("topology.cluster.x-k8s.io/"))),
    ...labels,
    [api.nameLabel]: name,
  });
  const note: Note = { version: FORMAT_VERSION, source: source.metadata.name, reservation: reservation || MANUAL };
  // Without the source's waiver, the copy would get no Machine while the control plane is being upgraded.
  const waiver = only(source.metadata.annotations, "machineset.cluster.x-k8s.io/skip-preflight-checks");
  const annotations = { ...waiver, [NOTE]: JSON.stringify(note) };
  const matchExpressions = selector?.matchExpressions?.filter(({ key }) => key !== api.nameLabel);
  return {
    apiVersion: `${api.group}/${api.version}`,
    kind: api.kind,
    metadata: { name, namespace: source.metadata.namespace, labels, annotations },
    spec: {
      ...source.spec,
      replicas: 1,
      selector: { matchExpressions, matchLabels: relabelled(selector?.matchLabels) },
      template: { ...template, metadata: { ...template?.metadata, labels: relabelled(template?.metadata?.labels) } },
    },
  };
}
