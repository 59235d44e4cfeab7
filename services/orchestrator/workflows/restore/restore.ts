import { parse } from "yaml";
import { encryptionFileOf, filesForMaster } from "../../../../lib/backup/master-files.js";
import { manifestOf, stagedBackup } from "../../../../lib/backup/staged-backup.js";
import { withRegistryLogin } from "../../../../lib/cluster/digests.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import type {
  BackupManifest,
  Change,
  Host,
  Recipe,
  RestoreRequest,
  Stage,
  Topology,
} from "../../../../lib/contracts/types.js";
import { badInput, required } from "../../../../lib/errors.js";
import { hostProblems } from "../../../../lib/hosts/preflight.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { INPUT, OUTPUTS } from "../../../../lib/steps/inputs.js";
import { type DesiredCluster, withWaivers } from "../../cluster/desired-cluster.js";
import { Findings } from "../../cluster/findings.js";
import {
  addressesOf,
  factsOf,
  isIntact,
  type Observed,
  replicaHolders,
  type SeenHost,
} from "../../cluster/observed.js";
import { checkFitness, checkNodeNames } from "../../cluster/preflight/check-fitness.js";
import { checkVirtualIp, probeVirtualIp } from "../../cluster/preflight/check-virtual-ip.js";
import { probeHosts } from "../../cluster/preflight/probe-hosts.js";
import { onImage, wholeCluster } from "../../cluster/read-cluster.js";
import { prepareHosts } from "../../planning/add-hosts.js";
import { caRules } from "../../planning/authority.js";
import { checkSettings } from "../../planning/check-cluster.js";
import { byAddress, change, type Draft, hostAsListed } from "../../planning/draft.js";
import { NetworkProof, nodesTouchedBy } from "../../planning/network-proof.js";
import { cleanUpHosts } from "../../planning/remove-hosts.js";
import { Replicas } from "../../planning/replicas.js";
import { checkSnapshots, maySetTimers } from "../../planning/snapshot-timers.js";
import { stagesFor } from "../../planning/stage.js";
import { members, type Workflow } from "../../planning/workflow.js";
import {
  checkBelonging,
  checkEncryptionKeys,
  checkFolders,
  findServingMasters,
  requireNoOtherControlPlane,
} from "./check-restore.js";
import { planAuthority } from "./restore-authority.js";

interface RestoreTerms extends DesiredCluster {
  backup: { id: string; manifest: BackupManifest; registryAuthorityRef: string; hasRegistry: boolean };
  /** Permits a restore that replaces masters which still serve. */
  allowRemoval: boolean;
}

/** Rebuilds the control plane from an uploaded backup, on the cluster's masters or on new machines. */
export const restore: Workflow<"restore", RestoreTerms> = {
  call: "restore",
  name: "restore",
  role: "administer",
  traits: ["setsVirtualIp"],
  unsupported: {
    on: ({ hasOwnBackupTool }) => hasOwnBackupTool,
    next: "use `k0s backup` and `k0s restore` on a controller",
  },
  needsLocalEtcd: "restore etcd with `etcdutl snapshot restore`, then restart the API servers",
  mayRemove: ({ allowRemoval }) => (allowRemoval ? "any" : []),
  read,
  observes: {
    // The API belongs to the cluster that is being replaced, and may take long to time out.
    api: false,
    restoredState: ({ backup }) => backup.manifest.state,
    unlistedHosts: ({ backup }) => backup.manifest.masters.map((address) => ({ address, master: true })),
    hosts: members,
    replicas: true,
    async surveys(terms, observer): Promise<void> {
      if (terms.problems.length === 0) await findServingMasters(observer);
      await probeHosts(terms, observer, { joining: terms.listed, staging: false });
      await probeVirtualIp(terms, observer, true);
    },
  },
  plan: planRestore,
};

async function read(context: ServiceContext, request: RestoreRequest): Promise<RestoreTerms> {
  const found = await wholeCluster(context, request, { isRestore: true });
  const staged = await stagedBackup(context, request.backup);
  const { pool, registryAuthorityRef } = staged;
  if (pool !== found.spec.agentPool) {
    const message = `the backup was uploaded for the agent pool ${pool}`;
    throw badInput({ code: "WRONG_POOL", message, next: "upload it again, naming this cluster" });
  }
  const manifest = manifestOf(context, staged);
  const { image = "", imageDigest } = manifest.state ?? {};
  const predatesUpgrade =
    !request.clusterfile && manifest.state?.cluster === found.spec.name && imageDigest !== found.recipe?.imageDigest;
  return {
    ...withWaivers(predatesUpgrade ? await onImage(context, found, image) : found, request.waivedChecks),
    allowRemoval: request.allowRemoval ?? false,
    backup: { id: request.backup, manifest, registryAuthorityRef, hasRegistry: staged.registryBlob !== "" },
  };
}

interface Roles {
  masters: SeenHost[];
  workers: SeenHost[];
  leaving: SeenHost[];
}

function describeFiles({ controlPlane }: BackupManifest, masters: Host[]): Change[] {
  const { path, text } = encryptionFileOf(controlPlane);
  const replacing = text ? `; ${path} is copied aside and replaced if it lacks a key of the backup's` : "";
  return masters.flatMap((host) => {
    const saved = filesForMaster(controlPlane?.masterFiles ?? [], addressesOf(masters), host.address);
    const paths = saved?.files.map((file) => file.path) ?? [];
    if (paths.length === 0 && !text) return [];
    return change("restore-files", host, `where missing: ${paths.join(", ") || path}${replacing}`);
  });
}

function sortByRole(desired: DesiredCluster, observed: Observed, clusterId: string, findings: Findings): Roles {
  const roles: Roles = { masters: [], workers: [], leaving: [] };
  const listed = new Set(addressesOf(desired.listed));
  for (const host of observed.hosts.values()) {
    const { address, observation, spec } = host;
    const facts = factsOf(host);
    const isOwned = facts?.owner?.clusterId === clusterId;
    const leaveOut = (code: string, message: string, next: string): void =>
      findings.warn({ code, host: address, message, next });
    if (!observation) continue;
    if (observation?.error && listed.has(address)) findings.cannotLogIn(observation.error);
    else if (!facts && isMaster(spec)) {
      const message = "this master does not answer or refuses the login, so the cluster is restored without it";
      leaveOut("MASTER_LEFT_OUT", message, "keep it off until you add it again with `slipway apply`, or wipe it");
    } else if (!facts)
      leaveOut("MEMBER_UNREACHABLE", "this worker does not answer", "once it is back, run `slipway apply`");
    else if (isMaster(spec) && listed.has(address)) {
      roles.masters.push(host);
      for (const each of hostProblems(address, facts, desired.recipe, clusterId)) findings.unfit(each);
    } else if (isOwned && (isMaster(spec) || facts.hasAdminConfig)) roles.leaving.push(host);
    else if (isOwned && isIntact(facts)) roles.workers.push(host);
    else if (listed.has(address))
      leaveOut("NOT_A_MEMBER", "this host has not joined", "add it afterwards with `slipway apply`");
  }
  return roles;
}

/** Plans from the hosts alone, since the cluster may be gone. */
function planRestore(terms: RestoreTerms, observed: Observed): Draft {
  const findings = new Findings(terms);
  const { id, manifest, registryAuthorityRef, hasRegistry } = terms.backup;
  const { clusterId, createdAt } = manifest;
  const state = required(manifest.state, "the backup's state");
  checkBelonging(terms, observed, manifest, findings);
  findings.throwIfAny();
  const recipe = required(terms.recipe, "the recipe");
  checkSettings(recipe, withRegistryLogin(recipe, state), findings);
  checkFolders(recipe, observed, manifest, findings);
  const roles = sortByRole(terms, observed, clusterId, findings);
  checkNodeNames(terms, observed, { dead: [], joining: [...roles.masters, ...roles.workers] }, findings);
  checkFitness(terms, observed, roles.masters, findings, state);
  checkVirtualIp(observed, findings);
  checkEncryptionKeys(recipe, roles.masters, manifest, findings);
  checkSnapshots(terms, observed, findings);
  if (roles.masters.length === 0) {
    const next = "bring one back, or give a Clusterfile with new masters: `slipway restore -f FILE`";
    findings.cannotObserve({ code: "NO_MASTER", message: "no master answers, so there is none to restore onto", next });
  }
  findings.throwIfAny();
  if (!terms.allowRemoval) requireNoOtherControlPlane(terms, observed, clusterId);

  const scaledUp = new Set(manifest.scaledUpHosts);
  const planned = (hosts: SeenHost[]): Host[] =>
    hosts.map((host) => ({ ...hostAsListed(host), scaledUp: scaledUp.has(host.address) }));
  // Under `ha: false`, the registry stays where it is if it can.
  const holdsImages = (host: SeenHost): number => Number(host.replica?.installed ?? false);
  const masters = planned(roles.masters.toSorted((a, b) => holdsImages(b) - holdsImages(a)));
  const [workers, leaving] = [
    planned(roles.workers),
    planned(roles.leaving).map((host) => ({ ...host, roles: [...new Set([...host.roles, "master"])] })),
  ];
  const [lead, others] = [required(masters[0], "a master"), masters.slice(1)];
  const addresses = addressesOf(masters);
  const { external, ha } = required(recipe.registry, "the registry");
  const topology = {
    masters: addresses,
    gateways: addresses,
    registryHosts: external ? [] : addresses.slice(0, ha ? undefined : 1),
    registrySources: addressesOf(replicaHolders(observed)),
  };
  const toSeed = new Replicas(recipe, observed, true).toSeedAmong(topology, masters);
  const toStage = planned(roles.workers.filter((host) => factsOf(host)?.imageDigest !== recipe.imageDigest));
  const seen = [...observed.hosts.values()];
  const setsTimers = recipe.snapshots !== undefined && maySetTimers(recipe, observed);
  const authority = planAuthority(manifest, roles.masters, roles.workers);
  const stages = restoreCluster(recipe, topology, {
    lead,
    others,
    leaving,
    workers,
    toSeed,
    toStage,
    hasRegistry,
    setsTimers,
    withOtherCa: planned(authority.workers),
    publishesCa: authority.publishes,
  });
  const proof = new NetworkProof(terms, recipe, observed, [...masters, ...workers], []);
  const plan = {
    clusterId,
    changes: [
      change("restore", lead, `the backup of ${createdAt}; all that the cluster has stored since is dropped`),
      ...others.map((host) => change("add-master", host, "anew")),
      ...describeFiles(manifest, masters),
      ...authority.workers.map((host) => change("switch-ca", host, "gets the backup's CA, and certificates from it")),
      ...workers.map((host) => change("reconnect", host)),
      ...leaving.map((host) => change("remove-master", host, "stop and clean")),
    ],
    warnings: [...findings.warnings, ...authority.warnings],
    hosts: byAddress([...planned(seen), ...leaving]),
    stages: [...proof.marking(stages), ...proof.prove(topology, nodesTouchedBy(stages)).stages],
    inputs: {
      ...INPUT.backup.write(id),
      [OUTPUTS.registryAuthority]: registryAuthorityRef,
      ...INPUT.apiEndpoint.write(parse(manifest.controlPlane?.clusterConfiguration ?? "")?.controlPlaneEndpoint ?? ""),
    },
    rollback: [],
    revertibleHosts: [],
    leavingHosts: addressesOf(leaving),
  };
  const isKept = (host: SeenHost): boolean =>
    terms.listed.some(({ address }) => address === host.address) ||
    factsOf(host)?.owner?.clusterId === clusterId ||
    (!factsOf(host) && !isMaster(host.spec));
  return {
    plan,
    recipe,
    hostsToRecord: seen.filter(isKept).map(({ spec }) => spec),
    hostsLeftOut: seen.filter(({ aliveWithoutSsh }) => aliveWithoutSsh),
    restoredState: state,
  };
}

interface Restoration {
  /** The master that starts alone on the snapshot. The others then join it. */
  lead: Host;
  others: Host[];
  /** The masters that are no longer wanted. They must not keep running with the old data. */
  leaving: Host[];
  workers: Host[];
  toSeed: Host[];
  /** Workers that have been upgraded since the backup. */
  toStage: Host[];
  /** The backup has the registry's contents. */
  hasRegistry: boolean;
  setsTimers: boolean;
  /** Workers whose CA has been rotated since the backup. */
  withOtherCa: Host[];
  publishesCa: boolean;
}

function restoreCluster(recipe: Recipe, topology: Topology, restoration: Restoration): Stage[] {
  const { each, once, hostHooks } = stagesFor(recipe, topology);
  const { lead, others, leaving, workers, toSeed, toStage, hasRegistry, setsTimers } = restoration;
  const masters = [lead, ...others];
  const replicas = masters.filter(({ address }) => hasRegistry && topology.registryHosts.includes(address));
  const members = [...masters, ...workers];
  return [
    prepareHosts(recipe, topology, { hosts: masters, toSeed, clusterHook: [], lastHooks: "pre-kubeadm-init-host" }),
    each("send-registry", replicas),
    each("registry-sync", replicas),
    each("send-snapshot", [lead], { vital: true }),
    each("unpack-snapshot", [lead], { vital: true }),
    each("check-restore-room", [...masters, ...leaving], { vital: true }),
    // Until this step, the existing cluster keeps running with its data.
    each("stop-master", [...masters, ...leaving], { barrier: true, vital: true, needsCleanRun: true }),
    each("restore-files", masters),
    each("restore", [lead], { barrier: true, vital: true }),
    each("drop-lost-masters", [lead], { barrier: true, vital: true }),
    restoration.publishesCa ? once("publish-ca", { barrier: true, ...caRules("finish") }) : [],
    each("join-master", others, { atOnce: 1, commits: true }),
    each("rootfs", toStage),
    each("host-aliases", workers),
    each("registry-client", workers),
    each("api-proxy", workers),
    each("switch-ca", restoration.withOtherCa, caRules("finish", { ungated: true })),
    each("kubelet", workers),
    hostHooks("post-init-host", masters),
    each("node-settings", members),
    each("node-ready", members),
    hostHooks("pre-clean-host", leaving),
    each("reset", leaving),
    each("delete-node", leaving),
    cleanUpHosts(recipe, leaving, []),
    once("save-state", { barrier: true }),
    each("snapshot-timer", setsTimers ? masters : []),
  ].flat();
}
