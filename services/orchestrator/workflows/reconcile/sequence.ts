import { apiServerNames, namesMissingFrom, requestedNames } from "../../../../lib/cluster/certificates.js";
import { endpointsDigest } from "../../../../lib/cluster/endpoints.js";
import { isMaster, isSettled } from "../../../../lib/cluster/node-settings.js";
import type { Change, Host, HostFacts, Recipe, Stage, Topology } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { HOST_CHANGES, hostChangesOn } from "../../../../lib/hosts/host-changes.js";
import { policyFor } from "../../cluster/desired-cluster.js";
import {
  addressesOf,
  certificateOf,
  endpointsOf,
  factsOf,
  type Observed,
  type SeenHost,
} from "../../cluster/observed.js";
import { addHosts, renewOneByOne } from "../../planning/add-hosts.js";
import { byAddress, change, inOrder, type Membership, type Work } from "../../planning/draft.js";
import { removeSealerClusterfile, unpinMasters } from "../../planning/inherited-settings.js";
import type { KeyWork } from "../../planning/key-work.js";
import { NetworkProof, nodesTouchedBy } from "../../planning/network-proof.js";
import { repairNodes } from "../../planning/node-repairs.js";
import { revokeOidcRoles } from "../../planning/oidc.js";
import { describeDrain, removeDeadHosts, removeHosts, updateEndpoints } from "../../planning/remove-hosts.js";
import { Replicas } from "../../planning/replicas.js";
import { endpointChanges, timerChanges } from "../../planning/settings/kinds.js";
import { SettingsWork } from "../../planning/settings/settings-work.js";
import { describeTimer, maySetTimers } from "../../planning/snapshot-timers.js";
import { NO_CLUSTER, stagesFor } from "../../planning/stage.js";
import type { Rollout } from "../rollout/rollout.js";
import type { DataOnHosts } from "./data-on-hosts.js";
import { LostAndEdited } from "./lost-and-edited.js";
import type { Reconciliation } from "./reconciliation.js";
import type { Topologies } from "./topologies.js";

const kindOf = (host: Host): string => (isMaster(host) ? "master" : "worker");

/** Puts the runbooks of one plan in their order. Each part depends only on the constructor's arguments. */
export class Sequence {
  private readonly replicas: Replicas;
  private readonly proof: NetworkProof;
  /** The members once the plan has run. */
  private readonly members: Host[];
  /** The addresses of the members to which the rollout gives the new image's files. */
  private readonly staged: ReadonlySet<string>;

  constructor(
    private readonly goal: Reconciliation,
    private readonly recipe: Recipe,
    private readonly observed: Observed,
    private readonly hosts: Membership,
    private readonly topologies: Topologies,
    private readonly rollout: Rollout | undefined,
  ) {
    const mastersChange = [...hosts.joining, ...hosts.leaving, ...hosts.dead].some(isMaster);
    this.members = [...hosts.staying, ...hosts.joining];
    this.staged = new Set(addressesOf(rollout?.toStage ?? []));
    this.replicas = new Replicas(recipe, observed, goal.converges || mastersChange);
    this.proof = new NetworkProof(goal, recipe, observed, this.members, goal.owedProofs);
  }

  /**
   * Dead machines are removed before any host joins, since etcd takes no new member while one is dead. Live hosts leave
   * once they are replaced. Workers are repaired after that, so that one which stays broken holds nothing up.
   */
  plan(outdatedFiles: ReadonlySet<string>, dueApps: Change[], data: DataOnHosts, keys: KeyWork): Work {
    const { recipe, observed, hosts, members, replicas, proof } = this;
    const { staying, joining, leaving } = hosts;
    const { withoutDead, grown, final } = this.topologies;
    const repairs = this.goal.converges;
    const lost = new LostAndEdited(recipe, observed, staying, repairs, hosts.joining.length > 0);
    const present = [...staying, ...leaving];
    const stayingWorkers = staying.filter((host) => !isMaster(host));
    const newReplicas = joining.filter(({ address }) => grown.registryHosts.includes(address));
    const toUpdate = this.endpointUpdates();
    const [rollout, addition] = [this.rollOut(dueApps), this.add()];
    const settings = new SettingsWork(this.goal, recipe, observed, {
      hosts: this.followsFile ? staying : [],
      outdated: outdatedFiles,
      staged: this.staged,
      broken: stayingWorkers.filter((host) => this.brokenParts(host).length > 0),
      hasRollout: this.rollout !== undefined,
    });
    const touched = this.nodesToProve([...rollout.stages, ...addition.stages]);
    // No live host leaves before its replacement is known to work. A broken worker is checked after its repair.
    const isProvedEarly = (host: Host): boolean => leaving.length > 0 && this.brokenParts(host).length === 0;
    return inOrder(
      lost.restoreObjects(withoutDead, joining.length > 0 || this.rollout !== undefined),
      repairs ? revokeOidcRoles(recipe, observed.live, withoutDead) : inOrder(),
      keys.share(),
      settings.beforeRepairs(withoutDead),
      this.replaceBasics(),
      replicas.changeLogin(withoutDead, staying, leaving),
      replicas.reconcile(withoutDead, present),
      lost.revertKubelets(withoutDead),
      this.repair(staying.filter(isMaster), withoutDead),
      lost.restoreControlPlanes(withoutDead),
      unpinMasters(recipe, observed, { hosts, topology: withoutDead, masters: grown.masters, repairs }),
      data.before("dead", recipe, withoutDead),
      this.removeDead(toUpdate.beforeDeadLeave),
      keys.load(),
      this.addNames(),
      settings.beforeRollout(withoutDead),
      rollout,
      settings.afterRollout(withoutDead),
      addition,
      replicas.reconcile(final, members, [...replicas.inNeed(withoutDead, present), ...newReplicas]),
      proof.prove(grown, touched, isProvedEarly),
      data.before("live", recipe, grown),
      this.removeLive(toUpdate.beforeLiveLeave),
      replicas.retire(final, members),
      this.repair(stayingWorkers, final),
      settings.afterRepairs(final),
      lost.awaitAddons(final),
      this.relabel(),
      this.relaunch(dueApps),
      this.saveState(),
      this.setTimers(),
      repairs ? removeSealerClusterfile(recipe, observed.live, final) : inOrder(),
      proof.prove(final, touched, (host) => !isProvedEarly(host)),
      keys.finish(),
      { stages: [], changes: toUpdate.staying.map((host) => change("update-endpoints", host)) },
    );
  }

  /**
   * The reachable hosts that must be given the list of masters and replicas before each kind of removal.
   * A repair, a rollout and a join each give their hosts the list as it is at that point of the plan.
   */
  private endpointUpdates(): Record<"beforeDeadLeave" | "beforeLiveLeave" | "staying", Host[]> {
    const { staying, joining, dead } = this.hosts;
    const digestOf = ({ masters, registryHosts }: Topology): string =>
      endpointsDigest(masters, registryHosts, this.recipe.hostAliases);
    const [withoutDead, grown] = [this.topologies.withoutDead, this.topologies.grown].map(digestOf);
    const final = digestOf(this.topologies.final);
    const reachable = staying.filter((host) => this.factsOf(host));

    const knownAtFirst = (host: Host): string | undefined =>
      isMaster(host) && this.brokenParts(host).length > 0 ? withoutDead : endpointsOf(this.seen(host));
    const first = new Set(dead.some(isMaster) ? reachable.filter((host) => knownAtFirst(host) !== withoutDead) : []);
    const knownLater = (host: Host): string | undefined =>
      first.has(host) || this.staged.has(host.address) ? withoutDead : knownAtFirst(host);
    const later = new Set(
      reachable.filter((host) => endpointChanges(final, knownLater(host), this.factsOf(host)).length > 0),
    );
    const joined = grown === final ? [] : joining.filter((host) => this.factsOf(host));
    return {
      beforeDeadLeave: [...first],
      beforeLiveLeave: [...later, ...joined],
      staying: reachable.filter((host) => first.has(host) || later.has(host)),
    };
  }

  private nodesToProve(stages: Stage[]): string[] {
    // New settings for kube-proxy give no node a turn, so a rollout always checks the network on one master.
    const master = this.rollout ? this.hosts.staying.filter(isMaster).slice(0, 1) : [];
    return [...nodesTouchedBy(stages), ...addressesOf([...master, ...(this.installing ?? [])])];
  }

  /** Every host of a cluster whose install has not finished. Undefined once it has. */
  private get installing(): Host[] | undefined {
    const { staying, joining } = this.hosts;
    return this.observed.live?.state ? undefined : [...staying.filter((host) => this.factsOf(host)), ...joining];
  }

  /** Replicas need these parts first, since an image may run its registry as a container. */
  private replaceBasics(): Work {
    const { each } = stagesFor(this.recipe, NO_CLUSTER);
    const lacking = (part: string): Host[] =>
      this.hosts.staying.filter((host) => this.brokenParts(host).includes(part));
    const stages = [
      ...each("rootfs", lacking("rootfs")),
      ...each("container-runtime", lacking("container-runtime").filter(isMaster)),
    ];
    return { stages, changes: [] };
  }

  private repair(candidates: Host[], topology: Topology): Work {
    const hosts = candidates.filter((host) => this.brokenParts(host).length > 0);
    const changes = hosts.map((host) => change("repair", host, this.brokenParts(host).join(", ")));
    return { stages: repairNodes(this.recipe, topology, hosts), changes };
  }

  private removeDead(toUpdate: Host[]): Work {
    const { dead } = this.hosts;
    const mayReturn = dead.filter((host) => !this.factsOf(host));
    const changes = dead.map((host) => change(`remove-${kindOf(host)}`, host, "from the cluster only"));
    return {
      stages: removeDeadHosts(this.recipe, this.topologies.withoutDead, { hosts: dead, toUpdate, mayReturn }),
      changes,
    };
  }

  /** Adds names to the API servers' certificates before any master joins, so that a new one gets them too. */
  private addNames(): Work {
    const { recipe } = this;
    const { withoutDead } = this.topologies;
    // An adopted cluster keeps its own endpoint, and so needs no name for the proxy.
    const own = this.observed.live?.state?.adopted ? requestedNames(recipe) : apiServerNames(recipe);
    const wanted = [...own, ...(this.observed.live?.apiServerNames ?? [])];
    const lacking = (host: Host): string[] => {
      const certificate = certificateOf(this.seen(host), "apiserver");
      return certificate && this.goal.converges ? namesMissingFrom(certificate.names, wanted) : [];
    };
    const { staying, leaving } = this.hosts;
    const isOutdated = [...staying, ...leaving].some((host) => lacking(host).length > 0);
    const masters = staying.filter((host) => lacking(host).length > 0);
    const saving = isOutdated
      ? stagesFor(recipe, withoutDead).once("save-certificate-settings", { barrier: true })
      : [];
    const changes = masters.map((host) => change("renew-certificates", host, `to add ${lacking(host).join(", ")}`));
    return { stages: [...saving, ...renewOneByOne(recipe, withoutDead, masters)], changes };
  }

  /** Comes before any host joins, so that a new host starts with the new version. */
  private rollOut(dueApps: Change[]): Work {
    const { rollout, hosts, topologies } = this;
    if (!rollout) return inOrder();
    const present = byAddress([...hosts.staying, ...hosts.leaving]);
    const planned = ({ address }: SeenHost): Host => required(present[address], address);
    const { stages, changes } = rollout.plan(topologies.withoutDead, planned, dueApps);
    return { stages: this.proof.marking(stages), changes };
  }

  private add(): Work {
    const { recipe, installing } = this;
    const { joining, leaving } = this.hosts;
    const { grown } = this.topologies;
    if (joining.length === 0 && !installing) return inOrder();
    const candidates = [...this.members, ...leaving];
    const masters = grown.gateways.flatMap((gateway) => candidates.filter(({ address }) => address === gateway));
    const stages = addHosts(recipe, grown, {
      hosts: joining,
      lead: required(masters[0], "a master to lead"),
      startsCluster: !this.observed.live,
      installing,
      toSeed: this.replicas.toSeedAmong(grown, joining),
    });
    const install = installing ? [change("install", undefined, recipe.image)] : [];
    const additions = joining.map((host) => change(`add-${kindOf(host)}`, host));
    const preparations = joining.flatMap((host) =>
      hostChangesOn(this.factsOf(host), recipe).map((name) =>
        change("prepare-host", host, `${HOST_CHANGES[name]}, until the host leaves`),
      ),
    );
    return { stages: this.proof.marking(stages), changes: [...install, ...additions, ...preparations] };
  }

  /** An install and a rollout launch their apps by themselves. */
  private relaunch(changes: Change[]): Work {
    if (!this.goal.converges || this.rollout || !this.observed.live?.state || changes.length === 0) return inOrder();
    const { final } = this.topologies;
    const lead = this.members.filter(({ address }) => address === final.gateways[0]);
    return { stages: stagesFor(this.recipe, final).each("apps", lead, { barrier: true }), changes };
  }

  private removeLive(toUpdate: Host[]): Work {
    const { leaving } = this.hosts;
    const { final } = this.topologies;
    if (leaving.length === 0) return { stages: updateEndpoints(this.recipe, final, toUpdate), changes: [] };
    const takeoverReplicas = this.replicas.takeoverReplicas(leaving, final, this.members);
    const { drain } = policyFor(this.goal);
    const uncleanable = leaving.filter((host) => this.seen(host).aliveWithoutSsh);
    const returning = leaving.filter(({ address }) => this.goal.returning.includes(address));
    const detailOf = (host: Host): string =>
      `${describeDrain(drain)}${uncleanable.includes(host) ? " through the API; it cannot be cleaned" : " and clean"}`;
    const changes = leaving.map((host) => change(`remove-${kindOf(host)}`, host, detailOf(host)));
    return {
      stages: removeHosts(this.recipe, final, {
        hosts: leaving,
        toUpdate,
        takeoverReplicas,
        drain,
        uncleanable,
        returning,
      }),
      changes,
    };
  }

  private relabel(): Work {
    const isUnsettled = (host: Host): boolean => {
      const { node } = this.seen(host);
      return node !== undefined && !isSettled(node, host);
    };
    const hosts = this.goal.exact ? this.hosts.staying.filter(isUnsettled) : [];
    const stages = stagesFor(this.recipe, this.topologies.final).each("node-settings", hosts);
    return { stages, changes: hosts.map((host) => change("relabel", host)) };
  }

  private saveState(): Work {
    const { final } = this.topologies;
    const saved = this.observed.live?.state?.registryHosts;
    if (saved?.toSorted().join() === final.registryHosts.toSorted().join()) return inOrder();
    const stages = stagesFor(this.recipe, final).once("save-state", { barrier: true });
    return { stages, changes: saved ? [change("save-state", undefined, "the registry's hosts")] : [] };
  }

  /** Comes after `saveState`, since a snapshot includes the cluster's state. */
  private setTimers(): Work {
    const { recipe, hosts } = this;
    if (!maySetTimers(recipe, this.observed)) return inOrder();
    const masters = [...(this.followsFile ? hosts.staying : []), ...hosts.joining].filter(
      (host) => timerChanges(recipe, host, this.factsOf(host)).length > 0,
    );
    const detail = describeTimer(recipe.snapshots);
    const stages = stagesFor(recipe, NO_CLUSTER).each("snapshot-timer", masters, { waitFor: ["save-state"] });
    return { stages, changes: masters.map((host) => change("snapshot-timer", host, detail)) };
  }

  /** The plan brings the settings of the hosts that stay up to date, and not only those of the hosts that join. */
  private get followsFile(): boolean {
    return this.goal.converges || this.rollout !== undefined;
  }

  private brokenParts(host: Host): string[] {
    return (this.goal.converges && !this.rollout && this.factsOf(host)?.brokenParts) || [];
  }

  private factsOf(host: Host): HostFacts | undefined {
    return factsOf(this.seen(host));
  }

  private seen({ address }: Host): SeenHost {
    return required(this.observed.hosts.get(address), address);
  }
}
