import { hasOwnAuthority, namesMissingFrom, replicaNames } from "../../../lib/cluster/certificates.js";
import { changesRegistryLogin, withRegistryLogin } from "../../../lib/cluster/digests.js";
import { endpointsDigest } from "../../../lib/cluster/endpoints.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { ClusterState, Host, HostFacts, Recipe, Replica, Topology } from "../../../lib/contracts/types.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Findings } from "../cluster/findings.js";
import { certificateOf, factsAt, factsOf, type Observed, replicaHolders, type SeenHost } from "../cluster/observed.js";
import { change, inOrder, type Work } from "./draft.js";
import { handOverImages } from "./remove-hosts.js";
import { ALONE, stagesFor } from "./stage.js";

interface Need {
  reason: string;
  copies: boolean;
  starts: boolean;
}

const OPEN =
  "it accepts uploads, and is closed by a restart as read-only; push with `slipway registry push` from then on";

/**
 * Returns the state to check an `apply` against, which has the file's registry login since `apply` can change that. A
 * host that missed the change would keep the old login, so every member must answer.
 */
export function checkLoginChange(
  recipe: Recipe,
  state: ClusterState,
  staying: SeenHost[],
  findings: Findings,
): ClusterState {
  if (!changesRegistryLogin(recipe, state)) return state;
  for (const { address: host } of staying.filter(({ observation }) => observation && !observation.facts)) {
    const message = "the registry's login cannot change while this host does not answer";
    findings.refuse({ code: "MEMBER_UNREACHABLE", host, message, next: "bring the host back, or remove it" });
  }
  return withRegistryLogin(recipe, state);
}

/** Plans what the registry's replicas need in each of a plan's topologies. */
export class Replicas {
  private readonly holders: SeenHost[];

  constructor(
    private readonly recipe: Recipe,
    private readonly observed: Observed,
    /** Without this, missing replicas are added, but no existing one is repaired. */
    private readonly repairs: boolean,
  ) {
    this.holders = replicaHolders(observed);
  }

  /** The members whose replica is missing or needs repair. */
  inNeed(topology: Topology, members: Host[]): Host[] {
    return members.filter(
      (host) => topology.registryHosts.includes(host.address) && this.needsOf(host, topology).length > 0,
    );
  }

  /** Adds and repairs replicas, but for those in `handled`, which an earlier part of the plan has put in order. */
  reconcile(topology: Topology, members: Host[], handled: Host[] = []): Work {
    const needs = this.inNeed(topology, members)
      .filter((host) => !handled.includes(host))
      .map((host) => ({ host, found: this.needsOf(host, topology) }));
    const having = (need: "copies" | "starts"): Host[] =>
      needs.filter(({ found }) => found.some((each) => each[need])).map(({ host }) => host);
    const toSync = having("copies");
    const toRestart = having("starts").filter((host) => this.replicaOf(host)?.serving);
    const toStart = having("starts").filter((host) => !toRestart.includes(host));
    const { each, once } = stagesFor(this.recipe, topology);
    const stages = [
      toStart.length + toRestart.length > 0 ? once("registry-authority") : [],
      // If no replica has all of the cluster image's own container images, they come from the image again.
      each("registry-files", this.lacksSource ? toSync : []),
      each("registry-sync", toSync),
      each("registry", toStart, { waitFor: ["registry-authority"] }),
      each("api-proxy", toRestart.length > 0 ? this.proxiesOfSoleReplica(topology, members) : []),
      // These replicas are serving pulls, so they restart one at a time.
      each("registry", toRestart, { ...ALONE, atOnce: 1 }),
    ].flat();
    const changes = needs.map(({ host, found }) => {
      const action = this.replicaOf(host)?.installed ? "repair-replica" : "add-replica";
      return change(action, host, found.map(({ reason }) => reason).join(", "));
    });
    return { stages, changes };
  }

  /** Sets, changes or removes the login that pulls need. */
  changeLogin(topology: Topology, staying: Host[], leaving: Host[]): Work {
    const { recipe } = this;
    const members = [...staying, ...leaving.filter((host) => this.factsOf(host))];
    const state = this.observed.live?.state;
    if (!state || !changesRegistryLogin(recipe, state)) return inOrder();
    // A replica that is missing is made later, with the new login, and must not serve before it has been filled.
    const masters = members.filter(
      (host) =>
        isMaster(host) &&
        !recipe.registry?.external &&
        (this.replicaOf(host)?.installed || !topology.registryHosts.includes(host.address)),
    );
    const detail = recipe.registry?.username
      ? `pulls need the file's login for ${recipe.registry.username}; any earlier one ends`
      : "pulls need no login";
    const replicas = masters.filter(({ address }) => topology.registryHosts.includes(address));
    const meanwhile = { ...ALONE, inputs: INPUT.changesLogin.write(true) };
    const { each, once } = stagesFor(recipe, topology);
    // Replicas accept the new login before any node uses it, and the old one until no node does.
    const stages = [
      once("registry-authority", ALONE),
      once("begin-login-change", ALONE),
      each("api-proxy", this.proxiesOfSoleReplica(topology, members)),
      each("registry", replicas, { ...meanwhile, atOnce: 1 }),
      each("registry-client", members, meanwhile),
      each("await-pulls", recipe.registry?.username ? replicas : [], ALONE),
      each("registry", masters, { ...ALONE, atOnce: 1 }),
      once("end-login-change", ALONE),
    ].flat();
    return { stages, changes: [change("registry-login", undefined, detail)] };
  }

  /** Joining hosts get their replicas with their rootfs. Returns the hosts whose old replica must be filled again. */
  toSeedAmong(topology: Topology, hosts: Host[]): Host[] {
    const replicas = hosts.filter(({ address }) => topology.registryHosts.includes(address));
    return replicas.filter((host) => this.replicaOf(host)?.lostFiles && this.lacksSource);
  }

  /** The replicas that take over the images of those among `going`. */
  takeoverReplicas(going: Host[], topology: Topology, members: Host[]): Host[] {
    if (!going.some((host) => this.replicaOf(host)?.installed)) return [];
    return members.filter((host) => topology.registryHosts.includes(host.address) && this.factsOf(host));
  }

  /** Stops the replicas of masters that stay, once the registry is no longer on all of them. */
  retire(topology: Topology, members: Host[]): Work {
    const spare = members.filter(
      (host) => this.replicaOf(host)?.installed && !topology.registryHosts.includes(host.address),
    );
    const stages = [
      ...handOverImages(this.recipe, topology, this.takeoverReplicas(spare, topology, members)),
      ...stagesFor(this.recipe, topology).each("remove-registry", spare, { barrier: true, needsCleanRun: true }),
    ];
    return { stages, changes: spare.map((host) => change("remove-replica", host)) };
  }

  private needsOf(host: Host, { registryHosts }: Topology): Need[] {
    const seen = this.observed.hosts.get(host.address);
    if (!seen || !factsOf(seen)) return [];
    const { replica } = seen;
    if (!replica?.installed) return [{ reason: "", copies: true, starts: true }];
    if (!this.repairs) return [];
    const peers = this.holders.filter(({ address }) => registryHosts.includes(address));
    const differs = peers.some((peer) => peer.replica?.contents !== replica.contents);
    const { registry } = this.recipe;
    const wanted = registry && hasOwnAuthority(registry) ? replicaNames(registry, host.address) : [];
    const missing = namesMissingFrom(certificateOf(seen, "registry")?.names ?? [], wanted);
    const contents = replica.lostFiles ? "it has lost files" : differs && "the replicas hold different images";
    return [
      { reason: replica.serving ? "" : "it is stopped", copies: false, starts: true },
      { reason: replica.acceptsUploads ? OPEN : "", copies: false, starts: true },
      { reason: contents || "", copies: true, starts: false },
      { reason: missing.length > 0 ? `its certificate lacks ${missing.join(", ")}` : "", copies: false, starts: true },
    ].filter(({ reason }) => reason);
  }

  /**
   * The hosts whose proxies can be reloaded without changing their backends. They are reloaded before the only replica
   * restarts, since a proxy from an earlier release would fail pulls meanwhile.
   */
  private proxiesOfSoleReplica({ masters, registryHosts }: Topology, members: Host[]): Host[] {
    if (registryHosts.length !== 1 || !this.recipe.hasOptionalScripts) return [];
    const endpoints = endpointsDigest(masters, registryHosts, this.recipe.hostAliases);
    return members.filter((host) => {
      const facts = this.factsOf(host);
      return facts?.endpoints === endpoints && facts.brokenParts.length === 0;
    });
  }

  private get lacksSource(): boolean {
    return this.holders.every(({ replica }) => replica?.lostFiles);
  }

  private factsOf({ address }: Host): HostFacts | undefined {
    return factsAt(this.observed, address);
  }

  private replicaOf({ address }: Host): Replica | undefined {
    return this.observed.hosts.get(address)?.replica;
  }
}
