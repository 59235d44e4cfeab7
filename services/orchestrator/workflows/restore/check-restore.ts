import { parse } from "yaml";
import { encryptionFileOf } from "../../../../lib/backup/master-files.js";
import { droppedKeys, parseEncryptionRules } from "../../../../lib/cluster/encryption-at-rest.js";
import { API_SERVER_PORT } from "../../../../lib/cluster/endpoints.js";
import { etcdDataIn, etcdDataOf } from "../../../../lib/cluster/kubeadm-settings.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import { tunnelRequestCodec } from "../../../../lib/contracts/codecs.js";
import type { BackupManifest, Recipe } from "../../../../lib/contracts/types.js";
import { hasProblem, refused } from "../../../../lib/errors.js";
import { tunnel } from "../../../../lib/service/calls.js";
import { openLink } from "../../../../lib/service/link-calls.js";
import type { DesiredCluster } from "../../cluster/desired-cluster.js";
import { configAt } from "../../cluster/encryption-keys.js";
import type { Findings } from "../../cluster/findings.js";
import { addressesOf, factsOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { asHost, type Observer } from "../../cluster/observer.js";
import { checkDataRoot } from "../../planning/check-cluster.js";
import { isAnsweringMaster } from "../../planning/removal-rule.js";
import { hasBackupsOrigin } from "./restore-authority.js";

/** A backup is restored only onto bare hosts, and onto hosts of the very cluster that it was taken from. */
export function checkBelonging(
  { spec }: DesiredCluster,
  observed: Observed,
  manifest: BackupManifest,
  findings: Findings,
): void {
  const name = manifest.state?.cluster;
  if (name !== spec.name) {
    const message = `the backup is of the cluster ${name}, not of ${spec.name}`;
    findings.badInput({ code: "WRONG_BACKUP", message, next: "choose another backup, or that cluster" });
    return;
  }
  for (const host of observed.hosts.values()) {
    const owner = factsOf(host)?.owner;
    if (owner?.cluster !== name || (owner.clusterId === manifest.clusterId && hasBackupsOrigin(host, manifest)))
      continue;
    findings.refuse({
      code: "WRONG_BACKUP",
      host: host.address,
      message: `the host belongs to a cluster named ${name}, but not to the one that the backup was taken from`,
      next: "choose another backup or, to give that cluster up, run `slipway delete` first",
    });
  }
}

/** The snapshot is unpacked where the Clusterfile says, but etcd looks where the backup says, so the two must agree. */
export function checkFolders(recipe: Recipe, observed: Observed, manifest: BackupManifest, findings: Findings): void {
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

/** A Config overwrites the backup's encryption configuration, now or later, so it must have the backup's keys. */
export function checkEncryptionKeys(
  recipe: Recipe,
  masters: SeenHost[],
  manifest: BackupManifest,
  findings: Findings,
): void {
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

/** A restore has no API to ask, so a master that SSH reaches dials the API servers of those that it does not. */
export async function findServingMasters({ context, spec, observed }: Observer): Promise<void> {
  const masters = [...observed.hosts.values()].filter((host) => isMaster(host.spec));
  const vantage = masters.find(factsOf);
  if (!vantage) return;
  const dial = async (master: SeenHost): Promise<void> => {
    const request = { host: asHost(vantage), address: master.address, port: API_SERVER_PORT };
    try {
      (await openLink(context, spec.agentPool, tunnel, tunnelRequestCodec.encode(request))).destroy();
      master.aliveWithoutSsh = true;
    } catch (error) {
      if (!hasProblem(error, "TUNNEL_FAILED")) throw error;
    }
  };
  await Promise.all(masters.filter((host) => !factsOf(host)).map(dial));
}

/** The target check of a restore, which is the only workflow that may list none of the cluster's hosts. */
export function requireNoOtherControlPlane(desired: DesiredCluster, { hosts }: Observed, clusterId: string): void {
  const listed = new Set(addressesOf(desired.listed.filter(isMaster)));
  const serving = [...hosts.values()].filter((host) => isAnsweringMaster(host, clusterId));
  if (serving.length === 0 || serving.some((host) => listed.has(host.address) && factsOf(host))) return;
  throw refused(
    ...serving.map(({ address, aliveWithoutSsh }) => ({
      code: "CLUSTER_STILL_SERVES",
      host: address,
      message: `this master of ${desired.spec.name} still runs, and the restore would ${
        aliveWithoutSsh ? "start a second control plane beside it" : "stop it and move the cluster to other machines"
      }`,
      next: "to move the cluster, give --allow-removal; to try a backup out, use machines that cannot reach the cluster",
    })),
  );
}
