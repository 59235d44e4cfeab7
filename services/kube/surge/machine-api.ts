import type { V1LabelSelector, V1ObjectMeta } from "@kubernetes/client-node";
import type { SurgeSettings } from "../../../lib/contracts/types.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";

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

/** What differs between the APIs that make machines. */
export interface MachineApi {
  provider: string;
  group: string;
  version: string;
  kind: string;
  plural: string;
  /** Undefined for all. */
  namespace: string | undefined;
  /** Holds the name of a Machine's group. */
  nameLabel: string;
  /** The cluster that the group serves, as NAMESPACE/NAME. Empty where the API serves only its own. */
  clusterOf(group: MachineGroup): string;
  isSource(group: MachineGroup, settings: SurgeSettings): boolean;
  /** For an extra group and its Machines. */
  labelsFor(source: MachineGroup): Record<string, string>;
  /** Where that cluster's Nodes are. */
  workloadApi(api: KubernetesApi, cluster: string): Promise<KubernetesApi>;
}
