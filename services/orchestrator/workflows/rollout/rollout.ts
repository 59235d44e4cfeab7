import { compareVersions, readsV1beta4 } from "../../../../lib/cluster/kubernetes-version.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import { batchSize } from "../../../../lib/cluster/rollout-policy.js";
import { besideRootfs } from "../../../../lib/cluster/rootfs.js";
import type { Change, ClusterState, Host, LiveCluster, Recipe, Topology } from "../../../../lib/contracts/types.js";
import { digestOf } from "../../../../lib/digest.js";
import { required } from "../../../../lib/format-version.js";
import { runsK0s } from "../../../../lib/hosts/container-runtimes.js";
import { INPUTS } from "../../../../lib/steps/inputs.js";
import { type Intent, policyFor } from "../../cluster/desired-cluster.js";
import type { Findings } from "../../cluster/findings.js";
import { certificatesOf, factsOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { addressesOf, batchesOfNodes, change, type Work } from "../../planning/draft.js";
import type { SortedHosts } from "../reconcile/sort-hosts.js";
import { Surge } from "../surge/extra-capacity.js";
import {
  checkHealth,
  checkRollout,
  controlPlaneVersionOf,
  isMendedByStaging,
  liveSettingsOf,
} from "./check-rollout.js";
import {
  describeDrain,
  describeSettings,
  isUpgradable,
  needsControlPlaneTurn,
  needsKubeletTurn,
} from "./differences.js";
import { type Upgrade, upgradeCluster } from "./runbook.js";

// What kubeadm gives them, where it is left to.
const RENEWED_DAYS = 365;

/** Brings the members to the recipe's image and settings, each judged by what it has itself. */
export class Rollout {
  readonly surge: Surge;
  readonly members: SeenHost[];
  private readonly live: LiveCluster;
  private readonly state: ClusterState;
  private readonly byHook: boolean;
  private readonly controlPlanes: SeenHost[];
  private readonly nodes: SeenHost[];
  private readonly leaving: SeenHost[];

  constructor(
    private readonly intent: Intent,
    private readonly recipe: Recipe,
    private readonly observed: Observed,
    { sorted, clusterId }: { sorted: SortedHosts; clusterId: string },
    findings: Findings,
  ) {
    this.live = required(observed.live, "the cluster");
    this.state = required(this.live.state, "the cluster's state");
    // A master that is to leave goes last, and until then no kubelet may be newer than it.
    const members = [...sorted.staying, ...sorted.leaving.filter(({ node }) => node?.controlPlane)];
    this.members = members
      .filter(({ node }) => isUpgradable(node))
      .sort((a, b) => Number(b.node?.inTurn) - Number(a.node?.inTurn));
    this.leaving = sorted.leaving;
    this.byHook = recipe.upgradesItself && this.state.imageDigest !== recipe.imageDigest;
    const isBehind = (host: SeenHost): boolean =>
      isMaster(host.spec) && compareVersions(controlPlaneVersionOf(host), recipe.kubernetesVersion) !== 0;
    this.controlPlanes = this.members.filter(
      (host) => !runsK0s(recipe) && host.node && (isBehind(host) || needsControlPlaneTurn(recipe, host.node)),
    );
    this.nodes = this.members.filter(({ node }) => node && needsKubeletTurn(recipe, node));
    checkRollout(intent, recipe, this.live, this.members, findings);
    // Hooks mark no turns, so any node may be one that they have left half-done.
    checkHealth(this.live, this.members, this.byHook && this.state.upgrade !== undefined, findings);
    for (const { address: host } of sorted.joining.filter(
      (each) => each.node?.controlPlane && !sorted.dead.includes(each),
    )) {
      const next = "run `slipway apply` with the image and settings that the cluster has, or remove the host";
      findings.refuse({
        code: "CLUSTER_UNHEALTHY",
        host,
        message: "no rollout starts while this master has to join anew",
        next,
      });
    }
    this.surge = new Surge(intent, observed, { clusterId, reserves: this.nodes.length > 0 && !this.byHook }, findings);
  }

  /** The Node's record tells that the registry and the proxy have followed the files. */
  get toStage(): SeenHost[] {
    const { imageDigest } = this.recipe;
    return this.members.filter((host) => {
      const facts = factsOf(host);
      return (
        facts?.imageDigest !== imageDigest ||
        host.node?.record?.image !== imageDigest ||
        facts.brokenParts.some(isMendedByStaging)
      );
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
    const file = besideRootfs(
      recipe,
      `backups/${this.oldestVersion}-${state.imageDigest.slice(-8)}${state.upgrade ? "-later" : ""}.tar.gz`,
    );
    return {
      [INPUTS.upgradeLead]: (needsLead && this.controlPlanes[0]?.address) || "",
      [INPUTS.upgradeBackup]: this.backsUp ? `${this.leadIn(topology).address}:${file}` : (state.upgrade?.backup ?? ""),
      [INPUTS.reservation]: `upgrade ${digestOf([state.imageDigest, recipe.imageDigest, recipe.kubeadmDocuments]).slice(0, 8)}`,
      [INPUTS.bystanders]: addressesOf(this.live.nodes.filter(({ address }) => !addresses.has(address))).join(),
      [INPUTS.movesTags]: "true",
      [INPUTS.renewsCertificates]: expiresSoon ? "true" : "",
    };
  }

  plan(topology: Topology, planned: (host: SeenHost) => Host, dueApps: Change[]): Work {
    const { intent, recipe, state, byHook, toStage } = this;
    const policy = policyFor(intent);
    const { early, late, release } = this.surge.plan(recipe, topology);
    const controlPlanes = this.controlPlanes.map(planned);
    const size = batchSize(policy, this.members.filter(({ spec }) => !isMaster(spec)).length);
    const batchesOf = (areUnfinished: boolean): Host[][] => {
      const nodes = this.nodes.filter(({ node }) => Boolean(node?.inKubeletTurn) === areUnfinished).map(planned);
      return batchesOfNodes(nodes, size);
    };
    const [unfinished, batches] = [batchesOf(true), batchesOf(false)];
    // Once kubeadm's settings have changed, every manifest differs from them.
    const checks =
      !byHook &&
      (!state.upgrade || (this.backsUp && this.isThirdImage)) &&
      !intent.waivedChecks.includes("manifest-edits");
    const hasNewImages = controlPlanes.length > 0 && state.imageDigest !== recipe.imageDigest;
    const upgrade: Upgrade = {
      isRollback: intent.workflow === "rollback",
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
        !runsK0s(recipe) &&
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
    const turns = [
      ...this.controlPlanes.map((host) =>
        change("upgrade-control-plane", host, this.moveFrom(controlPlaneVersionOf(host))),
      ),
      ...late.changes,
      ...[...unfinished, ...batches]
        .flat()
        .map((host) =>
          change(
            "upgrade-node",
            host,
            `${upgrade.drain ? `${describeDrain(upgrade.drain)}; ` : ""}${this.moveFrom(this.observed.hosts.get(host.address)?.node?.kubeletVersion ?? "")}`,
          ),
        ),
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
    const { intent, recipe, state } = this;
    const settings = describeSettings(recipe, state);
    const how = this.byHook ? ", by the image's own hooks: Slipway drains no node, and upgrades none" : "";
    const action = intent.workflow === "rollback" ? "rollback" : "upgrade";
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

  private get oldestVersion(): string {
    return (
      this.members
        .filter(({ spec }) => isMaster(spec))
        .map(controlPlaneVersionOf)
        .sort(compareVersions)[0] ?? ""
    );
  }

  /** It keeps the backup, so it had better stay. */
  private leadIn({ gateways }: Topology): SeenHost {
    const masters = gateways.flatMap((address) => this.members.filter((host) => host.address === address));
    return required(masters.find((host) => !this.leaving.includes(host)) ?? masters[0], "a master");
  }

  /** Neither the one that an unfinished upgrade comes from, nor the one that it goes to. */
  private get isThirdImage(): boolean {
    return ![this.state.imageDigest, this.state.upgrade?.imageDigest].includes(this.recipe.imageDigest);
  }

  /** Once a master has moved, only the backup from before that is a way back. */
  private get backsUp(): boolean {
    const { upgrade } = this.state;
    if (!upgrade) return true;
    const hasMoved = (host: SeenHost): boolean =>
      isMaster(host.spec) && compareVersions(controlPlaneVersionOf(host), upgrade.kubernetesVersion) === 0;
    return !this.members.some(({ node }) => node?.inTurn) && (this.isThirdImage || !this.members.some(hasMoved));
  }
}
