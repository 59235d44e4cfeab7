// The steps that give the masters a key. Each reads the masters' files and checks what must hold before it, since a
// plan may be resumed long after it was made. A step's gateways are all the masters.
import { type EncryptionKey, IDENTITY } from "../../../lib/cluster/encryption-at-rest.js";
import { newKey, PROVIDER, parseKeyFile, renderKeyFile } from "../../../lib/cluster/key-file.js";
import {
  allKeysOf,
  KEY_FILE,
  keysToShare,
  parseMasterKeys,
  READ_KEYS_SCRIPT,
  readsWith,
  serialOf,
  withWriteKey,
  writesWith,
} from "../../../lib/cluster/master-keys.js";
import type { Host, MasterKeys } from "../../../lib/contracts/types.js";
import { sha256 } from "../../../lib/digest.js";
import { failed, required } from "../../../lib/errors.js";
import { renderCode, renderScript, scriptSource } from "../../../lib/hosts/render-script.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { listNodes } from "../cluster/nodes.js";
import { RESTART_SCRIPT } from "../kubeadm/certificates.js";
import { type HealthCheck, requireHealthAfter } from "../rollout/health.js";
import { rewriteEverySecret } from "./rewrite-secrets.js";
import { countObjects } from "./survey-encryption.js";

interface Master extends MasterKeys {
  host: Host;
  /** The file's text, with the keys. */
  text: string;
}

const AGAIN = "see `slipway status`, then run the same command again";

function stop(host: string, message: string): never {
  throw failed({ code: "ENCRYPTION_KEYS_DIFFER", host, message, next: AGAIN });
}

async function readMaster(step: Step, host: Host): Promise<Master> {
  const code = `${scriptSource(READ_KEYS_SCRIPT)}printf '\\0'; [ ! -e "$key_file" ] || cat -- "$key_file"`;
  const output = await step.read({ title: "reading the encryption keys", text: renderCode(code) }, host);
  const [facts = "", text = ""] = output.split("\0");
  const lines = facts.split("\n").map((line) => line.split("="));
  const keys = parseMasterKeys((wanted) => lines.flatMap(([name, value = ""]) => (name === wanted ? value : [])));
  if (!keys) return stop(host.address, "the host has lost a master's files");
  if (keys.isEdited) return stop(host.address, `${KEY_FILE} was edited by hand`);
  return { ...keys, host, text };
}

const readMasters = (step: Step): Promise<Master[]> =>
  Promise.all(step.command.gateways.map((host) => readMaster(step, host)));

const keysIn = (masters: Master[]): EncryptionKey[] => [IDENTITY, ...masters.flatMap(({ text }) => parseKeyFile(text))];

async function writeKeys(
  step: Step,
  master: Master,
  names: string[],
  { known, needsRestart }: { known: EncryptionKey[]; needsRestart: boolean },
): Promise<void> {
  const keyNamed = (wanted: string): EncryptionKey =>
    required(
      known.find(({ name }) => name === wanted),
      `the key ${wanted}`,
    );
  const text = renderScript("services/kube/encryption/write-key-file.sh", {
    earlier_digest: sha256(master.text),
    content: renderKeyFile(names.map(keyNamed)),
    needs_restart: needsRestart,
  });
  await step.change({ title: "writing the encryption keys", text, next: AGAIN }, { host: master.host });
  step.note(`${master.host.address} has ${names.join(", ")}`);
}

/** Gives every master the keys that it lacks, among them a new one if no master has the serial that the plan asks for. */
export async function shareKeys(step: Step): Promise<void> {
  const masters = await readMasters(step);
  const [serial, newest] = [INPUT.keySerial.read(step), serialOf(allKeysOf(masters)[0])];
  const added = serial > newest ? [newKey(serial)] : [];
  if (newest === 0 && serial !== 1) stop("", `no master has ${KEY_FILE}`);
  const known = [...keysIn(masters), ...added];
  for (const master of masters) {
    const names = keysToShare(
      master,
      masters,
      added.map(({ name }) => name),
    );
    // An API server that does not read the file yet gets it with the rollout's restart.
    if (names) await writeKeys(step, master, names, { known, needsRestart: !master.isUnused });
  }
}

/** Restarts the master's API server if its keys have changed, and waits until it serves again. */
export async function loadKeys(step: Step): Promise<void> {
  if (!(await readMaster(step, step.host)).awaitsRestart) return;
  const code = `${scriptSource(RESTART_SCRIPT)}components=(kube-apiserver); restart_control_plane`;
  const text = renderCode(code, { restart_kubelet: false });
  const next = "read kube-apiserver's log in /var/log/pods on the host, then run the same command again";
  await step.change({ title: "restarting the API server", text, next });
  // An API server is not ready until it has listed, and so decrypted, every Secret.
  const check: HealthCheck = async (api) => ((await api.isReady()) ? [] : ["this master's API server is not ready"]);
  await requireHealthAfter(step, check, "the API server does not work with its new encryption keys");
  // The marker stays until now, so that a later plan restarts no other API server while this one is down.
  await step.change({ title: "noting the restart", text: renderCode('rm -f "$keys_await_restart"') });
}

/** Returns the masters and the newest key, or throws unless every API server of the cluster passes the test. */
async function requireEveryMaster(
  step: Step,
  api: ClusterApi,
  passes: (master: MasterKeys, newest: string) => boolean,
  verb: string,
): Promise<{ masters: Master[]; newest: string }> {
  const masters = await readMasters(step);
  const newest = allKeysOf(masters)[0] ?? IDENTITY.name;
  for (const { address, controlPlane } of await listNodes(api)) {
    if (controlPlane && !masters.some(({ host }) => host.address === address))
      stop(address, "the plan does not cover this master, which could be left without a key");
  }
  for (const master of masters) {
    if (serialOf(newest) === 0 || !passes(master, newest))
      stop(master.host.address, `this master's API server does not ${verb} with the newest encryption key`);
  }
  return { masters, newest };
}

/** Makes the newest key the one that every master writes with. */
export async function switchKey(step: Step, api: ClusterApi): Promise<void> {
  // A master that an earlier attempt has switched passed this test then.
  const passes = (master: MasterKeys, newest: string): boolean =>
    readsWith(master, newest) || (!master.isUnused && master.names[0] === newest);
  const { masters, newest } = await requireEveryMaster(step, api, passes, "read");
  const known = keysIn(masters);
  for (const master of masters.filter(({ names }) => names[0] !== newest))
    await writeKeys(step, master, withWriteKey(newest, master.names), { known, needsRestart: true });
}

export async function rewriteSecrets(step: Step, api: ClusterApi): Promise<void> {
  await requireEveryMaster(step, api, writesWith, "write");
  await rewriteEverySecret(step, api);
}

/** Asks etcd itself, since a Secret under a dropped key is lost for good. */
async function requireAllUnder(newest: string, api: ClusterApi): Promise<void> {
  const stored = await countObjects(api.gateway, "secrets/");
  const left = stored.filter(({ key }) => key !== `${PROVIDER}:${newest}`);
  // Slipway's own state is a Secret, so finding none means that they are stored elsewhere.
  if (stored.length === 0) {
    const message = "Slipway finds no Secret in etcd, so it cannot tell that none needs the old key, which stays";
    throw failed({ code: "SECRETS_NOT_REWRITTEN", message, next: "keep Secrets out of etcd-servers-overrides" });
  }
  if (left.length === 0) return;
  throw failed({
    code: "SECRETS_NOT_REWRITTEN",
    message: "etcd still has Secrets that are not under the newest key, so the old key stays",
    output: left.map(({ key, count }) => `${count} under ${key}`).join("\n"),
    next: "stop any API server that is not one of the masters', then run `slipway security rotate-key`",
  });
}

/** No API server restarts for this: none writes with the old keys, and nothing is left to read with them. */
export async function dropOldKeys(step: Step, api: ClusterApi): Promise<void> {
  const { masters, newest } = await requireEveryMaster(step, api, writesWith, "write");
  await requireAllUnder(newest, api);
  const known = keysIn(masters);
  for (const master of masters.filter(({ names }) => names.length > 1))
    await writeKeys(step, master, [newest], { known, needsRestart: false });
}
