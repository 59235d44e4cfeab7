import { stringify } from "yaml";
import { settingsDigests } from "../../lib/cluster/settings-digests.js";
import { clusterStateCodec } from "../../lib/contracts/codecs.js";
import { FORMAT_VERSION, readable } from "../../lib/contracts/format-version.js";
import type { ClusterState, RegistrySpec } from "../../lib/contracts/types.js";
import type { Step } from "../../lib/steps/step.js";
import { type ClusterApi, NOT_FOUND, unlessStatus } from "./access/cluster-api.js";
import { readSecret, writeSecret } from "./access/own-secrets.js";

const namespace = "kube-system";
const STATE_SECRET = "slipway-state";
const REGISTRY_CONFIG_MAP = "sealer-registry";

export async function readClusterState(api: ClusterApi): Promise<ClusterState | undefined> {
  const stored = await readSecret(api, STATE_SECRET);
  return stored && readable(`the Secret ${namespace}/${STATE_SECRET}`, clusterStateCodec.create(stored));
}

/** In sealer's shape, for the programs that read it, but never with the password. */
function renderRegistryRecord(registry: RegistrySpec, deployhosts: string[]): string {
  const { domain, port, username, ha, insecure, certificateNames: dnsnames, certificateAddresses: ips } = registry;
  const registryconfig = { domain, port, username, password: "" };
  if (registry.external) {
    return stringify({ external: { registryconfig }, local: { localregistry: null, deployhosts: [], vip: "" } });
  }
  const cert = { subjectaltname: dnsnames.length + ips.length > 0 ? { dnsnames, ips } : null };
  const local = { localregistry: { registryconfig, ha, insecure, cert }, deployhosts, vip: "" };
  return stringify({ external: null, local }, { version: "1.1" });
}

export async function saveClusterState(step: Step, api: ClusterApi): Promise<void> {
  const { core } = api;
  const { command, recipe } = step;
  const registryHosts = command.registryHosts.map(({ address }) => address);

  const data = { registry: renderRegistryRecord(step.registry, registryHosts) };
  const configMap = { name: REGISTRY_CONFIG_MAP, namespace, body: { metadata: { name: REGISTRY_CONFIG_MAP }, data } };
  if (!(await unlessStatus(NOT_FOUND, core.replaceNamespacedConfigMap(configMap)))) {
    await core.createNamespacedConfigMap(configMap);
  }

  // Written last: its presence is what says that the install has finished.
  const earlier = await readClusterState(api);
  const state: ClusterState = {
    version: FORMAT_VERSION,
    cluster: recipe.cluster,
    image: recipe.image,
    imageDigest: recipe.imageDigest,
    registryHosts,
    settings: earlier?.settings ?? settingsDigests(recipe),
  };
  await writeSecret(api, STATE_SECRET, state);
}
