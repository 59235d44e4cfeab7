import { randomBytes, X509Certificate } from "node:crypto";
import { authorityId, type CaStage, signingAuthority, stagesUpTo } from "../../../lib/cluster/authority.js";
import { CERTIFICATES_SCRIPT, parseLifetime } from "../../../lib/cluster/certificates.js";
import { asTrustAnchor, createAuthority } from "../../../lib/cluster/issue-certificate.js";
import { documentOf } from "../../../lib/cluster/kubeadm-settings.js";
import type { CertificateAuthority } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import { type AuthorityFiles, ROTATION_FILES, readFromMaster } from "../kubeadm/authority-files.js";

export const CA_FILES_SCRIPTS: string[] = [CERTIFICATES_SCRIPT, "services/kube/authority/ca-files.sh"];

export const idOf = ({ certificate }: CertificateAuthority): string => authorityId(new X509Certificate(certificate));

/** The CAs that a node trusts after the stage, with the one that signs first. Outside a rotation, there is only one. */
export function trustedAfter(stage: CaStage, { present, rotation }: AuthorityFiles): CertificateAuthority[] {
  if (stage === "finish") return [rotation?.next ?? signingAuthority(present)];
  const { old, next } = required(rotation, "the rotation's files on the master");
  return stage === "trust" ? [old, next] : [next, old];
}

export const bundleOf = (authorities: CertificateAuthority[]): string =>
  authorities.map(({ certificate }) => certificate).join("");

async function newAuthority(step: Step): Promise<CertificateAuthority> {
  const given = await INPUT.authority.read(step);
  if (given) return asTrustAnchor(given);
  const lifetime = parseLifetime(String(documentOf(step.recipe, "ClusterConfiguration").caCertificateValidityPeriod));
  // Some clients pick a certificate's issuer from a bundle by its name alone, so the name must not be the old CA's.
  return createAuthority("kubernetes", `slipway-${randomBytes(4).toString("hex")}`, lifetime);
}

/** Gives every master the same old and new CA. A CA that an earlier attempt has left on any master is kept. */
export async function prepareRotation(step: Step): Promise<void> {
  const masters = step.command.gateways;
  const found = await Promise.all(masters.map((master) => readFromMaster(step, master)));
  const progressOf = ({ rotation }: AuthorityFiles): number => (rotation ? stagesUpTo(rotation.completed) : -1);
  const source = required(found.toSorted((a, b) => progressOf(b) - progressOf(a))[0], "a master");
  const { old, next, started, completed } = source.rotation ?? {
    old: signingAuthority(source.present),
    next: await newAuthority(step),
    started: new Date().toISOString(),
    completed: "",
  };
  const contents = [old.certificate, old.key, next.certificate, next.key, started, completed];
  const text = renderScript([CERTIFICATES_SCRIPT, "services/kube/authority/prepare-ca.sh"], {
    first: source.first,
    files: ROTATION_FILES.flatMap((name, index) => [name, contents[index] ?? ""]),
  });
  for (const [index, host] of masters.entries()) {
    if (found[index]?.rotation?.next.certificate === next.certificate) continue;
    // An earlier attempt's script may still be storing another CA, and its result must not count for this one.
    const name = `${step.command.step} ${new X509Certificate(next.certificate).serialNumber}`;
    await step.change({ title: "storing the new CA", text }, { host, name });
  }
}

export async function endStage(step: Step): Promise<void> {
  const stage = INPUT.caStage.read(step);
  const text = renderScript([...CA_FILES_SCRIPTS, "services/kube/authority/end-ca-stage.sh"], { stage });
  await step.change({ title: `ending the stage ${stage}`, text });
}
