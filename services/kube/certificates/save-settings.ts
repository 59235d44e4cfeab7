import { parse, stringify } from "yaml";
import { distinctNames } from "../../../lib/certificates/names.js";
import { readsV1beta4 } from "../../../lib/cluster/kubernetes-version.js";
import { apiServerNamesOf, lifetimeOf } from "../../../lib/steps/certificate-terms.js";
import type { Step } from "../../../lib/steps/step.js";
import { type ClusterApi, NOT_FOUND, unlessStatus } from "../access/cluster-api.js";

const place = { name: "kubeadm-config", namespace: "kube-system" };

export async function readSavedNames({ core }: ClusterApi): Promise<string[]> {
  const body = await unlessStatus(NOT_FOUND, core.readNamespacedConfigMap(place));
  return (parse(body?.data?.ClusterConfiguration ?? "")?.apiServer?.certSANs ?? []).map(String);
}

/** kubeadm reads them from the cluster when a master joins. */
export async function saveCertificateSettings(step: Step, { core }: ClusterApi): Promise<void> {
  const body = await core.readNamespacedConfigMap(place);
  const settings = parse(body.data?.ClusterConfiguration ?? "", { version: "1.1" });
  const certSANs = distinctNames([...(settings.apiServer?.certSANs ?? []), ...apiServerNamesOf(step)]);
  const lifetime = readsV1beta4(step.recipe) && { certificateValidityPeriod: `${lifetimeOf(step)}s` };
  const changed = { ...settings, ...lifetime, apiServer: { ...settings.apiServer, certSANs } };
  body.data = { ...body.data, ClusterConfiguration: stringify(changed, { version: "1.1", lineWidth: 0 }) };
  await core.replaceNamespacedConfigMap({ ...place, body });
}
