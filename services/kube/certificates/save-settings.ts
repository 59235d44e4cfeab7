import { distinctNames } from "../../../lib/certificates/names.js";
import type { Document } from "../../../lib/cluster/kubeadm-document.js";
import { part } from "../../../lib/cluster/kubeadm-document.js";
import { required } from "../../../lib/contracts/format-version.js";
import { apiServerNamesOf, lifetimeOf } from "../../../lib/steps/certificate-terms.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { clusterSettings } from "../kubeadm/live-settings.js";

/** kubeadm reads them from the cluster when a master joins. */
export async function saveCertificateSettings(step: Step, api: ClusterApi): Promise<void> {
  const { document, replace } = required(await clusterSettings(api), "kubeadm's settings");
  const certSANs = distinctNames([...savedNamesIn(document), ...apiServerNamesOf(step)]);
  const lifetime = String(document.apiVersion).endsWith("v1beta4") && {
    certificateValidityPeriod: `${lifetimeOf(step)}s`,
  };
  await replace({ ...document, ...lifetime, apiServer: { ...part(document, "apiServer"), certSANs } });
}

export const savedNamesIn = (settings: Document): string[] =>
  [part(settings, "apiServer").certSANs ?? []].flat().map(String);
