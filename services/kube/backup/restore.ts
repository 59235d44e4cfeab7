import { encryptionFileOf, filesForMaster } from "../../../lib/backup/master-files.js";
import { manifestOf, masterFilesOf, stagedBackup } from "../../../lib/backup/staged-backup.js";
import { droppedKeys, parseEncryptionRules } from "../../../lib/cluster/encryption-at-rest.js";
import { etcdDataOf } from "../../../lib/cluster/kubeadm-settings.js";
import { besideRootfs } from "../../../lib/cluster/rootfs.js";
import type { ControlPlaneBackup, StagedBackup } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { renderCode, renderScript } from "../../../lib/hosts/render-script.js";
import { hostPort } from "../../../lib/network.js";
import { INPUT, OUTPUTS } from "../../../lib/steps/inputs.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import { type ClusterApi, withStepApi } from "../access/cluster-api.js";
import { NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { barNode, liftBars } from "../cluster/barred-nodes.js";
import { inspectNode } from "../cluster/inspect-node.js";
import { listNodes } from "../cluster/nodes.js";
import { restoredAuthorityFiles } from "../kubeadm/authority-files.js";
import { tokenFor } from "../kubeadm/kubeadm.js";
import { CONFIG_FILE, kubeScript, runKubeadm } from "../kubeadm/node-scripts.js";
import { renderRestoreConfig } from "../kubeadm/render-kubeadm-config.js";
import { unpinSettings } from "../kubeadm/unpin-masters.js";

const PEER_PORT = 2380;
// Masters that join later copy this file. A master that missed the restore has an older time in it, or no file.
const RESTORED_AT = "/etc/kubernetes/slipway-restored-at";

const stagedOf = (step: Step): Promise<StagedBackup> => stagedBackup(step.context, INPUT.backup.require(step));

async function backupOf(step: Step): Promise<ControlPlaneBackup> {
  return required(manifestOf(step.context, await stagedOf(step)).controlPlane, "the control plane");
}

/** Runs before any master is stopped, since it shows that the snapshot is usable. */
export async function unpackSnapshot(step: Step): Promise<void> {
  const { node } = await inspectNode(step);
  const text = kubeScript(step, "unpack-snapshot.sh", {
    folder: besideRootfs(step.recipe, "restore"),
    image: (await backupOf(step)).etcdImage,
    name: node.name,
    peer_url: `https://${hostPort(node.address, PEER_PORT)}`,
  });
  await step.change({ title: "unpacking etcd's snapshot", text });
}

export async function checkRestoreRoom(step: Step): Promise<void> {
  const { snapshotBytes } = await stagedOf(step);
  const text = kubeScript(step, "check-restore-room.sh", { snapshot_bytes: snapshotBytes });
  await step.read({ title: "checking the room for etcd's data", text });
}

export async function stopMaster(step: Step): Promise<void> {
  const aside = besideRootfs(step.recipe, `etcd-before-${step.command.operation}`);
  await step.change({ title: "stopping the master", text: kubeScript(step, "stop-master.sh", { aside }) });
}

/** A master keeps its own encryption configuration, which may have newer keys, unless it lacks one of the backup's. */
async function lacksBackupsKeys(step: Step, path: string, saved: string): Promise<boolean> {
  const text = renderCode('[ ! -f "$path" ] || { echo && cat -- "$path"; }', { path });
  const present = await step.read({ title: "reading the encryption configuration", text });
  return present !== "" && droppedKeys(parseEncryptionRules(saved), parseEncryptionRules(present)).length > 0;
}

/** Puts back the control plane's files and the owner's static pods, where the master lacks them. */
export async function restoreFiles(step: Step): Promise<void> {
  const { command, context, host } = step;
  const saved = filesForMaster(await masterFilesOf(context, await stagedOf(step)), command.masters, host.address);
  const { path, text: encryption = "" } = encryptionFileOf(await backupOf(step));
  const text = renderScript("services/kube/backup/place-master-files.sh", {
    files: (saved?.files ?? []).flatMap((file) => [
      file.path,
      file.mode,
      file.owner,
      // During a key rotation, another master's copy may lack a key of the master that took the snapshot.
      file.base64 || Buffer.from((file.path === path && encryption) || file.text).toString("base64"),
    ]),
    folders: saved?.folders ?? [],
    are_its_own: saved?.address === host.address,
    encryption_path: encryption && (await lacksBackupsKeys(step, path, encryption)) ? path : "",
    encryption_text: encryption,
  });
  await step.change({ title: "putting back the control plane's files", text });
}

/** Starts a one-master cluster on the backup's keys and data. */
export async function restoreFirstMaster(step: Step): Promise<StepOutputs> {
  const { command, context, host, recipe } = step;
  const [{ node, joinedIn }, backup] = await Promise.all([inspectNode(step), backupOf(step)]);
  const manifest = manifestOf(context, await stagedOf(step));
  const masters = { before: manifest.masters, after: command.masters };
  const config = renderRestoreConfig(recipe, node, tokenFor(step), backup, masters);
  const folder = besideRootfs(recipe, "restore");
  const flags = [
    `--ignore-preflight-errors=DirAvailable-${etcdDataOf(recipe).replaceAll("/", "-")}`,
    // The add-ons are in the snapshot. The other two phases need the Node, which the snapshot may bar from registering.
    "--skip-phases=addon,upload-config,mark-control-plane",
  ];
  const files = {
    ...backup.files,
    ...restoredAuthorityFiles(manifest),
    [RESTORED_AT]: String(Math.floor(Date.now() / 1000)),
    [CONFIG_FILE]: config,
  };
  if (joinedIn !== command.operation) {
    await runKubeadm(step, { verb: "init", flags, asMaster: true, files, etcdSeed: `${folder}/etcd` });
  }
  await withStepApi(step, (api) => liftBars(api, node), [host]);
  await step.change({ title: "marking the master", text: kubeScript(step, "mark-master.sh", { config, folder }) });
  return { [OUTPUTS.nodeName]: node.name };
}

/** Deletes the Nodes of the snapshot's other masters, which have left etcd. A master that rejoins gets a new Node. */
export async function dropLostMasters(step: Step, api: ClusterApi): Promise<void> {
  const { inputs, masters } = step.command;
  // This comes first, while the Nodes still show which masters the snapshot's settings may name.
  await unpinSettings(step, api);
  for (const node of await listNodes(api)) {
    const { name, address, controlPlane } = node;
    const willRejoin = masters.includes(address);
    if (name === inputs[OUTPUTS.nodeName] || !(controlPlane || willRejoin)) continue;
    await step.confirm();
    await (willRejoin ? unlessStatus(NOT_FOUND, api.core.deleteNode({ name })) : barNode(api, node));
  }
}
