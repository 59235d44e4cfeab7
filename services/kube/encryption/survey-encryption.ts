import { POD_VOLUMES_SCRIPT } from "../../../lib/backup/master-files.js";
import { IDENTITY } from "../../../lib/cluster/encryption-at-rest.js";
import type {
  EncryptionQuery,
  EncryptionSurvey,
  MasterEncryption,
  StoredObjects,
} from "../../../lib/contracts/types.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { readFromHost } from "../../../lib/steps/step.js";
import { firstWorking, type Gateway } from "../access/gateway.js";
import { storedEntries } from "../external-etcd/etcd-access.js";

// This is enough for the prefix of an encrypted value, even with a long key name.
const VALUE_HEAD_BYTES = 512;
// These resources are stored in etcd under another name.
const RESOURCE_OF_FOLDER: Record<string, string> = {
  "services/specs": "services",
  "services/endpoints": "endpoints",
  minions: "nodes",
  controllers: "replicationcontrollers",
  ingress: "ingresses",
};

/** Custom resources are stored under GROUP/RESOURCE, and built-in ones under RESOURCE. */
function resourceOf(etcdKey: string): string {
  const [first = "", second] = etcdKey.split("/");
  if (first.includes(".")) return `${second}.${first}`;
  return RESOURCE_OF_FOLDER[`${first}/${second}`] ?? RESOURCE_OF_FOLDER[first] ?? first;
}

/** An encrypted value starts with k8s:enc:PROVIDER:VERSION:KEY:. */
function keyNameOf(value: Buffer): string {
  const [, provider, name] = /^k8s:enc:([^:]+):v\d+:([^:]*):/.exec(value.toString("utf8", 0, VALUE_HEAD_BYTES)) ?? [];
  return provider ? `${provider}:${name}` : IDENTITY.name;
}

/** `folder` narrows the count to one resource, as `secrets/` does. */
export async function countObjects(gateway: Gateway, folder = ""): Promise<StoredObjects[]> {
  const groups = new Map<string, StoredObjects>();
  for await (const entry of storedEntries(gateway, folder)) {
    const [resource, key] = [resourceOf(entry.key), keyNameOf(entry.value)];
    const group = groups.get(`${resource} ${key}`) ?? { resource, key, count: 0 };
    groups.set(`${resource} ${key}`, { ...group, count: group.count + 1 });
  }
  return [...groups.values()];
}

async function readEncryption(gateway: Gateway, { rootfs, wantedPath }: EncryptionQuery): Promise<MasterEncryption> {
  const script = renderScript([POD_VOLUMES_SCRIPT, "services/kube/encryption/read-encryption.sh"], {
    rootfs,
    wanted_path: wantedPath,
  });
  const output = await readFromHost(gateway, { title: "reading the encryption configuration", text: script });
  const [path = "", isConfig, isLoaded, text = "", wantedText = ""] = output.split("\0");
  const { address } = gateway.host;
  return { address, path, isConfig: isConfig === "yes", isLoaded: isLoaded === "yes", text, wantedText };
}

export async function describeEncryption(
  context: ServiceContext,
  pool: string,
  query: EncryptionQuery,
): Promise<EncryptionSurvey> {
  const { gateways, countsObjects } = query;
  return {
    masters: await Promise.all(gateways.map((host) => readEncryption({ context, pool, host }, query))),
    stored: countsObjects ? await firstWorking(gateways, (host) => countObjects({ context, pool, host })) : [],
  };
}
