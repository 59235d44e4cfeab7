// A rotation's state is on the masters, and not in the API, so that it can be read when an expired CA has stopped that.
import {
  CA_FILE,
  CA_KEY_FILE,
  certificatesIn,
  FIRST_CA_FILE,
  signingAuthority,
} from "../../../lib/cluster/authority.js";
import { asTrustAnchor } from "../../../lib/cluster/issue-certificate.js";
import type { BackupManifest, CertificateAuthority, ClusterState, Host } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { readFromHost, type Step } from "../../../lib/steps/step.js";
import { firstWorking, gatewayOf, readTexts } from "../access/gateway.js";

const FOLDER = "/etc/kubernetes/slipway-ca-rotation";
export const ROTATION_FILES = ["old.crt", "old.key", "new.crt", "new.key", "started", "completed"] as const;

export interface Rotation {
  old: CertificateAuthority;
  next: CertificateAuthority;
  /** When the rotation began, in RFC 3339. */
  started: string;
  /** The last stage that the whole cluster has been through, or the empty text. */
  completed: string;
}

/** What a master knows of the cluster's CA. */
export interface AuthorityFiles {
  /** The master's ca.crt and ca.key. */
  present: CertificateAuthority;
  /** The certificate of the cluster's first CA. */
  first: string;
  rotation: Rotation | undefined;
}

export async function readFromMaster(step: Step, master: Host): Promise<AuthorityFiles> {
  const paths = [CA_FILE, CA_KEY_FILE, FIRST_CA_FILE, ...ROTATION_FILES.map((name) => `${FOLDER}/${name}`)];
  const texts = await readTexts((script) => readFromHost(gatewayOf(step, master), script), paths, {
    areRequired: false,
  });
  const [certificate = "", key = "", first = "", ...rest] = texts;
  const [oldCertificate = "", oldKey = "", newCertificate = "", newKey = "", started = "", completed = ""] = rest;
  const rotation = {
    old: { certificate: oldCertificate, key: oldKey },
    next: { certificate: newCertificate, key: newKey },
    started,
    completed,
  };
  return {
    present: { certificate, key },
    first: first || required(certificatesIn(certificate)[0], CA_FILE).toString(),
    rotation: newCertificate ? rotation : undefined,
  };
}

export const readAuthorityFiles = (step: Step): Promise<AuthorityFiles> =>
  firstWorking(step.command.gateways, (master) => readFromMaster(step, master));

/** The files with which `kubeadm init` takes the user's CA instead of making one. */
export async function ownAuthorityFiles(step: Step): Promise<Record<string, string>> {
  const given = await INPUT.authority.read(step);
  if (!given) return {};
  const { certificate, key } = await asTrustAnchor(given);
  return { [CA_FILE]: certificate, [CA_KEY_FILE]: key };
}

/** The file by which a host that joins after a rotation is known to belong with the backups from before it. */
export const firstAuthorityFile = (state: ClusterState | undefined): Record<string, string> =>
  state?.firstCa ? { [FIRST_CA_FILE]: state.firstCa } : {};

/** A backup that was taken during a rotation has two CAs, and is restored with the one that signed at the time. */
export function restoredAuthorityFiles({ controlPlane, state }: BackupManifest): Record<string, string> {
  const { [CA_FILE]: certificate = "", [CA_KEY_FILE]: key = "" } = controlPlane?.files ?? {};
  const isBundle = certificatesIn(certificate).length > 1;
  return {
    ...firstAuthorityFile(state),
    ...(isBundle && { [CA_FILE]: signingAuthority({ certificate, key }).certificate }),
  };
}
