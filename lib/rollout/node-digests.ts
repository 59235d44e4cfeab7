import { type Document, documentOf, part } from "../cluster/kubeadm-document.js";
import { isMaster } from "../cluster/node-settings.js";
import type { Recipe } from "../contracts/types.js";
import { digestOf } from "../digest/digest-of.js";

// Nodes store these digests, so a change to what they cover makes the next apply drain every node.

type Documents = Pick<Recipe, "kubeadmDocuments">;

// Renewal brings these to a running cluster.
const CERTIFICATE_SETTINGS: string[] = ["certSANs", "certificateValidityPeriod", "caCertificateValidityPeriod"];

export function withoutCertificateSettings(document: Document): Document {
  return JSON.parse(JSON.stringify(document), (key, value) => {
    const isEmptied = key === "apiServer" && JSON.stringify(value) === "{}";
    return isEmptied || CERTIFICATE_SETTINGS.includes(key) ? undefined : value;
  });
}

const controlPlaneSettings = (source: Documents): Document =>
  withoutCertificateSettings(documentOf(source, "ClusterConfiguration"));

/** No master is the first for good, so each follows the InitConfiguration's too. */
export function kubeletArgumentsOf(source: Documents, host: { roles: string[] }): Document {
  const argumentsIn = (kind: string): Document =>
    part(part(documentOf(source, kind), "nodeRegistration"), "kubeletExtraArgs");
  return { ...(isMaster(host) && argumentsIn("InitConfiguration")), ...argumentsIn("JoinConfiguration") };
}

/** Of what kubeadm keeps in the cluster. */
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
