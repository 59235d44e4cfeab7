import { KUBELET_CONFIG } from "../../../lib/cluster/kubelet-edits.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Change, Host, HostSelection, Recipe, Topology } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { type DesiredCluster, keepingMembers } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import {
  addressesOf,
  factsOf,
  gatewaysOf,
  hasUnhealthyEtcd,
  healthOf,
  isIntact,
  isManaged,
  type Observed,
  type SeenHost,
} from "../cluster/observed.js";
import { controlPlaneFaults, deniesAdmin, INSTALL_UNFINISHED, servesApi } from "../cluster/problems.js";
import { wholeCluster } from "../cluster/read-cluster.js";
import { isNarrowed, selectHosts } from "../cluster/select-hosts.js";
import {
  checkNoUpgrade,
  checkObservable,
  checkSettings,
  checkSettingsOnMasters,
  identifyCluster,
} from "../planning/check-cluster.js";
import {
  change,
  type Draft,
  everyHostAsItIs,
  hostAsItIs,
  inOrder,
  SAME_MEMBERS,
  type Work,
} from "../planning/draft.js";
import { type HandEdit, handEditsOf } from "../planning/hand-edits.js";
import { missingControlPlaneFiles, repairNodes, restoreControlPlane, revertKubelet } from "../planning/node-repairs.js";
import { ALONE, afterTheRest, around, NO_CLUSTER, stagesFor } from "../planning/stage.js";
import type { Workflow } from "../planning/workflow.js";

interface RepairTerms extends DesiredCluster {
  selection: HostSelection | undefined;
  keepEdits: boolean;
}

/** Takes back edits of the hosts' files, which `apply` leaves alone, and revives a control plane whose API is down. */
export const repair: Workflow<"repair", RepairTerms> = {
  call: "repair",
  name: "repair",
  // It undoes what root did on a host, and can give admin.conf its rights back.
  role: "administer",
  traits: ["repairsHardening"],
  unsupported: {
    on: ({ usesKubeadmConfig }) => !usesKubeadmConfig,
    next: "restart k0s on the host, which writes its files again",
  },
  async read(context, request): Promise<RepairTerms> {
    const { hosts: selection, keepEdits } = request;
    return { ...keepingMembers(await wholeCluster(context, request)), selection, keepEdits };
  },
  observes: {
    api: true,
    hosts(terms, observed): (host: SeenHost) => boolean {
      const chosen = new Set(chosenHosts(terms, observed));
      return (host) => chosen.has(host) || Boolean(host.node?.controlPlane);
    },
    replicas: false,
  },
  plan,
};

function chosenHosts({ selection }: RepairTerms, { hosts }: Observed): SeenHost[] {
  const specs = [...hosts.values()].filter(isManaged).map(({ spec }) => spec);
  return selectHosts(specs, selection).flatMap(({ address }) => hosts.get(address) ?? []);
}

const pathsOf = (edits: HandEdit[], writer: HandEdit["writer"]): string[] =>
  edits.filter((edit) => edit.writer === writer).map(({ path }) => path);

function revertStaticPod(host: Host, path: string): Change {
  const action = servesApi(path) ? "revert-server" : "revert-controller";
  return change(action, host, `${path} is copied aside and written again; its static pod restarts`);
}

function keepEdits(recipe: Recipe, seen: SeenHost): Work {
  const paths = handEditsOf(recipe, seen).map(({ path }) => path);
  const hosts = paths.length > 0 ? [hostAsItIs(seen)] : [];
  return {
    stages: stagesFor(recipe, NO_CLUSTER).each("keep-edits", hosts, { inputs: INPUT.hostFiles.write(paths) }),
    changes: paths.map((path) => change("keep-edit", seen, path)),
  };
}

/** Repairs one host of a cluster whose API answers. The next host waits for it, and none is drained. */
function repairHost(recipe: Recipe, topology: Topology, seen: SeenHost): Work {
  const [host, edits] = [hostAsItIs(seen), handEditsOf(recipe, seen)];
  const keys = edits.find(({ writer }) => writer === "kubelet-settings")?.keys ?? [];
  const [ofImage, staticPods] = [pathsOf(edits, "image"), pathsOf(edits, "kubeadm")];
  const broken = factsOf(seen)?.brokenParts ?? [];
  const missing = isMaster(host) ? missingControlPlaneFiles(recipe, seen) : [];
  const { each } = stagesFor(recipe, around(topology, [host]));
  const restartsEtcd = staticPods.some((path) => path.endsWith("/etcd.yaml"));
  const node = [
    ...each("rootfs", broken.includes("rootfs") ? [host] : []),
    ...repairNodes(recipe, topology, ofImage.length + broken.length > 0 ? [host] : []),
  ];
  return inOrder(revertKubelet(recipe, topology, { host, seen, keys }), {
    stages: [
      ...afterTheRest(node.map((stage) => ({ ...stage, vital: true }))),
      ...each("quorum-check", restartsEtcd ? [host] : [], ALONE),
      ...restoreControlPlane(recipe, topology, host, [...missing, ...staticPods]),
    ],
    changes: [
      ...(broken.length > 0 ? [change("repair", host, broken.join(", "))] : []),
      ...ofImage.map((path) => change("revert-file", host, `${path}; what reads it restarts, and so does the kubelet`)),
      ...missing.map((path) => change("restore-file", host, path)),
      ...staticPods.map((path) => revertStaticPod(host, path)),
    ],
  });
}

/** All masters get their files before any is waited for, since etcd may need each of them for its quorum. */
function revive(recipe: Recipe, topology: Topology, masters: SeenHost[], restoresRights: boolean): Work {
  const { each } = stagesFor(recipe, topology);
  const repairs = masters.map((seen, index) => {
    // The other files can wait for the API, and for `apply` or the next `repair`.
    const missing = missingControlPlaneFiles(recipe, seen).filter(servesApi);
    const edited = pathsOf(handEditsOf(recipe, seen), "kubeadm").filter(servesApi);
    const stopped = factsOf(seen)?.brokenParts.filter((part) => ["container-runtime", "kubelet"].includes(part)) ?? [];
    const lostConfig = healthOf(seen)?.missingFiles.filter((path) => path === KUBELET_CONFIG) ?? [];
    const [host, paths, givesRights] = [hostAsItIs(seen), [...missing, ...edited], restoresRights && index === 0];
    const inputs = {
      ...INPUT.hostFiles.write(paths),
      ...INPUT.withoutApi.write(true),
      ...INPUT.restoresAdminRights.write(givesRights),
    };
    const changes = [
      ...(stopped.length > 0 ? [change("repair", host, stopped.join(", "))] : []),
      ...[...missing, ...lostConfig].map((path) => change("restore-file", host, path)),
      ...edited.map((path) => revertStaticPod(host, path)),
      ...(givesRights ? [change("restore-object", undefined, "ClusterRoleBinding kubeadm:cluster-admins")] : []),
    ];
    const stages = [
      ...each("container-runtime", stopped.includes("container-runtime") ? [host] : []),
      ...each("restore-control-plane", changes.length > 0 ? [host] : [], { inputs }),
    ];
    // The steps that every plan gets put the security profile's files back.
    const isRevived = changes.length > 0 || Boolean(healthOf(seen)?.lostHardeningFiles.length);
    return { host, paths, stages, changes, isRevived };
  });
  const revived = repairs.filter(({ isRevived }) => isRevived).map(({ host }) => host);
  return inOrder(...repairs, {
    stages: [
      // kubeadm's settings in the cluster may have edits that the Clusterfile lacks, and can be read only now.
      ...repairs.flatMap(({ host, paths }) => restoreControlPlane(recipe, topology, host, paths)),
      ...each("api-ready", revived, ALONE),
    ],
    changes: [],
  });
}

function checkCanRevive(terms: RepairTerms, observed: Observed, masters: SeenHost[], findings: Findings): void {
  if (terms.recipe) checkSettingsOnMasters(terms.recipe, masters, findings);
  const isDamaged = masters.some((master) => controlPlaneFaults(master).length > 0);
  if (!isDamaged && !deniesAdmin(observed.apiProblems)) checkObservable(terms, observed, findings);
  const isAdopted = [...observed.hosts.values()].some((host) => healthOf(host)?.adopted);
  const needsKubeadm = (host: SeenHost): boolean =>
    [...(healthOf(host)?.missingFiles ?? []), ...(healthOf(host)?.handEditedFiles ?? [])].some(servesApi);
  for (const { address: host } of isAdopted ? masters.filter(needsKubeadm) : []) {
    findings.refuse({
      code: "CANNOT_REPAIR",
      host,
      message: "the cluster was adopted, so only its API knows the settings from which kubeadm makes the static pods",
      next: "put the file back by hand, or run `slipway restore --from BACKUP`",
    });
  }
}

function plan(terms: RepairTerms, observed: Observed): Draft {
  const findings = new Findings(terms);
  const { live } = observed;
  const clusterId = identifyCluster(terms, observed, findings);
  const gateways = gatewaysOf(terms.spec.name, observed);
  const chosen = chosenHosts(terms, observed);
  const isNode = (host: SeenHost): boolean => {
    const facts = factsOf(host);
    return facts?.owner?.clusterId === clusterId && isIntact(facts) && (!live || host.node?.record !== undefined);
  };
  // A master whose etcd member is down already comes first, since the others may only restart once it is back.
  const isDown = ({ address }: SeenHost): number => Number(hasUnhealthyEtcd(live, address));
  const hosts = chosen.filter(isNode).sort((a, b) => isDown(b) - isDown(a));
  const masters = hosts.filter((host) => gateways.includes(host));
  for (const { address: host, observation } of chosen) {
    if (observation?.error) findings.cannotLogIn(observation.error);
    if (!observation?.unreachable) continue;
    const fields = { code: "MEMBER_UNREACHABLE", host, message: observation.unreachable.message };
    if (isNarrowed(terms.selection)) findings.cannotObserve({ ...fields, next: "bring the host back" });
    else findings.warn({ ...fields, next: "once it is back, see `slipway status`" });
  }
  if (!live) checkCanRevive(terms, observed, masters, findings);
  else if (!live.state) findings.refuse(INSTALL_UNFINISHED);
  else {
    if (terms.recipe) checkSettings(terms.recipe, live.state, findings);
    checkNoUpgrade(live.state, findings);
  }
  findings.throwIfAny();

  const recipe = required(terms.recipe, "the recipe");
  const topology = {
    ...NO_CLUSTER,
    masters: addressesOf(live?.nodes.filter(({ controlPlane }) => controlPlane) ?? gateways),
    registryHosts: live?.state?.registryHosts ?? [],
    gateways: addressesOf(gateways),
  };
  for (const host of terms.keepEdits ? [] : hosts) {
    for (const path of pathsOf(handEditsOf(recipe, host), undefined)) {
      const message = `${path} stays as it is, since Slipway does not know what it held`;
      findings.warn({
        code: "FILE_EDITED",
        host: host.address,
        message,
        next: "undo the edit by hand, or give --keep-edits",
      });
    }
  }
  const work = (): Work[] => {
    if (terms.keepEdits) return hosts.map((host) => keepEdits(recipe, host));
    if (live) return hosts.map((host) => repairHost(recipe, topology, host));
    return [revive(recipe, topology, masters, deniesAdmin(observed.apiProblems))];
  };
  const { stages, changes } = inOrder(...work());
  return {
    recipe,
    hostsToRecord: terms.spec.hosts,
    plan: {
      ...SAME_MEMBERS,
      ...{ clusterId, stages, changes },
      warnings: findings.warnings,
      hosts: everyHostAsItIs(observed),
      keepsRecord: true,
    },
  };
}
