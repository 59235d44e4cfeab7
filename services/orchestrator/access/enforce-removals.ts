import pLimit from "p-limit";
import { readRemovals } from "../../../lib/config/access-file.js";
import type { CallerRemoval, ClusterRecord } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { logAsWarning } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { readTarget } from "../intent/read-intent.js";
import { CLUSTERS_AT_ONCE, revokeIn } from "./revoke-kubeconfigs.js";

const LOOK_EVERY_MS = 30_000;

/**
 * Keeps the kubeconfigs of removed callers revoked, until the returned function is called. That covers a cluster that
 * was out of reach at the removal, a kubeconfig that was fetched before this server got the new access file, and a
 * restore, which brings the backup's bindings back.
 */
export function enforceRemovals(context: ServiceContext): () => void {
  const { records, settings, instance } = context;
  /** By cluster: the removals that hold there, and the operation after which that was seen. */
  const enforced = new Map<string, string>();
  const inTurn = pLimit(CLUSTERS_AT_ONCE);

  const enforceIn = async ({ name, lastOperation }: ClusterRecord, removals: CallerRemoval[]): Promise<void> => {
    const state = digestOf([removals, lastOperation]);
    if (enforced.get(name) === state) return;
    const isChanging = (await records.leases.get(name)) !== undefined;
    const { spec } = await readTarget(context, { cluster: name, clusterfile: undefined });
    await revokeIn(context, spec, removals, instance);
    if (!isChanging) enforced.set(name, state);
  };

  const enforce = async (): Promise<void> => {
    const removals = readRemovals(settings.accessFile);
    const clusters = removals.length > 0 ? await records.clusters.list() : [];
    const warn = (cluster: string): ((error: unknown) => void) =>
      logAsWarning("cannot revoke the kubeconfigs of removed callers", { cluster });
    await Promise.all(clusters.map((each) => inTurn(enforceIn, each, removals).catch(warn(each.name))));
  };

  let [timer, isStopped]: [NodeJS.Timeout | undefined, boolean] = [undefined, false];
  const round = async (): Promise<void> => {
    await enforce().catch(logAsWarning("cannot look for the kubeconfigs of removed callers"));
    if (!isStopped) timer = setTimeout(round, LOOK_EVERY_MS).unref();
  };
  void round();
  return () => {
    isStopped = true;
    clearTimeout(timer);
    inTurn.clearQueue();
  };
}
