import pLimit, { type LimitFunction } from "p-limit";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { hostAccessCodec, hostCodec } from "../../../lib/contracts/codecs.js";
import type { ClusterSpec, Host, HostObservation, HostSpec, LiveCluster, Node } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { failed, toFailure } from "../../../lib/errors.js";
import { observeCluster, observeHost, observeReplica } from "../../../lib/service/calls.js";
import { callService, type LinkCall } from "../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { addressProblems, NEW_ADDRESS_ADVICE } from "./moved-hosts.js";
import { factsOf, gatewaysOf, loginProblemsOf, type Observed, type SeenHost } from "./observed.js";
import { certificateProblems, repairableOutages } from "./problems.js";
import { type NamedHost, plainHost } from "./select-hosts.js";

const LOGINS_AT_ONCE = 64;

export const asHost = ({ address, accessRef }: SeenHost): Host => hostCodec.create({ address, accessRef });

/** Reads a cluster from its hosts and changes nothing. Each host is logged in to at most once. */
export class Observer {
  readonly observed: Observed = { hosts: new Map(), live: undefined, apiProblems: [] };
  private readonly login: LimitFunction = pLimit(LOGINS_AT_ONCE);

  constructor(
    readonly context: ServiceContext,
    readonly spec: ClusterSpec,
  ) {}

  get gateways(): Host[] {
    return gatewaysOf(this.spec.name, this.observed).map(asHost);
  }

  /** Calls a service of the cluster's agent pool. */
  ask<Request, Response>(call: LinkCall<Request, Response>, request: Request): Promise<Response> {
    return callService(this.context, this.spec.agentPool, call, request);
  }

  async addKnownHosts(): Promise<void> {
    for (const host of this.spec.hosts) await this.add(host, true);
  }

  /** Adds a host of the cluster that neither the Clusterfile, the record nor a Node lists. */
  async addUnlisted(host: NamedHost): Promise<void> {
    if (!this.observed.hosts.has(host.address)) await this.add(plainHost(host, this.spec.ssh, {}), true);
  }

  /** Looks at the masters and, through them, at the live cluster. The hosts `alongside` are looked at with the masters. */
  async findCluster(alongside: string[] = []): Promise<void> {
    const { observed } = this;
    await this.addKnownHosts();
    await this.lookAt((host) => isMaster(host.spec) || alongside.includes(host.address));
    // The only working master may be one that is listed with the wrong role.
    if (this.gateways.length === 0) await this.lookAt(() => true);
    if (this.gateways.length === 0) return;
    try {
      observed.live = await this.ask(observeCluster, { gateways: this.gateways });
    } catch (error) {
      const { problems } = toFailure(error);
      observed.apiProblems = [...problems, ...repairableOutages(this.spec.name, observed, problems)];
    }
    for (const node of observed.live?.nodes ?? []) await this.addNode(node);
    for (const { address, healthy } of observed.live?.etcdMembers ?? []) {
      if (address && !healthy) await this.addUnlisted({ address, master: true });
    }
  }

  async lookAt(wanted: (host: SeenHost) => boolean): Promise<void> {
    const hosts = [...this.observed.hosts.values()].filter((host) => !host.observation && wanted(host));
    const look = async (host: SeenHost): Promise<void> => {
      const logIn = (): Promise<HostObservation> => this.ask(observeHost, asHost(host));
      host.observation = await (this.context.loginGate?.(host.spec, logIn) ?? logIn());
    };
    await Promise.all(hosts.map((host) => this.login(look, host)));
  }

  async lookAtReplicas(): Promise<void> {
    const { name, registry } = this.spec;
    const look = async (host: SeenHost): Promise<void> => {
      const { owner, hasAdminConfig } = factsOf(host) ?? {};
      const mayHaveReplica = hasAdminConfig || isMaster(host.spec) || host.node?.controlPlane;
      if (owner?.cluster !== name || !registry || registry.external || !mayHaveReplica) return;
      const query = { host: asHost(host), rootfs: owner.rootfs, port: registry.port, registry };
      host.replica = await this.ask(observeReplica, query);
    };
    await Promise.all([...this.observed.hosts.values()].map(look));
  }

  private async addNode(node: Node): Promise<void> {
    const { address, record } = node;
    if (!address) return;
    const { roles = [node.controlPlane ? "master" : "node"], labels = {}, taints = [] } = record ?? {};
    const spec = { address, roles, labels, taints, env: {}, hostname: "", ssh: this.spec.ssh };
    const host = this.observed.hosts.get(address) ?? (await this.add(spec, false));
    if (!host.node?.record) host.node = node;
  }

  private async add(spec: HostSpec, known: boolean): Promise<SeenHost> {
    const { address, accessRef } = await withAccess(this.context, this.spec, spec);
    const host = { address, spec, accessRef, known, node: undefined, observation: undefined };
    this.observed.hosts.set(address, host);
    return host;
  }
}

/** Most hosts share a login, which is stored once. A spec lasts for one request, during which no sweep erases it. */
const storedFor = new WeakMap<ClusterSpec, Map<string, Promise<string>>>();

/** Builds the host as an agent needs it to log in outside any plan. */
export async function withAccess(
  { vault }: ServiceContext,
  spec: ClusterSpec,
  { address, ssh, env }: HostSpec,
): Promise<Host> {
  const [stored, key] = [storedFor.get(spec) ?? new Map<string, Promise<string>>(), digestOf([ssh, env])];
  const accessRef = stored.get(key) ?? vault.put(spec.agentPool, hostAccessCodec, { ssh, env });
  storedFor.set(spec, stored.set(key, accessRef));
  return hostCodec.create({ address, accessRef: await accessRef });
}

/** Returns the live cluster for a call that only looks at it, or throws what the hosts show of why the API is down. */
export function requireLive(cluster: string, observed: Observed): LiveCluster {
  const { live, apiProblems, hosts } = observed;
  if (live) return live;
  const unreachable = loginProblemsOf(hosts.values());
  // If an address has changed, the API's own errors would only distract from that cause.
  const moved = addressProblems(cluster, observed);
  if (moved.length > 0) throw failed(...moved, ...unreachable);
  const next = `bring a master back, or run \`slipway restore\`; ${NEW_ADDRESS_ADVICE}, which also installs a cluster that is not there`;
  const noMaster = { code: "CLUSTER_UNOBSERVABLE", message: `no working master of ${cluster} was found`, next };
  const causes = apiProblems.length > 0 ? apiProblems : [noMaster];
  throw failed(...certificateProblems(observed, 0), ...causes, ...unreachable);
}

/** Looks at the masters and the API, and throws if the API does not answer. */
export async function findLiveCluster(
  context: ServiceContext,
  spec: ClusterSpec,
): Promise<{ observer: Observer; live: LiveCluster }> {
  const observer = new Observer(context, spec);
  await observer.findCluster();
  return { observer, live: requireLive(spec.name, observer.observed) };
}
