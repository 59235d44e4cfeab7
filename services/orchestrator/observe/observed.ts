import type { HostFacts, HostObservation, HostSpec, LiveCluster, Node, Problem } from "../../../lib/contracts/types.js";

export interface SeenHost {
  address: string;
  spec: HostSpec;
  accessRef: string;
  /** Known from the Clusterfile or the cluster's record, not only from a Node. */
  known: boolean;
  node: Node | undefined;
  /** Absent if there was no need to log in. */
  observation: HostObservation | undefined;
}

export interface Observed {
  /** In the Clusterfile's order, then the record's, then the cluster's. */
  hosts: Map<string, SeenHost>;
  /** Absent if no master of the cluster was found, or if `apiProblems` says why not. */
  live: LiveCluster | undefined;
  apiProblems: Problem[];
}

export const factsOf = (host: SeenHost): HostFacts | undefined => host.observation?.facts;

/** The masters on which kubeadm has finished, those with a Ready Node first. */
export function gatewaysOf(cluster: string, { hosts }: Pick<Observed, "hosts">): SeenHost[] {
  const serves = (host: SeenHost): boolean => {
    const facts = factsOf(host);
    return facts?.owner?.cluster === cluster && facts.joined && facts.hasAdminConfig;
  };
  const rank = ({ node }: SeenHost): number => (node?.ready ? 0 : 1);
  return [...hosts.values()].filter(serves).sort((a, b) => rank(a) - rank(b));
}
