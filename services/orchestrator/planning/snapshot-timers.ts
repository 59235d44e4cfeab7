import { ENCRYPTION_ADVICE, lacksEncryptionChoice, SNAPSHOTS_UNENCRYPTED } from "../../../lib/clusterfile/snapshots.js";
import type { Recipe, SnapshotSettings } from "../../../lib/contracts/types.js";
import { spellDuration } from "../../../lib/duration.js";
import type { ProblemFields } from "../../../lib/errors.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import type { Findings } from "../cluster/findings.js";
import { factsOf, type Observed } from "../cluster/observed.js";

/**
 * Unencrypted snapshots go to a folder of the user's only if the spec says so. A timer that an earlier release set
 * there keeps running, and new masters get the same, since stopping it would leave the cluster with no backups.
 */
export function maySetTimers({ snapshots }: Recipe, { hosts }: Observed): boolean {
  if (!lacksEncryptionChoice(snapshots)) return true;
  return [...hosts.values()].some((host) => factsOf(host)?.unencryptedSnapshotFolder === snapshots?.folder);
}

/** A request that can correct the Clusterfile is refused. Any other goes ahead with a warning, and sets no timer. */
export function checkSnapshots(
  { recipe, file }: DesiredCluster,
  observed: Observed,
  findings: Findings,
  { refuses = false } = {},
): void {
  if (!recipe || maySetTimers(recipe, observed)) return;
  const message = `spec.snapshots would write the cluster's keys to ${recipe.snapshots?.folder} unencrypted`;
  const fault = { code: SNAPSHOTS_UNENCRYPTED, file, message, next: ENCRYPTION_ADVICE };
  if (refuses) findings.badInput(fault);
  else findings.warn({ ...fault, message: `${message}, so no timer is set` });
}

export function describeTimer(snapshots: SnapshotSettings | undefined): string {
  if (!snapshots) return "remove it";
  const { everySeconds, keep, folder, recipients } = snapshots;
  const encryption = recipients.length > 0 ? `, encrypted to ${recipients.join(", ")}` : folder && ", unencrypted";
  return `every ${spellDuration(everySeconds)}, keeping ${keep}${folder && ` in ${folder}`}${encryption}`;
}

/** Reports the timers that write unencrypted snapshots without the Clusterfile's consent, for `status`. */
export function unencryptedTimers({ spec }: DesiredCluster, { hosts }: Observed): ProblemFields[] {
  return [...hosts.values()].flatMap((host) => {
    const folder = factsOf(host)?.unencryptedSnapshotFolder;
    if (!folder || spec.snapshots?.unencrypted) return [];
    const message = `the host's timer writes unencrypted snapshots, which hold the cluster's keys, to ${folder}`;
    const next = `${ENCRYPTION_ADVICE}; then run \`slipway apply -f FILE\``;
    return [{ code: SNAPSHOTS_UNENCRYPTED, host: host.address, message, next }];
  });
}
