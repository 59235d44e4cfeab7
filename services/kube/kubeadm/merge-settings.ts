import { isDeepStrictEqual } from "node:util";
import { withoutCertificateSettings } from "../../../lib/cluster/digests.js";
import { type Document, isDocument, part } from "../../../lib/cluster/kubeadm-settings.js";

/** A three-way merge: applies the changes from `earlier` to `wanted` to `live`, and keeps other changes there. */
export function mergeChanges(live: Document, earlier: Document, wanted: Document): Document {
  const merged = new Map(Object.entries(live));
  for (const key of new Set([...Object.keys(earlier), ...Object.keys(wanted)])) {
    if (isDeepStrictEqual(earlier[key], wanted[key])) continue;
    const isMap = isDocument(wanted[key] ?? earlier[key]);
    const value = isMap ? mergeChanges(part(live, key), part(earlier, key), part(wanted, key)) : wanted[key];
    const isGone = wanted[key] === undefined && Object.keys(value ?? {}).length === 0;
    if (isGone) merged.delete(key);
    else merged.set(key, value);
  }
  return Object.fromEntries(merged);
}

function withArguments(document: Document, convert: (value: unknown) => unknown): Document {
  return JSON.parse(JSON.stringify(document), (key, value) => (key === "extraArgs" && value ? convert(value) : value));
}

/** Converts the extraArgs of either API version to maps. A repeated argument becomes a list. */
export function argumentsAsMaps(document: Document): Document {
  return withArguments(document, (value) => {
    if (!Array.isArray(value)) return value;
    const byName = new Map<string, unknown[]>();
    for (const item of value) byName.set(item.name, [...(byName.get(item.name) ?? []), item.value]);
    return Object.fromEntries([...byName].map(([name, values]) => [name, values.length > 1 ? values : values[0]]));
  });
}

const ONLY_IN_V1BETA4: string[] = ["encryptionAlgorithm", "proxy", "extraEnvs", "disabled"];

/** The result keeps the API version of `live`, which the running release's kubeadm must still be able to read. */
export function mergeClusterSettings(live: Document, earlier: Document, wanted: Document): Document {
  const isV1beta4 = String(live.apiVersion).endsWith("v1beta4");
  const unknown = isV1beta4 ? ["timeoutForControlPlane"] : ONLY_IN_V1BETA4;
  // kubeadm itself updates kubernetesVersion, once the first master is upgraded.
  const comparable = ({ kubernetesVersion: _version, ...document }: Document): Document =>
    JSON.parse(JSON.stringify(argumentsAsMaps(withoutCertificateSettings(document))), (key, value) =>
      unknown.includes(key) ? undefined : value,
    );
  const merged = mergeChanges(argumentsAsMaps(live), comparable(earlier), comparable(wanted));
  if (!isV1beta4) return merged;
  return withArguments(merged, (map) =>
    Object.entries(map ?? {}).flatMap(([name, values]) => [values].flat().map((value) => ({ name, value }))),
  );
}

/** The settings that say where the control plane's container images are. */
export function imageSettingsOf(document: Document): Document {
  const placeIn = ({ imageRepository, imageTag }: Document): Document => ({ imageRepository, imageTag });
  const etcd = { local: placeIn(part(part(document, "etcd"), "local")) };
  return JSON.parse(
    JSON.stringify({ imageRepository: document.imageRepository, dns: placeIn(part(document, "dns")), etcd }),
  );
}
