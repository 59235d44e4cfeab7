import type { Distribution } from "../../../lib/cluster/distribution.js";
import type { Role } from "../../../lib/config/access-file.js";
import type { ClusterState, PlanRequest } from "../../../lib/contracts/types.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { type DesiredCluster, isListedSpare } from "../cluster/desired-cluster.js";
import { renderAhead } from "../cluster/file-digests.js";
import { addressesOf, type Observed, type SeenHost } from "../cluster/observed.js";
import { Observer } from "../cluster/observer.js";
import type { NamedHost } from "../cluster/select-hosts.js";
import { settleProfile } from "../cluster/settle-profile.js";
import type { Draft } from "./draft.js";

/** The gRPC calls that start an operation. Each is also a field of PlanRequest, under the same name. */
export type Call = keyof PlanRequest;

/** What the code that all workflows share needs to know of one, so that it never has to ask for a name. */
export type WorkflowTrait =
  /** A file that describes the whole cluster enters the history by which superseded files are recognised. */
  | "appliesFile"
  /** The record notes the hosts of such a file, which a later file may then remove even if a scale-up added them. */
  | "listsHosts"
  /** The plan ends by saving its Clusterfile in the cluster. */
  | "savesClusterfile"
  /** The plan brings the /etc/hosts, resolver file and no_proxy of the members that it looks at up to date. */
  | "repairsHostNetwork"
  /** The plan brings firewall rules and SELinux up to date, even if no host joins or leaves. */
  | "repairsDefences"
  /** The plan gives the members that it looks at what they lack of the security profile. */
  | "repairsHardening"
  /** The plan also renews the serving certificates that Slipway has issued to kubelets. */
  | "renewsKubeletCertificates"
  /** The plan adds, changes or removes the virtual IP as the Clusterfile says. Other plans keep the cluster's own. */
  | "setsVirtualIp"
  /** The hosts that the plan claims are running nodes, so their SELinux and containerd are left as they are. */
  | "adoptsHosts"
  /** The plan only takes things out of the cluster, so an image that is not trusted does not stop it. */
  | "onlyRemoves"
  /** Every host leaves, so no member's firewall needs updating. */
  | "deletesCluster";

/** What a workflow's planner needs to see. These looks happen in the order of the fields. */
export interface Observes<Terms> {
  /** Masters that belong to no cluster of Slipway's also give access to the API. */
  foreignMasters?: boolean;
  /** Hosts that `hosts` will choose whatever the API says. They are logged in to together with the masters. */
  certainHosts?(terms: Terms): string[];
  /** Whether to read the Nodes, etcd's members and Slipway's state through the Kubernetes API. */
  api: boolean;
  /** Whether the plan may change kubeadm's settings. Any other keeps the security profile that the cluster has. */
  mayRollOut?(terms: Terms): boolean;
  /** The state in a backup that is to replace the cluster. */
  restoredState?(terms: Terms): ClusterState | undefined;
  /** Hosts to consider beside those in the Clusterfile, the record and the API. */
  unlistedHosts?(terms: Terms, observed: Observed): NamedHost[];
  /** Chooses the hosts to log in to. A look at the API has logged in to the masters already. */
  hosts(terms: Terms, observed: Observed): (host: SeenHost) => boolean;
  /** Whether to read the registry's replicas on the masters. */
  replicas: boolean;
  /** Further looks, which may depend on the earlier ones. They add their results to `observer.observed`. */
  surveys?(terms: Terms, observer: Observer): Promise<void>;
}

/** One kind of operation, from its request to its plan. `Terms` must be plain data, since a job process plans. */
export interface Workflow<C extends Call = Call, Terms extends DesiredCluster = DesiredCluster> {
  call: C;
  /** Journals, audit events and metrics store this name. */
  name: string;
  /** The name of an operation whose request sets a flag that reverses it, such as a rollback. */
  variant?: { name: string; when(request: NonNullable<PlanRequest[C]>): boolean };
  /** The least role that may plan, start or resume the operation. */
  role: Exclude<Role, "view" | "backup" | "plan">;
  traits?: WorkflowTrait[];
  /** The distributions on which the workflow is refused, and what to do there instead. */
  unsupported?: { on(distribution: Distribution): boolean; next: string };
  /** Set if the workflow is refused with an external etcd, to what to do there instead. */
  needsLocalEtcd?: string;
  /** The hosts that the request itself allows the plan to remove. The removal rule judges every other removal. */
  mayRemove?(terms: Terms): "any" | string[];
  /** Turns the request into this workflow's terms, or hands it to another workflow as a task. */
  read(context: ServiceContext, request: NonNullable<PlanRequest[C]>): Promise<Terms | Task>;
  observes: Observes<Terms>;
  /** Must be pure, since a user approves a plan by its digest. Throws all the problems that it finds at once. */
  plan(terms: Terms, observed: Observed): Draft;
  /** Sees the plan with all that shared code has added to it, and may refuse it by throwing. */
  vet?(terms: Terms, observed: Observed, draft: Draft): void;
}

/** A request that has been read: the terms, and the workflow that they are for. */
export interface Task {
  call: Call;
  name: string;
  terms: DesiredCluster;
}

export const taskOf = <C extends Call, Terms extends DesiredCluster>(
  { call, name }: Workflow<C, Terms>,
  terms: NoInfer<Terms>,
): Task => ({ call, name, terms });

/** Chooses the members and the hosts that are to become members, but no idle spare host. */
export function members(desired: DesiredCluster): (host: SeenHost) => boolean {
  const isIdleSpare = (host: SeenHost): boolean =>
    isListedSpare(desired, host) && !addressesOf(desired.listed).includes(host.address);
  return (host) => (host.known && !isIdleSpare(host)) || host.node?.record !== undefined;
}

/** Chooses the hosts whose Nodes run a control plane. */
export function controlPlanes(): (host: SeenHost) => boolean {
  return ({ node }) => Boolean(node?.controlPlane);
}

/** Also settles the security profile of `terms`, in place, so that nothing after this look uses a recipe with another. */
export async function observe<Terms extends DesiredCluster>(
  context: ServiceContext,
  observes: Observes<Terms>,
  terms: Terms,
): Promise<Observed> {
  await renderAhead(context, terms);
  const observer = new Observer(context, terms.spec);
  const { observed } = observer;
  observed.adopting = Boolean(observes.foreignMasters);
  await (observes.api ? observer.findCluster(observes.certainHosts?.(terms)) : observer.addKnownHosts());
  const rules = { restored: observes.restoredState?.(terms), mayRollOut: observes.mayRollOut?.(terms) ?? false };
  const settle = (): Promise<void> => renderAhead(context, Object.assign(terms, settleProfile(terms, observed, rules)));
  // The profile decides whether a rollout is due, and so which hosts to log in to. Without the API, the hosts tell it.
  if (observed.live) await settle();
  for (const host of observes.unlistedHosts?.(terms, observed) ?? []) await observer.addUnlisted(host);
  await observer.lookAt(observes.hosts(terms, observed));
  if (!observed.live) await settle();
  if (observes.replicas) await observer.lookAtReplicas();
  await observes.surveys?.(terms, observer);
  return observed;
}
