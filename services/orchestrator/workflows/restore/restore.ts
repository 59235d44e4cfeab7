import { X509Certificate } from "node:crypto";
import { parse } from "yaml";
import { encryptionFileOf, filesForMaster } from "../../../../lib/backup/master-files.js";
import { withRegistryLogin } from "../../../../lib/cluster/digests.js";
import { droppedKeys, parseEncryptionRules } from "../../../../lib/cluster/encryption-at-rest.js";
import { etcdDataIn, etcdDataOf } from "../../../../lib/cluster/kubeadm-settings.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import type { BackupManifest, Change, Host, Recipe } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/format-version.js";
import { hostProblems } from "../../../../lib/hosts/preflight.js";
import { INPUTS, OUTPUTS } from "../../../../lib/steps/inputs.js";
import type { Intent } from "../../cluster/desired-cluster.js";
import { configAt } from "../../cluster/encryption-keys.js";
import { Findings } from "../../cluster/findings.js";
import { certificateOf, factsOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { checkFitness } from "../../cluster/preflight/check-fitness.js";
import { checkNodeNames } from "../../cluster/preflight/check-names.js";
import { checkDataRoot, checkSettings } from "../../planning/check-cluster.js";
import { addressesOf, change, type Draft, inTurn } from "../../planning/draft.js";
import { NetworkProof } from "../../planning/network-proof.js";
import { Replicas, replicaHolders } from "../../planning/replicas.js";
import { checkSnapshots, maySetTimers } from "../../planning/snapshot-timers.js";
import { asPlanHost, isWhole } from "../reconcile/sort-hosts.js";
import { restoreCluster } from "./runbook.js";

interface Roles {
  masters: SeenHost[];
  workers: SeenHost[];
  leaving: SeenHost[];
}

/** A backup goes only onto bare hosts, and onto those of the very cluster that it was taken from. */
function checkBelonging({ spec }: Intent, observed: Observed, manifest: BackupManifest, findings: Findings): void {
  const name = manifest.state?.cluster;
  if (name !== spec.name) {
    const message = `the backup is of the cluster ${name}, not of ${spec.name}`;
    findings.badInput({ code: "WRONG_BACKUP", message, next: "choose another backup, or that cluster" });
    return;
  }
  const { fingerprint256 } = new X509Certificate(manifest.controlPlane?.files["/etc/kubernetes/pki/ca.crt"] ?? "");
  for (const host of observed.hosts.values()) {
    const owner = factsOf(host)?.owner;
    const isSameAuthority = (certificateOf(host, "ca")?.fingerprint ?? fingerprint256) === fingerprint256;
    if (owner?.cluster !== name || (owner.clusterId === manifest.clusterId && isSameAuthority)) continue;
    findings.refuse({
      code: "WRONG_BACKUP",
      host: host.address,
      message: `the host belongs to a cluster named ${name}, but not to the one that the backup was taken from`,
      next: "choose another backup or, to give that cluster up, run `slipway delete` first",
    });
  }
}

/** The snapshot is put where the Clusterfile says, and etcd looks where the backup says. */
function checkFolders(recipe: Recipe, observed: Observed, manifest: BackupManifest, findings: Findings): void {
  const folder = etcdDataIn(parse(manifest.controlPlane?.clusterConfiguration ?? ""));
  if (folder !== etcdDataOf(recipe)) {
    findings.refuse({
      code: "ETCD_FOLDER_CHANGED",
      message: `the cluster kept etcd's data in ${folder}, not in ${etcdDataOf(recipe)}`,
      next: "set etcd.local.dataDir in the file's ClusterConfiguration to that folder",
    });
  }
  const owned = [...observed.hosts.values()].filter((host) => factsOf(host)?.owner?.clusterId === manifest.clusterId);
  checkDataRoot(recipe, owned, findings);
}

/** A Config is written over the backup's encryption configuration, at the restore or at any later change. */
function checkEncryptionKeys(recipe: Recipe, masters: SeenHost[], manifest: BackupManifest, findings: Findings): void {
  const { path, text } = encryptionFileOf(manifest.controlPlane);
  if (text === undefined) return;
  const configs = masters.flatMap(({ spec }) => configAt(recipe, spec, path) ?? []);
  const dropped = configs.flatMap((config) => droppedKeys(parseEncryptionRules(text), parseEncryptionRules(config)));
  if (dropped.length === 0) return;
  const keys = [...new Set(dropped.map(({ key }) => key))].join(", ");
  findings.refuse({
    code: "ENCRYPTION_KEY_IN_USE",
    message: `the backup's objects may need ${keys}, which the Config for ${path} lacks or has with another secret`,
    next: "restore with a Clusterfile whose Config also has what backup.json, in the backup, has for that path",
  });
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

function sortByRole(intent: Intent, observed: Observed, clusterId: string, findings: Findings): Roles {
  const roles: Roles = { masters: [], workers: [], leaving: [] };
  const listed = new Set(addressesOf(intent.listed));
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
      for (const each of hostProblems(address, facts, intent.recipe, clusterId)) findings.unfit(each);
    } else if (isOwned && (isMaster(spec) || facts.hasAdminConfig)) roles.leaving.push(host);
    else if (isOwned && isWhole(facts)) roles.workers.push(host);
    else if (listed.has(address))
      leaveOut("NOT_A_MEMBER", "this host has not joined", "add it afterwards with `slipway apply`");
  }
  return roles;
}

/** Goes by the hosts alone, since the cluster may be gone. */
export function planRestore(intent: Intent, observed: Observed): Draft {
  const findings = new Findings(intent);
  const { id, manifest, registryAuthorityRef, hasRegistry = false } = required(intent.backup, "the backup");
  const { clusterId, createdAt } = manifest;
  const state = required(manifest.state, "the backup's state");
  checkBelonging(intent, observed, manifest, findings);
  findings.throwIfAny();
  const recipe = required(intent.recipe, "the recipe");
  checkSettings(recipe, withRegistryLogin(recipe, state), findings);
  checkFolders(recipe, observed, manifest, findings);
  const roles = sortByRole(intent, observed, clusterId, findings);
  checkNodeNames(intent, observed, { dead: [], joining: [...roles.masters, ...roles.workers] }, findings);
  checkFitness(intent, observed, roles.masters, findings);
  checkEncryptionKeys(recipe, roles.masters, manifest, findings);
  checkSnapshots(intent, observed, findings);
  if (roles.masters.length === 0) {
    const next = "bring one back, or give a Clusterfile with new masters: `slipway restore -f FILE`";
    findings.cannotObserve({ code: "NO_MASTER", message: "no master answers, so there is none to restore onto", next });
  }
  findings.throwIfAny();

  const scaledUp = new Set(manifest.scaledUpHosts);
  const planned = (hosts: SeenHost[]): Host[] =>
    hosts.map((host) => ({ ...asPlanHost(host, true), scaledUp: scaledUp.has(host.address) }));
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
  const toSeed = new Replicas(recipe, observed, true).joining(topology, masters);
  const toStage = planned(roles.workers.filter((host) => factsOf(host)?.imageDigest !== recipe.imageDigest));
  const seen = [...observed.hosts.values()];
  const setsTimers = recipe.snapshots !== undefined && maySetTimers(recipe, observed);
  const stages = restoreCluster(recipe, topology, {
    lead,
    others,
    leaving,
    workers,
    toSeed,
    toStage,
    hasRegistry,
    setsTimers,
  });
  const proof = new NetworkProof(intent, recipe, observed, [...masters, ...workers]);
  const plan = {
    clusterId,
    changes: [
      change("restore", lead, `the backup of ${createdAt}; all that the cluster has stored since is dropped`),
      ...others.map((host) => change("add-master", host, "anew")),
      ...describeFiles(manifest, masters),
      ...workers.map((host) => change("reconnect", host)),
      ...leaving.map((host) => change("remove-master", host, "stop and clean")),
    ],
    warnings: findings.warnings,
    hosts: Object.fromEntries([...planned(seen), ...leaving].map((host) => [host.address, host])),
    stages: inTurn(proof.after({ stages, changes: [] }), proof.prove(topology)).stages,
    inputs: {
      [INPUTS.backup]: id,
      [OUTPUTS.registryAuthority]: registryAuthorityRef,
      [INPUTS.apiEndpoint]: parse(manifest.controlPlane?.clusterConfiguration ?? "")?.controlPlaneEndpoint ?? "",
    },
    rollback: [],
    revertibleHosts: [],
    leavingHosts: addressesOf(leaving),
  };
  const isKept = (host: SeenHost): boolean =>
    intent.listed.some(({ address }) => address === host.address) ||
    factsOf(host)?.owner?.clusterId === clusterId ||
    (!factsOf(host) && !isMaster(host.spec));
  return { plan, recipe, hostsToRecord: seen.filter(isKept).map(({ spec }) => spec) };
}
