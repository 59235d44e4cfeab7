// A restore brings back the CA that the backup has, since the key of a later one may be lost with the masters.
import { X509Certificate } from "node:crypto";
import {
  authorityId,
  CA_FILE,
  CA_KEY_FILE,
  certificatesIn,
  signingAuthority,
} from "../../../../lib/cluster/authority.js";
import type { BackupManifest, Problem } from "../../../../lib/contracts/types.js";
import { problem } from "../../../../lib/errors.js";
import { certificateOf, type SeenHost } from "../../cluster/observed.js";
import { authorityOf } from "../../planning/authority.js";

const fileOf = ({ controlPlane }: BackupManifest, path: string): string => controlPlane?.files[path] ?? "";

/**
 * A cluster that is installed again on the same hosts has the same id, so its first CA tells it from the earlier one.
 * A user's own CA may serve both, but on a master the front proxy's CA differs even then.
 */
export function hasBackupsOrigin(host: SeenHost, manifest: BackupManifest): boolean {
  const isSame = (own: string | undefined, saved: string): boolean =>
    !own || !saved || own === new X509Certificate(saved).fingerprint256;
  const first = authorityOf(host)?.firstFingerprint || certificateOf(host, "ca")?.fingerprint;
  return (
    isSame(first, manifest.state?.firstCa || fileOf(manifest, CA_FILE)) &&
    isSame(
      certificateOf(host, "front-proxy-ca")?.fingerprint,
      fileOf(manifest, "/etc/kubernetes/pki/front-proxy-ca.crt"),
    )
  );
}

export interface AuthorityRestoration {
  /** The workers that need the backup's CA, and certificates from it. */
  workers: SeenHost[];
  /** The snapshot's copies of the CA may be from the middle of a rotation. */
  publishes: boolean;
  warnings: Problem[];
}

export function planAuthority(
  manifest: BackupManifest,
  masters: SeenHost[],
  workers: SeenHost[],
): AuthorityRestoration {
  const certificate = fileOf(manifest, CA_FILE);
  const publishes = Boolean(manifest.state?.firstCa) || certificatesIn(certificate).length > 1;
  const rotated = [...masters, ...workers].filter((host) => publishes || authorityOf(host)?.firstFingerprint);
  if (rotated.length === 0) return { workers: [], publishes, warnings: [] };
  const restored = signingAuthority({ certificate, key: fileOf(manifest, CA_KEY_FILE) });
  const id = authorityId(new X509Certificate(restored.certificate));
  const differing = rotated.filter((host) => (authorityOf(host)?.trusted.join() ?? id) !== id);
  const warning = problem({
    code: "RESTORE_CHANGES_CA",
    message:
      "the CA has been rotated since the backup, and the backup's comes back: its certificates are valid again, and no others",
    next: "get new kubeconfigs; if that CA was replaced for a reason, run `slipway cert rotate-ca` right after the restore",
  });
  return {
    workers: workers.filter((host) => differing.includes(host)),
    publishes,
    warnings: differing.length > 0 ? [warning] : [],
  };
}
