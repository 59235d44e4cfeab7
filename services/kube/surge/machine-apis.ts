import type { V1LabelSelector, V1ObjectMeta } from "@kubernetes/client-node";
import picomatch from "picomatch";
import type { SurgeSettings } from "../../../lib/contracts/types.js";
import { failed } from "../../../lib/errors.js";
import { connectByKubeconfig, type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";

/** A MachineSet or MachineDeployment, as far as surge reads it. */
export interface MachineGroup {
  metadata: V1ObjectMeta & { name: string; namespace: string };
  spec?: {
    clusterName?: string;
    selector?: V1LabelSelector;
    template?: { metadata?: V1ObjectMeta };
  };
}

export interface Machine {
  metadata: V1ObjectMeta & { name: string; namespace: string };
  status?: { phase?: string; errorMessage?: string; nodeRef?: { name?: string } };
}

/** What differs between the APIs that provision machines. */
export interface MachineApi {
  provider: string;
  group: string;
  version: string;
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

export const openshift: MachineApi = {
  provider: "openshift",
  group: "machine.openshift.io",
  version: "v1beta1",
  kind: "MachineSet",
  plural: "machinesets",
  namespace: "openshift-machine-api",
  nameLabel: "machine.openshift.io/cluster-api-machineset",
  clusterOf: () => "",
  isSource({ metadata }, { extraPools }): boolean {
    const pool = metadata.labels?.["hive.openshift.io/machine-pool"];
    return Boolean(pool && picomatch.isMatch(pool, ["worker", ...extraPools.filter(Boolean)]));
  },
  labelsFor: () => ({ "upgrade.managed.openshift.io": "true" }),
  workloadApi: async (api) => api,
};

export const clusterApi: MachineApi = {
  provider: "cluster-api",
  group: "cluster.x-k8s.io",
  version: "v1beta2",
  kind: "MachineDeployment",
  plural: "machinedeployments",
  namespace: undefined,
  nameLabel: "cluster.x-k8s.io/deployment-name",
  clusterOf: ({ metadata, spec }) => `${metadata.namespace}/${spec?.clusterName}`,
  isSource: () => true,
  labelsFor: ({ spec }) => ({ "cluster.x-k8s.io/cluster-name": spec?.clusterName ?? "" }),
  async workloadApi(api, cluster): Promise<KubernetesApi> {
    const [namespace = "", name] = cluster.split("/");
    const secret = await unlessStatus(
      NOT_FOUND,
      api.core.readNamespacedSecret({ namespace, name: `${name}-kubeconfig` }),
    );
    if (secret) return connectByKubeconfig(Buffer.from(secret.data?.value ?? "", "base64").toString());
    const message = `the Cluster ${cluster} has no Secret ${name}-kubeconfig, so its Nodes cannot be seen`;
    throw failed({ code: "WORKLOAD_UNREACHABLE", message, next: "wait until its control plane is up" });
  },
};
