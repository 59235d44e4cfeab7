import { type Policy, type PolicyFault, policyFaults, policyOf } from "../../../lib/cluster/rollout-policy.js";
import type {
  CertificateAuthority,
  ClusterSpec,
  HostSpec,
  Problem,
  Recipe,
  RolloutPolicy,
} from "../../../lib/contracts/types.js";
import { badInput, problem } from "../../../lib/errors.js";
import { readWaiver } from "../../../lib/hosts/preflight.js";

/** Where to look for a cluster, and how to log in there. */
export interface Target {
  /** The spec has every host that the Clusterfile or the cluster's record lists. */
  spec: ClusterSpec;
  /** Set if the request gave only a name. A cluster with another id on these hosts is then not the one meant. */
  recordedId?: string;
}

/** The cluster as a request's Clusterfile or its record describes it. Each workflow adds its own terms to this. */
export interface DesiredCluster extends Target {
  /** Absent only when there are problems. */
  recipe: Recipe | undefined;
  /** The hosts that must be members afterwards. */
  listed: HostSpec[];
  /** The hosts that may be borrowed as extra capacity. None of them is in `listed`. */
  spares: HostSpec[];
  /** `listed` is the whole cluster: other members leave, and labels and taints follow the list. */
  exact: boolean;
  /** The members that an applied file has listed. */
  listedEarlier: string[];
  /** The record's history of Clusterfiles. */
  appliedFiles: string[];
  /** The request's rollout settings, which override the Clusterfile's. */
  policy?: Partial<RolloutPolicy> | undefined;
  /** The Clusterfile's own CA, which only an install uses. */
  authority?: CertificateAuthority | undefined;
  /** The names of the preflight checks that only warn. */
  waivedChecks: string[];
  /** Bad input, which is reported together with what the hosts show. */
  problems: Problem[];
  warnings: Problem[];
  /** The Clusterfile's name, and the line of each host in it, for messages. */
  file: string;
  hostLines: Map<string, number>;
}

const FLAGS: Record<PolicyFault["field"], string> = {
  maxUnavailable: "--max-unavailable",
  timeout: "--drain-timeout",
  force: "--drain-force",
  budgetTimeout: "--drain-budget-timeout",
  ignoredNamespaces: "--drain-ignore-namespace",
  provider: "--provider",
  onTimeout: "--on-surge-timeout",
  cluster: "--machine-cluster",
};

/** A cluster that lists no hosts, and has no history and no problems. */
export const bareCluster = (spec: ClusterSpec, recipe: Recipe | undefined): DesiredCluster => ({
  spec,
  recipe,
  listed: [],
  spares: [],
  exact: false,
  listedEarlier: [],
  appliedFiles: [],
  waivedChecks: [],
  problems: [],
  warnings: [],
  file: "",
  hostLines: new Map(),
});

export const policyFor = ({ spec, policy }: DesiredCluster): Policy => policyOf(spec.policy, policy);

export const isListedSpare = ({ spares }: DesiredCluster, host: { address: string }): boolean =>
  spares.some(({ address }) => address === host.address);

/** For a workflow that works on the present members, and neither adds nor removes a host. */
export const keepingMembers = (desired: DesiredCluster): DesiredCluster => ({ ...desired, listed: [], exact: false });

/** Adds the checks that the request waives to those that the Clusterfile waives. */
export function withWaivers(desired: DesiredCluster, names: string[]): DesiredCluster {
  const read = names.map(readWaiver);
  const problems = [...desired.problems, ...read.flatMap((each) => (typeof each === "string" ? [] : problem(each)))];
  const waivedChecks = new Set([...desired.waivedChecks, ...read.filter((each) => typeof each === "string")]);
  return { ...desired, problems, waivedChecks: [...waivedChecks].sort() };
}

/** Adds the request's rollout settings to the Clusterfile's. Invalid ones are thrown before any host is observed. */
export function withPolicy(desired: DesiredCluster, policy: Partial<RolloutPolicy> | undefined): DesiredCluster {
  const faults = desired.problems.length > 0 ? [] : policyFaults(policyOf(desired.spec.policy, policy));
  if (faults.length === 0) return { ...desired, policy };
  throw badInput(
    ...faults.map(({ field, what, next }) => ({
      code: "INVALID_POLICY",
      message: `${field} (${FLAGS[field]}) ${what}`,
      next,
    })),
  );
}
