import { parse, stringify } from "yaml";
import { registryEndpointDigest, settingsDigests, withRegistryLogin } from "../../../lib/cluster/digests.js";
import { ENDPOINT_FALLBACK } from "../../../lib/cluster/endpoint-change.js";
import { clusterStateCodec, savedClusterfileCodec } from "../../../lib/contracts/codecs.js";
import type { ClusterState, RegistrySpec, SavedClusterfile } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { FORMAT_VERSION, readable } from "../../../lib/format-version.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";

const namespace = "kube-system";
const STATE_SECRET = "slipway-state";
const CLUSTERFILE_SECRET = "slipway-clusterfile";
const REGISTRY_CONFIG_MAP = "sealer-registry";

/** Slipway keeps its state in Secrets, because a digest of the settings would let a weak password be guessed. */
export async function readSecret({ core }: KubernetesApi, name: string): Promise<object | undefined> {
  const secret = await unlessStatus(NOT_FOUND, core.readNamespacedSecret({ name, namespace }));
  return secret && JSON.parse(Buffer.from(secret.data?.state ?? "", "base64").toString());
}

export async function writeSecret({ core }: KubernetesApi, name: string, value: object): Promise<void> {
  const secret = { name, namespace, body: { metadata: { name }, stringData: { state: JSON.stringify(value) } } };
  if (!(await unlessStatus(NOT_FOUND, core.replaceNamespacedSecret(secret)))) await core.createNamespacedSecret(secret);
}

/** Earlier releases kept one digest of the registry's endpoint and login together, so only the ConfigMap tells the endpoint. */
async function readRegistryEndpoint({ core }: ClusterApi): Promise<string> {
  const found = await unlessStatus(NOT_FOUND, core.readNamespacedConfigMap({ name: REGISTRY_CONFIG_MAP, namespace }));
  const record = parse(found?.data?.registry ?? "", { logLevel: "silent" });
  const registry = record?.external ?? record?.local?.localregistry;
  if (!registry) return "";
  return registryEndpointDigest({
    ...registry.registryconfig,
    external: !!record.external,
    insecure: !!registry.insecure,
  });
}

export async function readClusterState(api: ClusterApi): Promise<ClusterState | undefined> {
  const stored = await readSecret(api, STATE_SECRET);
  const state = stored && readable(`the Secret ${namespace}/${STATE_SECRET}`, clusterStateCodec.create(stored));
  if (state) state.settings.registryEndpoint ||= await readRegistryEndpoint(api);
  return state;
}

export const requireClusterState = async (api: ClusterApi): Promise<ClusterState> =>
  required(await readClusterState(api), "the cluster's state");

/** Returns milliseconds since 1970. The Secret is created as the last step of an install or an adoption. */
export async function readInstallTime({ core }: ClusterApi): Promise<number> {
  const secret = await unlessStatus(NOT_FOUND, core.readNamespacedSecret({ name: STATE_SECRET, namespace }));
  return secret?.metadata?.creationTimestamp?.getTime() ?? 0;
}

/** Renders the record in sealer's format, for the programs that read it, but never with the password. */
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

async function saveRegistryRecord({ core }: ClusterApi, registry: RegistrySpec, hosts: string[]): Promise<void> {
  const data = { registry: renderRegistryRecord(registry, hosts) };
  const configMap = { name: REGISTRY_CONFIG_MAP, namespace, body: { metadata: { name: REGISTRY_CONFIG_MAP }, data } };
  if (!(await unlessStatus(NOT_FOUND, core.replaceNamespacedConfigMap(configMap)))) {
    await core.createNamespacedConfigMap(configMap);
  }
}

export async function saveClusterState(step: Step, api: ClusterApi): Promise<void> {
  const { command, recipe } = step;
  const registryHosts = command.registryHosts.map(({ address }) => address);
  await saveRegistryRecord(api, step.registry, registryHosts);

  // The Secret is written last, because its presence means that the install has finished.
  const earlier = await readClusterState(api);
  const { cluster, image, imageDigest, kubeadmDocuments } = recipe;
  const adopted = INPUT.adopts.read(step);
  const addons = recipe.addons.map(({ name }) => name);
  const first = {
    image,
    imageDigest,
    kubeadmDocuments,
    addons,
    adopted,
    asksAboutSelinux: recipe.hostConfig !== undefined,
    settings: settingsDigests(recipe),
    upgrade: undefined,
    // An adopted cluster may have been upgraded from any image.
    previousImageDigest: adopted ? "" : imageDigest,
  };
  // A restore gives every host the recipe's registry login, which may be newer than the backup.
  const restored =
    INPUT.backup.read(step) && earlier
      ? { ...withRegistryLogin(recipe, earlier), image, imageDigest, addons, upgrade: undefined }
      : {};
  await writeSecret(api, STATE_SECRET, {
    version: FORMAT_VERSION,
    ...first,
    ...earlier,
    ...restored,
    cluster,
    registryHosts,
  });
}

export async function changeClusterState(
  api: ClusterApi,
  change: (state: ClusterState) => Partial<ClusterState>,
): Promise<void> {
  const state = await requireClusterState(api);
  await writeSecret(api, STATE_SECRET, { ...state, ...change(state) });
}

/** Until `endLoginChange`, no login matches the cluster's, so an `apply` with any file goes through the whole change. */
export async function beginLoginChange(_step: Step, api: ClusterApi): Promise<void> {
  await changeClusterState(api, ({ settings }) => ({ settings: { ...settings, registry: "changing" } }));
}

export async function endLoginChange(step: Step, api: ClusterApi): Promise<void> {
  const state = await requireClusterState(api);
  await saveRegistryRecord(api, step.registry, state.registryHosts);
  await writeSecret(api, STATE_SECRET, withRegistryLogin(step.recipe, state));
}

/** From here on, the cluster's nodes may differ, so an `apply` with any file goes through the whole change. */
export async function noteEndpointChange(step: Step, api: ClusterApi): Promise<void> {
  const { fallback } = INPUT.endpointChange.read(step);
  await changeClusterState(api, ({ settings }) => ({ settings: { [ENDPOINT_FALLBACK]: fallback, ...settings } }));
}

export async function beginUpgrade(step: Step, api: ClusterApi): Promise<void> {
  const { image, imageDigest, kubernetesVersion } = step.recipe;
  const backup = INPUT.upgradeBackup.read(step);
  await changeClusterState(api, () => ({ upgrade: { image, imageDigest, kubernetesVersion, backup } }));
}

export async function endUpgrade({ recipe: { image, imageDigest, addons } }: Step, api: ClusterApi): Promise<void> {
  await changeClusterState(api, (state) => ({
    image,
    imageDigest,
    addons: addons.map(({ name }) => name),
    upgrade: undefined,
    previousImageDigest: state.imageDigest === imageDigest ? state.previousImageDigest : state.imageDigest,
  }));
}

export async function readSavedClusterfile(api: ClusterApi): Promise<SavedClusterfile | undefined> {
  const stored = await readSecret(api, CLUSTERFILE_SECRET);
  return stored && readable(`the Secret kube-system/${CLUSTERFILE_SECRET}`, savedClusterfileCodec.create(stored));
}

export async function saveClusterfile(step: Step, api: ClusterApi): Promise<void> {
  const saved = await INPUT.clusterfile.read(step);
  await writeSecret(api, CLUSTERFILE_SECRET, { ...saved, writer: step.command.installation });
}
