// What a join and the step harden-node share: the variables of the script that puts a profile's files on a host.
import { AUDIT_FOLDER, AUDIT_VOLUME, hardeningFiles, signsKubelets } from "../../../lib/cluster/hardening.js";
import { documentOf, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { volumesOf } from "../../../lib/cluster/security-profile.js";
import type { CertificateAuthority } from "../../../lib/contracts/types.js";
import type { ScriptVariables } from "../../../lib/hosts/render-script.js";
import { lifetimeOf } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import { firstWorking, gatewayOf } from "../access/gateway.js";
import { inspectNode } from "../cluster/inspect-node.js";
import { issueServingPair, readSigningAuthority, type ServingPair } from "./kubelet-certificate.js";

export const PLACE_FILES_SCRIPT = "services/kube/hardening/place-hardening-files.sh";

export const authorityOf = (step: Step): Promise<CertificateAuthority> =>
  firstWorking(step.command.gateways, (host) => readSigningAuthority(gatewayOf(step, host)));

/** The variables of place-hardening-files.sh. */
export function hardeningVariables({ recipe, host }: Step, pair?: ServingPair): ScriptVariables {
  const volumes = volumesOf(mapAt(documentOf(recipe, "ClusterConfiguration"), "apiServer"));
  const hasLog = isMaster(host) && volumes.some(({ name }) => name === AUDIT_VOLUME);
  return {
    hardening_files: Object.entries(hardeningFiles(recipe, host)).flat(),
    audit_folder: hasLog ? AUDIT_FOLDER : "",
    serving_key: pair?.key ?? "",
    serving_certificate: pair?.certificate ?? "",
  };
}

/** A joining kubelet gets its certificate before it first starts, which saves it a restart. */
export async function servingPairForJoin(step: Step): Promise<ServingPair | undefined> {
  if (!signsKubelets(step.recipe)) return undefined;
  const [authority, { node }] = await Promise.all([authorityOf(step), inspectNode(step)]);
  return issueServingPair(step.recipe, authority, node, lifetimeOf(step));
}
