import type { ClusterState, Recipe, RegistrySpec } from "../contracts/types.js";
import { digestOf } from "../digest.js";
import { required } from "../errors.js";
import { cgroupDriverOf, type Document, documentOf, mapAt } from "./kubeadm-settings.js";
import { isMaster } from "./node-settings.js";

/** Covers the registry's settings that can never change. For an external registry, that is only its address. */
export function registryEndpointDigest(spec: Pick<RegistrySpec, "domain" | "port" | "external" | "insecure">): string {
  return digestOf([spec.domain, spec.port, spec.external, spec.insecure && !spec.external]);
}

function registryDigest({ domain, port, username, password, external, insecure, ca }: RegistrySpec): string {
  return digestOf([domain, port, username, password, external, insecure, ca]);
}

/**
 * Returns what a cluster was set up with, so that a later edit is noticed. Clusters store these digests, so each lists
 * its fields: a field that the recipe gains later must not make every cluster look changed.
 */
export function settingsDigests(recipe: Recipe): Record<string, string> {
  const registry = required(recipe.registry, "the registry");
  return {
    registry: registryDigest(registry),
    registryEndpoint: registryEndpointDigest(registry),
    containerRuntime: recipe.containerRuntime,
    clusterRuntime: recipe.clusterRuntime,
    CgroupDriver: cgroupDriverOf(recipe.env),
  };
}

/** Whether the recipe names the cluster's registry, but with another login. */
export function changesRegistryLogin(recipe: Recipe, { settings }: ClusterState): boolean {
  const registry = required(recipe.registry, "the registry");
  if (settings.registry === registryDigest(registry)) return false;
  // The state in a backup of an earlier release has no digest of the endpoint.
  const withoutLogin = registryDigest({ ...registry, username: "", password: "" });
  return settings.registryEndpoint === registryEndpointDigest(registry) || settings.registry === withoutLogin;
}

/**
 * Returns the state as it will be once the cluster has the recipe's registry login, for plans that change the login.
 */
export function withRegistryLogin(recipe: Recipe, state: ClusterState): ClusterState {
  if (!changesRegistryLogin(recipe, state)) return state;
  return { ...state, settings: { ...state.settings, registry: settingsDigests(recipe).registry ?? "" } };
}

/** Each master stores this digest, so that a wrong Clusterfile is recognised while the API server is down. */
export function replicaSettings(recipe: Recipe): string {
  return digestOf([recipe.imageDigest, settingsDigests(recipe).registry]);
}

// Nodes store the digests below, so a change to what they cover makes the next apply drain every node.

type Documents = Pick<Recipe, "kubeadmDocuments">;

// Certificate renewal applies these settings to a running cluster, so they need no rollout.
const CERTIFICATE_SETTINGS: string[] = ["certSANs", "certificateValidityPeriod", "caCertificateValidityPeriod"];

export function withoutCertificateSettings(document: Document): Document {
  return JSON.parse(JSON.stringify(document), (key, value) => {
    const isEmptied = key === "apiServer" && JSON.stringify(value) === "{}";
    return isEmptied || CERTIFICATE_SETTINGS.includes(key) ? undefined : value;
  });
}

const controlPlaneSettings = (source: Documents): Document =>
  withoutCertificateSettings(documentOf(source, "ClusterConfiguration"));

/** No master stays special after the install, so every master also gets the InitConfiguration's arguments. */
export function kubeletArgumentsOf(source: Documents, host: { roles: string[] }): Document {
  const argumentsIn = (kind: string): Document =>
    mapAt(mapAt(documentOf(source, kind), "nodeRegistration"), "kubeletExtraArgs");
  return { ...(isMaster(host) && argumentsIn("InitConfiguration")), ...argumentsIn("JoinConfiguration") };
}

/** Covers the settings that kubeadm keeps in the cluster's ConfigMaps. */
export const sharedSettingsDigest = (source: Documents): string =>
  digestOf([
    controlPlaneSettings(source),
    documentOf(source, "KubeletConfiguration"),
    documentOf(source, "KubeProxyConfiguration"),
  ]);

export function kubeletDigest(recipe: Recipe, host: { roles: string[] }): string {
  const settings = [documentOf(recipe, "KubeletConfiguration"), kubeletArgumentsOf(recipe, host)];
  return digestOf([recipe.kubernetesVersion, recipe.nodeFiles, ...settings]).slice(0, 8);
}

export function controlPlaneDigest(recipe: Recipe, host: { roles: string[] }): string {
  return isMaster(host) ? digestOf([recipe.kubernetesVersion, controlPlaneSettings(recipe)]).slice(0, 8) : "";
}
