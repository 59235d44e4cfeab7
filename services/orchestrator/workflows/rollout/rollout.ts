import { distributionOf } from "../../../../lib/cluster/distribution.js";
import { runsEtcd } from "../../../../lib/cluster/external-etcd.js";
import { compareVersions, readsV1beta4 } from "../../../../lib/cluster/kubernetes-version.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import { batchSize } from "../../../../lib/cluster/rollout-policy.js";
import { besideRootfs } from "../../../../lib/cluster/rootfs.js";
import type { Change, ClusterState, Host, LiveCluster, Recipe, Topology } from "../../../../lib/contracts/types.js";
import { digestOf } from "../../../../lib/digest.js";
import { required } from "../../../../lib/errors.js";
import { INPUT } from "../../../../lib/steps/inputs.js";
import { type DesiredCluster, policyFor } from "../../cluster/desired-cluster.js";
import type { Findings } from "../../cluster/findings.js";
import {
  addressesOf,
  certificatesOf,
  controlPlaneVersionOf,
  factsOf,
  liveSettingsOf,
  type Observed,
  type SeenHost,
} from "../../cluster/observed.js";
import { batchesOfNodes, change, type Membership, type Work } from "../../planning/draft.js";
import { describeDrain } from "../../planning/remove-hosts.js";
import { Surge } from "../surge/extra-capacity.js";
import { checkHealth, checkRollout, isRepairedByStaging } from "./check-rollout.js";
import { describeSettings, isUpgradable, needsControlPlaneTurn, needsKubeletTurn } from "./differences.js";
import { type Upgrade, upgradeCluster } from "./runbook.js";

// The lifetime that kubeadm gives certificates when it renews them during an upgrade.
const RENEWED_DAYS = 365;

/** Brings the members to the recipe's image and settings. Each member gets only the turns that it needs. */
export class Rollout {
  readonly capacity: Surge;
  private readonly members: SeenHost[];
  private readonly live: LiveCluster;
  private readonly state: ClusterState;
  private readonly byHook: boolean;
  private readonly isRollback: boolean;
  private readonly controlPlanes: SeenHost[];
  private readonly nodes: SeenHost[];
  private readonly leaving: SeenHost[];

  constructor(
    private readonly desired: DesiredCluster,
    private readonly recipe: Recipe,
    private readonly observed: Observed,
    { sorted, clusterId, isRollback }: { sorted: Membership<SeenHost>; clusterId: string; isRollback: boolean },
    findings: Findings,
  ) {
    this.live = required(observed.live, "the cluster");
    this.state = required(this.live.state, "the cluster's state");
    // A leaving master is removed last, and is upgraded too, since no kubelet may be newer than it until then.
    const members = [...sorted.staying, ...sorted.leaving.filter(({ node }) => node?.controlPlane)];
    this.members = members
      .filter(({ node }) => isUpgradable(node))
      .sort((a, b) => Number(b.node?.inTurn) - Number(a.node?.inTurn));
    this.leaving = sorted.leaving;
    this.isRollback = isRollback;
    this.byHook = recipe.upgradesItself && this.state.imageDigest !== recipe.imageDigest;
    const isBehind = (host: SeenHost): boolean =>
      isMaster(host.spec) && compareVersions(controlPlaneVersionOf(host), recipe.kubernetesVersion) !== 0;
    const isDue = (host: SeenHost): boolean =>
      host.node !== undefined && (isBehind(host) || needsControlPlaneTurn(recipe, host.node));
    this.controlPlanes = distributionOf(recipe).hasStaticPodControlPlane ? this.members.filter(isDue) : [];
    this.nodes = this.members.filter(({ node }) => node && needsKubeletTurn(recipe, node));
    checkRollout(isRollback, recipe, this.live, this.members, findings);
    // An image's own hooks record no turns, so any node may be one that they have left half upgraded.
    checkHealth(this.live, this.members, this.byHook && this.state.upgrade !== undefined, findings);
    const rejoining = sorted.joining.filter((host) => host.node?.controlPlane && !sorted.dead.includes(host));
    for (const { address: host } of rejoining) {
      const next = "run `slipway apply` with the image and settings that the cluster has, or remove the host";
      findings.refuse({
        code: "CLUSTER_UNHEALTHY",
        host,
        message: "no rollout starts while this master has to join again",
        next,
      });
    }
    const reserves = this.nodes.length > 0 && !this.byHook;
    this.capacity = new Surge(desired, observed, { clusterId, reserves, checksRoom: true }, findings);
  }

  /** The members that need the image's files. Only a Node's record shows that its registry and proxy have them. */
  get toStage(): SeenHost[] {
    const { imageDigest } = this.recipe;
    return this.members.filter((host) => {
      const facts = factsOf(host);
      const hasImage = facts?.imageDigest === imageDigest && host.node?.record?.image === imageDigest;
      return !hasImage || facts.brokenParts.some(isRepairedByStaging);
    });
  }

  inputs(topology: Topology): Record<string, string> {
    const { recipe, state, members } = this;
    const addresses = new Set(addressesOf(members));
    const target = recipe.kubernetesVersion;
    const masters = members.filter(({ spec }) => isMaster(spec));
    const hasLed = masters.some(({ node }) => node && !needsControlPlaneTurn(recipe, node));
    const isBehind = members.some(({ node }) => compareVersions(node?.kubeletVersion ?? "", target) !== 0);
    const needsLead = liveSettingsOf(this.live).kubernetesVersion !== target || (isBehind && !hasLed);
    const expiresSoon = masters
      .flatMap(certificatesOf)
      .some(({ name, daysLeft }) => name === "apiserver" && daysLeft < RENEWED_DAYS);
    const [oldest = ""] = masters.map(controlPlaneVersionOf).sort(compareVersions);
    const name = `${oldest}-${state.imageDigest.slice(-8)}${state.upgrade ? "-later" : ""}`;
    const file = besideRootfs(recipe, `backups/${name}.tar.gz`);
    const backup = this.backsUp ? `${this.leadIn(topology).address}:${file}` : (state.upgrade?.backup ?? "");
    const identity = digestOf([state.imageDigest, recipe.imageDigest, recipe.kubeadmDocuments]);
    return {
      ...INPUT.upgradeLead.write((needsLead && this.controlPlanes[0]?.address) || ""),
      ...INPUT.upgradeBackup.write(backup),
      ...INPUT.reservation.write(`upgrade ${identity.slice(0, 8)}`),
      ...INPUT.bystanders.write(addressesOf(this.live.nodes).filter((address) => !addresses.has(address))),
      ...INPUT.movesTags.write(true),
      ...INPUT.renewsCertificates.write(expiresSoon),
    };
  }

  plan(topology: Topology, planned: (host: SeenHost) => Host, dueApps: Change[]): Work {
    const { desired, recipe, state, byHook, toStage } = this;
    const policy = policyFor(desired);
    const { early, late, release } = this.capacity.plan(recipe, topology);
    const controlPlanes = this.controlPlanes.map(planned);
    const size = batchSize(policy, this.members.filter(({ spec }) => !isMaster(spec)).length);
    const batchesOf = (areUnfinished: boolean): Host[][] => {
      const nodes = this.nodes.filter(({ node }) => Boolean(node?.inKubeletTurn) === areUnfinished).map(planned);
      return batchesOfNodes(nodes, size);
    };
    const [unfinished, batches] = [batchesOf(true), batchesOf(false)];
    // Manifests are checked for edits only at the start: once kubeadm's settings have changed, every manifest differs.
    const checks =
      !byHook &&
      (!state.upgrade || (this.isBeforeFirstMaster && this.isThirdImage)) &&
      !desired.waivedChecks.includes("manifest-edits");
    const hasNewImages = controlPlanes.length > 0 && state.imageDigest !== recipe.imageDigest;
    const upgrade: Upgrade = {
      isRollback: this.isRollback,
      lead: planned(this.leadIn(topology)),
      members: this.members.map(planned),
      toCheck: checks ? controlPlanes : [],
      backsUp: this.backsUp,
      unfinished,
      toStage: toStage.map(planned),
      toPull: hasNewImages && !byHook ? this.members.map(planned) : [],
      controlPlanes,
      batches,
      drain: this.live.nodes.length + early.changes.length + late.changes.length > 1 ? policy.drain : undefined,
      launchesApps: dueApps.length > 0,
      savesCertificateSettings:
        distributionOf(recipe).usesKubeadmConfig &&
        readsV1beta4(recipe) &&
        !state.adopted &&
        !liveSettingsOf(this.live).certificateValidityPeriod,
      surge: {
        early: early.stages,
        late: late.stages,
        release: release.stages,
        isRequired: policy.surge.onTimeout === "stop",
      },
    };
    const draining = upgrade.drain ? `${describeDrain(upgrade.drain)}; ` : "";
    const kubeletOf = ({ address }: Host): string => this.observed.hosts.get(address)?.node?.kubeletVersion ?? "";
    const turns = [
      ...this.controlPlanes.map((host) =>
        change("upgrade-control-plane", host, this.moveFrom(controlPlaneVersionOf(host))),
      ),
      ...late.changes,
      ...[...unfinished, ...batches]
        .flat()
        .map((host) => change("upgrade-node", host, draining + this.moveFrom(kubeletOf(host)))),
    ];
    const changes = [
      ...this.headline(),
      ...early.changes,
      ...toStage
        .filter((host) => byHook || !this.nodes.includes(host))
        .map((host) => change("update-files", host, "the new image's")),
      ...(byHook ? [] : turns),
      ...dueApps,
      ...release.changes,
    ];
    return { stages: upgradeCluster(recipe, topology, upgrade, byHook), changes };
  }

  private headline(): Change[] {
    const { recipe, state } = this;
    const settings = describeSettings(recipe, state);
    const how = this.byHook ? ", by the image's own hooks: Slipway drains no node, and upgrades none" : "";
    const action = this.isRollback ? "rollback" : "upgrade";
    const from = state.imageDigest === recipe.imageDigest ? state.upgrade?.image : state.image;
    const moves =
      state.imageDigest !== recipe.imageDigest || (state.upgrade && state.upgrade.imageDigest !== recipe.imageDigest);
    return [
      ...(moves ? [change(action, undefined, `from ${from} to ${recipe.image}${how}`)] : []),
      ...settings.map((detail) => change("update-settings", undefined, detail)),
      ...(!moves && state.upgrade && settings.length === 0
        ? [change("update-settings", undefined, "finish an earlier rollout")]
        : []),
    ];
  }

  private moveFrom(version: string): string {
    const target = this.recipe.kubernetesVersion;
    return compareVersions(version, target) === 0 ? "new files or settings" : `${version} to ${target}`;
  }

  /** Prefers a master that is not being removed, since the lead stores the pre-upgrade backup. */
  private leadIn({ gateways }: Topology): SeenHost {
    const masters = gateways.flatMap((address) => this.members.filter((host) => host.address === address));
    return required(masters.find((host) => !this.leaving.includes(host)) ?? masters[0], "a master");
  }

  /** The recipe's image is neither the one that an unfinished upgrade comes from, nor the one that it goes to. */
  private get isThirdImage(): boolean {
    return ![this.state.imageDigest, this.state.upgrade?.imageDigest].includes(this.recipe.imageDigest);
  }

  /** Once a master has been upgraded, the earlier backup is the only way back, so no new one replaces it. */
  private get backsUp(): boolean {
    return runsEtcd(this.recipe) && this.isBeforeFirstMaster;
  }

  private get isBeforeFirstMaster(): boolean {
    const { upgrade } = this.state;
    if (!upgrade) return true;
    const hasMoved = (host: SeenHost): boolean =>
      isMaster(host.spec) && compareVersions(controlPlaneVersionOf(host), upgrade.kubernetesVersion) === 0;
    return !this.members.some(({ node }) => node?.inTurn) && (this.isThirdImage || !this.members.some(hasMoved));
  }
}
