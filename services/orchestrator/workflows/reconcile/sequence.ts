import { snapshotTimerDigest } from "../../../../lib/backup/master-files.js";
import { apiServerNames, namesMissingFrom, requestedNames } from "../../../../lib/cluster/certificates.js";
import { endpointsDigest } from "../../../../lib/cluster/endpoints.js";
import { isMaster, isSettled } from "../../../../lib/cluster/node-settings.js";
import type { Change, Host, HostFacts, Recipe, Topology } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/format-version.js";
import { HOST_CHANGES, hostChangesOn } from "../../../../lib/hosts/host-changes.js";
import { type Intent, policyFor } from "../../cluster/desired-cluster.js";
import { certificateOf, endpointsOf, factsOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { addHosts } from "../../planning/add-hosts.js";
import { addressesOf, change, inTurn, type Work } from "../../planning/draft.js";
import { removeSealerClusterfile, unpinMasters } from "../../planning/inherited-settings.js";
import { NetworkProof } from "../../planning/network-proof.js";
import { removeDeadHosts, removeHosts, updateEndpoints } from "../../planning/remove-hosts.js";
import { Replicas, repairNodes } from "../../planning/replicas.js";
import { describeTimer, maySetTimers } from "../../planning/snapshot-timers.js";
import { NO_CLUSTER, stagesFor } from "../../planning/stage.js";
import { renewOneByOne } from "../cert-renew.js";
import { describeDrain } from "../rollout/differences.js";
import type { Rollout } from "../rollout/rollout.js";
import type { DataOnHosts } from "./data-on-hosts.js";
import type { Membership, Shapes } from "./topologies.js";

const kindOf = (host: Host): string => (isMaster(host) ? "master" : "worker");

/** Puts the runbooks of one plan in their order. */
export class Sequence {
  private readonly replicas: Replicas;
  private readonly proof: NetworkProof;
  /** The endpoints that each member knows, as of the part of the plan made so far. */
  private readonly told: Map<Host, string | undefined>;
  private readonly updated = new Set<Host>();
  /** Only `apply` mends what it was not asked about. */
  private readonly mends: boolean;

  constructor(
    private readonly intent: Intent,
    private readonly recipe: Recipe,
    private readonly observed: Observed,
    private readonly hosts: Membership,
    private readonly shapes: Shapes,
    private readonly rollout: Rollout | undefined,
  ) {
    this.mends = intent.workflow === "apply";
    const mastersChange = [...hosts.joining, ...hosts.leaving, ...hosts.dead].some(isMaster);
    this.replicas = new Replicas(recipe, observed, this.mends || mastersChange);
    this.proof = new NetworkProof(intent, recipe, observed, [...hosts.staying, ...hosts.joining]);
    this.told = new Map(hosts.staying.map((host) => [host, endpointsOf(this.seen(host))]));
  }

  /**
   * Dead machines go before any joins, since etcd takes no member while one is dead. Live ones go last, once replaced.
   * Workers are repaired after that, so that one which stays broken holds nothing up.
   */
  plan(outdatedFiles: ReadonlySet<string>, dueApps: Change[], data: DataOnHosts): Work {
    const { staying, joining, leaving } = this.hosts;
    const { withoutDead, grown, final } = this.shapes;
    const staged = new Set(this.rollout?.toStage);
    const work = inTurn(
      this.replaceBasics(),
      this.replicas.changeLogin(withoutDead, staying, leaving),
      this.replicas.reconcile(withoutDead, [...staying, ...leaving]),
      this.repair(staying.filter(isMaster), withoutDead),
      unpinMasters(this.recipe, this.observed, { hosts: this.hosts, shapes: this.shapes, repairs: this.mends }),
      data.before("dead", this.recipe, withoutDead),
      this.removeDead(),
      this.addNames(),
      this.rollOut(dueApps),
      this.updateFiles(staying.filter((host) => outdatedFiles.has(host.address) && !staged.has(this.seen(host)))),
      this.add(),
      this.replicas.reconcile(final, [...staying, ...joining]),
      // No live host leaves before its replacement is known to work. A broken worker is proved after its repair.
      leaving.length > 0 ? this.proof.prove(grown, (host) => this.brokenParts(host).length > 0) : inTurn(),
      data.before("live", this.recipe, grown),
      this.removeLive(),
      this.replicas.retire(final, [...staying, ...joining]),
      this.repair(
        staying.filter((host) => !isMaster(host)),
        final,
      ),
      this.relabel(),
      this.relaunch(dueApps),
      this.saveState(),
      this.setTimers(),
      this.mends ? removeSealerClusterfile(this.recipe, this.observed.live, final) : inTurn(),
      this.proof.prove(final),
    );
    const updates = staying.filter((host) => this.updated.has(host)).map((host) => change("update-endpoints", host));
    return { stages: work.stages, changes: [...work.changes, ...updates] };
  }

  /** What a replica stands on: an image may run its registry as a container. */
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
    for (const host of hosts) this.told.set(host, this.digestOf(topology));
    const changes = hosts.map((host) => change("repair", host, this.brokenParts(host).join(", ")));
    return { stages: repairNodes(this.recipe, topology, hosts), changes };
  }

  private removeDead(): Work {
    const { dead } = this.hosts;
    const { withoutDead } = this.shapes;
    const toUpdate = dead.some(isMaster) ? this.tell(withoutDead) : [];
    const mayReturn = dead.filter((host) => !this.factsOf(host));
    const changes = dead.map((host) => change(`remove-${kindOf(host)}`, host, "from the cluster only"));
    return { stages: removeDeadHosts(this.recipe, withoutDead, { hosts: dead, toUpdate, mayReturn }), changes };
  }

  /** Before any master joins, so that it gets them from the cluster. */
  private addNames(): Work {
    const { recipe } = this;
    const { withoutDead } = this.shapes;
    // An adopted cluster keeps its own endpoint, and so needs no name for the proxy.
    const own = this.observed.live?.state?.adopted ? requestedNames(recipe) : apiServerNames(recipe);
    const wanted = [...own, ...(this.observed.live?.apiServerNames ?? [])];
    const lacking = (host: Host): string[] => {
      const certificate = certificateOf(this.seen(host), "apiserver");
      return certificate && this.mends ? namesMissingFrom(certificate.names, wanted) : [];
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

  /** Before any host joins, so that it joins with the new version. */
  private rollOut(dueApps: Change[]): Work {
    const { rollout, hosts, shapes } = this;
    if (!rollout) return inTurn();
    const byAddress = new Map([...hosts.staying, ...hosts.leaving].map((host) => [host.address, host]));
    const planned = ({ address }: SeenHost): Host => required(byAddress.get(address), address);
    for (const host of rollout.toStage.map(planned))
      if (this.told.has(host)) this.told.set(host, this.digestOf(shapes.withoutDead));
    // New settings for kube-proxy give no node a turn, so one master is always proved.
    const master = addressesOf(hosts.staying.filter(isMaster)).slice(0, 1);
    return this.proof.after(rollout.plan(shapes.withoutDead, planned, dueApps), master);
  }

  /** Before any host joins, so that cluster hooks read the new files. */
  private updateFiles(outdated: Host[]): Work {
    const { each } = stagesFor(this.recipe, this.shapes.withoutDead);
    const hosts = outdated.filter((host) => this.factsOf(host));
    const detail = "Configs and templates; no script or hook runs again";
    const stages = [...each("rootfs-files", hosts), ...each("node-settings", hosts)];
    return { stages, changes: hosts.map((host) => change("update-files", host, detail)) };
  }

  private add(): Work {
    const { staying, joining, leaving } = this.hosts;
    const { grown } = this.shapes;
    const { live } = this.observed;
    if (joining.length === 0 && live?.state) return inTurn();
    const candidates = [...staying, ...joining, ...leaving];
    const masters = grown.gateways.flatMap((gateway) => candidates.filter(({ address }) => address === gateway));
    const installing = live?.state ? undefined : [...staying.filter((host) => this.factsOf(host)), ...joining];
    const stages = addHosts(this.recipe, grown, {
      hosts: joining,
      lead: required(masters[0], "a master to lead"),
      startsCluster: !live,
      installing,
      toSeed: this.replicas.joining(grown, joining),
    });
    for (const host of joining) this.told.set(host, this.digestOf(grown));
    const install = live?.state ? [] : [change("install", undefined, this.recipe.image)];
    const additions = joining.map((host) => change(`add-${kindOf(host)}`, host));
    const preparations = joining.flatMap((host) =>
      hostChangesOn(this.factsOf(host), this.recipe).map((name) =>
        change("prepare-host", host, `${HOST_CHANGES[name]}, until the host leaves`),
      ),
    );
    return this.proof.after(
      { stages, changes: [...install, ...additions, ...preparations] },
      addressesOf(installing ?? []),
    );
  }

  /** An install and a rollout launch their apps by themselves. */
  private relaunch(changes: Change[]): Work {
    if (!this.mends || this.rollout || !this.observed.live?.state || changes.length === 0) return inTurn();
    const { final } = this.shapes;
    const lead = [...this.hosts.staying, ...this.hosts.joining].filter(({ address }) => address === final.gateways[0]);
    return { stages: stagesFor(this.recipe, final).each("apps", lead, { barrier: true }), changes };
  }

  private removeLive(): Work {
    const { staying, joining, leaving } = this.hosts;
    const { final } = this.shapes;
    const toUpdate = this.tell(final);
    if (leaving.length === 0) return { stages: updateEndpoints(this.recipe, final, toUpdate), changes: [] };
    const heirs = this.replicas.heirsOf(leaving, final, [...staying, ...joining]);
    const { drain } = policyFor(this.intent);
    const uncleanable = leaving.filter((host) => this.seen(host).aliveWithoutSsh);
    const detailOf = (host: Host): string =>
      `${describeDrain(drain)}${uncleanable.includes(host) ? " through the API; it cannot be cleaned" : " and clean"}`;
    const changes = leaving.map((host) => change(`remove-${kindOf(host)}`, host, detailOf(host)));
    return {
      stages: removeHosts(this.recipe, final, { hosts: leaving, toUpdate, heirs, drain, uncleanable }),
      changes,
    };
  }

  private relabel(): Work {
    const isUnsettled = (host: Host): boolean => {
      const { node } = this.seen(host);
      return node !== undefined && !isSettled(node, host);
    };
    const hosts = this.intent.exact ? this.hosts.staying.filter(isUnsettled) : [];
    const stages = stagesFor(this.recipe, this.shapes.final).each("node-settings", hosts);
    return { stages, changes: hosts.map((host) => change("relabel", host)) };
  }

  private saveState(): Work {
    const { final } = this.shapes;
    const saved = this.observed.live?.state?.registryHosts;
    if (saved?.toSorted().join() === final.registryHosts.toSorted().join()) return inTurn();
    const stages = stagesFor(this.recipe, final).once("save-state", { barrier: true });
    return { stages, changes: saved ? [change("save-state", undefined, "the registry's hosts")] : [] };
  }

  /** After the state is saved, which a snapshot needs. */
  private setTimers(): Work {
    const { recipe, hosts } = this;
    if (!maySetTimers(recipe, this.observed)) return inTurn();
    const wanted = snapshotTimerDigest(recipe);
    const follows = this.mends || this.rollout !== undefined;
    const masters = [...(follows ? hosts.staying : []), ...hosts.joining].filter(
      (host) => isMaster(host) && (this.factsOf(host)?.snapshotTimer ?? wanted) !== wanted,
    );
    const detail = describeTimer(recipe.snapshots);
    const stages = stagesFor(recipe, NO_CLUSTER).each("snapshot-timer", masters, { waitFor: ["save-state"] });
    return { stages, changes: masters.map((host) => change("snapshot-timer", host, detail)) };
  }

  /** The reachable members that do not know this shape yet. */
  private tell(topology: Topology): Host[] {
    const digest = this.digestOf(topology);
    const stale = [...this.told].filter(([host, last]) => last !== digest && this.factsOf(host)).map(([host]) => host);
    for (const host of stale) this.told.set(host, digest);
    for (const host of stale) this.updated.add(host);
    return stale;
  }

  private digestOf({ masters, registryHosts }: Topology): string {
    return endpointsDigest(masters, registryHosts, this.recipe.hostAliases);
  }

  private brokenParts(host: Host): string[] {
    return (this.mends && !this.rollout && this.factsOf(host)?.brokenParts) || [];
  }

  private factsOf(host: Host): HostFacts | undefined {
    return factsOf(this.seen(host));
  }

  private seen({ address }: Host): SeenHost {
    return required(this.observed.hosts.get(address), address);
  }
}
