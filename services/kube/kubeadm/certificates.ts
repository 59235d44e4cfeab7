import { X509Certificate } from "node:crypto";
import {
  CERTIFICATES_SCRIPT,
  DUE_DAYS,
  describeCertificate,
  distinctNames,
  type FoundCertificate,
  namesIn,
  parseCertificates,
} from "../../../lib/cluster/certificates.js";
import { runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { loadX509, namesExtension, signerOf, validFor } from "../../../lib/cluster/issue-certificate.js";
import { type Document, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { CertificateAuthority, Host } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { apiServerNamesOf, lifetimeOf } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { firstWorking, readTexts } from "../access/gateway.js";
import { readAuthorityFiles } from "./authority-files.js";
import { requireClusterSettings } from "./live-settings.js";

const SUBJECT_ALTERNATIVE_NAME = "2.5.29.17";

/**
 * Reissues a certificate with the same subject, key and usages. kubeadm's own renewal cannot add names, and before 1.31
 * it cannot set the lifetime.
 */
export async function reissue(
  old: X509Certificate,
  authority: CertificateAuthority,
  { lifetimeSeconds, moreNames }: { lifetimeSeconds: number; moreNames: string[] },
): Promise<string> {
  const x509 = await loadX509();
  const { subjectName, issuerName, publicKey, extensions } = new x509.X509Certificate(old.toString());
  const withMoreNames = [
    ...extensions.filter(({ type }) => type !== SUBJECT_ALTERNATIVE_NAME),
    namesExtension(x509, distinctNames([...namesIn(old), ...moreNames])),
  ];
  const certificate = await x509.X509CertificateGenerator.create({
    subject: subjectName,
    issuer: issuerName,
    publicKey,
    extensions: moreNames.length > 0 ? withMoreNames : extensions,
    ...(await signerOf(authority.key)),
    ...validFor(lifetimeSeconds),
  });
  return `${certificate.toString("pem")}\n`;
}

export const WRITE_SCRIPT = "services/kube/scripts/write-certificates.sh";

export const RESTART_SCRIPT = "services/kube/scripts/restart-control-plane.sh";

export const isKubelets = ({ name }: FoundCertificate): boolean => name.startsWith("kubelet");

/** `moreCode` may print further certificates. */
export async function readCertificates(step: Step, moreCode = ""): Promise<FoundCertificate[]> {
  const text = `${renderScript(CERTIFICATES_SCRIPT)}print_certificates\n${moreCode}\n`;
  return parseCertificates(await step.read({ title: "reading the certificates", text }));
}

/** The kubelet's certificate has the Node's name, even if the host was renamed and the API is down. */
export function nodeNameIn(found: FoundCertificate[]): string {
  const subjects = found.filter(isKubelets).map(({ certificate }) => certificate.subject);
  return required(/^CN=system:node:(.+)$/m.exec(subjects.join("\n"))?.[1], "the kubelet's certificate");
}

/** During a rotation, the old and the new CA each still renew what they have signed. */
export async function readAuthorities(step: Step): Promise<CertificateAuthority[]> {
  const [shared, { rotation }] = await Promise.all([
    firstWorking(step.command.gateways, (master) => readSharedAuthorities(step, master)),
    readAuthorityFiles(step),
  ]);
  return rotation ? [rotation.old, rotation.next, ...shared] : shared;
}

async function readSharedAuthorities(step: Step, master: Host): Promise<CertificateAuthority[]> {
  const names = ["ca", "front-proxy-ca", ...(runsEtcd(step.recipe) ? ["etcd/ca"] : [])];
  const files = names.flatMap((name) => [`/etc/kubernetes/pki/${name}.crt`, `/etc/kubernetes/pki/${name}.key`]);
  const texts = await readTexts((script) => step.read(script, master), files);
  return names.map((_, index) => ({ certificate: texts[2 * index] ?? "", key: texts[2 * index + 1] ?? "" }));
}

/** Matches by signature, so that a certificate which a host has forged is never reissued under the cluster's CA. */
export function authorityThatSigned(
  certificate: X509Certificate,
  authorities: CertificateAuthority[],
): CertificateAuthority | undefined {
  return authorities.find((each) => certificate.verify(new X509Certificate(each.certificate).publicKey));
}

/** Returns pairs of a path and its new certificate. */
async function reissueAll(step: Step, due: FoundCertificate[], authorities: CertificateAuthority[]): Promise<string[]> {
  const renewed: string[] = [];
  for (const { name, path, certificate } of due) {
    const authority = authorityThatSigned(certificate, authorities);
    if (!authority) {
      step.note(`${name} was not signed by one of the cluster's CAs, and stays as it is`);
      continue;
    }
    const moreNames = name === "apiserver" ? apiServerNamesOf(step) : [];
    renewed.push(path, await reissue(certificate, authority, { lifetimeSeconds: lifetimeOf(step), moreNames }));
    step.note(`renewing ${name}`);
  }
  return renewed;
}

/** Reissues, with the Clusterfile's lifetime, the certificates that kubeadm has just created for a new master. */
export async function lengthenCertificates(step: Step): Promise<string[]> {
  const [found, authorities] = await Promise.all([readCertificates(step), readSharedAuthorities(step, step.host)]);
  return reissueAll(
    step,
    found.filter((each) => !each.certificate.ca && !isKubelets(each)),
    authorities,
  );
}

/** Renews the host's certificates under the CAs that signed them. The cluster's API need not be up. */
export async function renewCertificates(step: Step): Promise<void> {
  const { host } = step;
  const asMaster = isMaster(host);
  const found = await readCertificates(step);
  // A running kubelet rotates its own certificates, so they are renewed here only when they are about to expire.
  const isDue = (each: FoundCertificate): boolean =>
    isKubelets(each) ? describeCertificate(host.address, each).daysLeft < DUE_DAYS : asMaster;
  const due = found.filter((each) => !each.certificate.ca && isDue(each));
  const renewed = await reissueAll(step, due, await readAuthorities(step));
  if (renewed.length === 0) return;
  const variables = { renewed, as_master: asMaster, restart_kubelet: due.some(isKubelets) };
  await step.change({
    title: "putting the new certificates to use",
    text: renderScript([RESTART_SCRIPT, WRITE_SCRIPT, "services/kube/scripts/renew-certificates.sh"], variables),
    next: "read `journalctl -u kubelet` on the host, fix the cause, then run the same command again",
  });
}

/** Saves the certificates' names and lifetime in kubeadm's ConfigMap, from which a joining master reads them. */
export async function saveCertificateSettings(step: Step, api: ClusterApi): Promise<void> {
  const { document, replace } = await requireClusterSettings(api);
  const certSANs = distinctNames([...savedNamesIn(document), ...apiServerNamesOf(step)]);
  const lifetime = String(document.apiVersion).endsWith("v1beta4") && {
    certificateValidityPeriod: `${lifetimeOf(step)}s`,
  };
  await replace({ ...document, ...lifetime, apiServer: { ...mapAt(document, "apiServer"), certSANs } });
}

export const savedNamesIn = (settings: Document): string[] =>
  [mapAt(settings, "apiServer").certSANs ?? []].flat().map(String);
