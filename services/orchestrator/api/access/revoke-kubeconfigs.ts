import pLimit from "p-limit";
import { publishAudit, readAuditData } from "../../../../lib/bus/audit.js";
import { AUDIT_STREAM } from "../../../../lib/bus/bus.js";
import { lastMessage, readStream } from "../../../../lib/bus/read-stream.js";
import { auditSubject } from "../../../../lib/bus/subjects.js";
import { readRemovals } from "../../../../lib/config/access-file.js";
import type * as v1 from "../../../../lib/contracts/types.js";
import { digestOf } from "../../../../lib/digest.js";
import { badInput, logAsWarning, problem, toFailure } from "../../../../lib/errors.js";
import { revokeCallers } from "../../../../lib/service/calls.js";
import { callService } from "../../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { findLiveCluster } from "../../cluster/observer.js";
import { clusterNames, readTarget } from "../../cluster/read-target.js";
import { workflowNamed } from "../../workflows/index.js";
import { LoginGate } from "../fleet/login-gate.js";

const CLUSTERS_AT_ONCE = 8;

/** Deletes the role bindings of these callers' kubeconfigs, and returns the callers who had one. */
async function revokeIn(
  context: ServiceContext,
  spec: v1.ClusterSpec,
  removals: v1.CallerRemoval[],
  asker: string,
): Promise<string[]> {
  const { name: cluster, agentPool: pool } = spec;
  const { observer } = await findLiveCluster(context, spec);
  const { callers } = await callService(context, pool, revokeCallers, { gateways: observer.gateways, removals });
  for (const target of callers)
    await publishAudit(context.bus, "kubeconfigs-revoked", { cluster, pool, caller: asker, target });
  return callers;
}

/** Finds a caller's valid kubeconfigs for clusters that are not on record. Only the audit trail knows of them. */
async function outOfRecord(
  { bus, accessScope }: ServiceContext,
  caller: string,
  recorded: string[],
): Promise<v1.Revocation[]> {
  const grants = new Map<string, { position: number; expiresAt: string }[]>();
  for await (const { data, seq } of readStream(bus, AUDIT_STREAM, auditSubject("*", "_", "kubeconfig-read"))) {
    const { cluster = "", pool, expiresAt = "", caller: reader } = readAuditData(data) ?? {};
    const isOpen = reader === caller && Date.parse(expiresAt) > Date.now();
    if (isOpen && !recorded.includes(cluster) && accessScope.hasCluster(cluster, pool))
      grants.set(cluster, [...(grants.get(cluster) ?? []), { position: seq, expiresAt }]);
  }
  const found: v1.Revocation[] = [];
  for (const [cluster, issued] of grants) {
    const ended = await lastMessage(bus, AUDIT_STREAM, auditSubject(cluster, "*", "ended"));
    const { workflow = "", outcome } = (ended && readAuditData(ended.data)) ?? {};
    const isDeleted = outcome === "succeeded" && workflowNamed(workflow)?.traits?.includes("deletesCluster");
    let closedAt = isDeleted ? (ended?.seq ?? 0) : 0;
    for await (const { data, seq } of readStream(bus, AUDIT_STREAM, auditSubject(cluster, "_", "kubeconfigs-revoked")))
      if (readAuditData(data)?.target === caller) closedAt = Math.max(closedAt, seq);
    const until = issued
      .flatMap(({ position, expiresAt }) => (position > closedAt ? expiresAt : []))
      .sort()
      .at(-1);
    if (!until) continue;
    const message = `${caller} has a kubeconfig for ${cluster} that lasts until ${until}, and there is no record of that cluster`;
    const next = `run \`slipway access remove ${caller} -f FILE\` with its Clusterfile`;
    found.push({ cluster, revoked: false, problems: [problem({ code: "CLUSTER_NOT_FOUND", message, next })] });
  }
  return found;
}

/** Revokes one caller's kubeconfigs. An unreachable cluster is reported in the answer, and stops no other. */
export async function revokeKubeconfigs(
  context: ServiceContext,
  request: v1.RevokeKubeconfigsRequest,
  asker: string,
): Promise<v1.RevokeKubeconfigsResponse> {
  const { caller } = request;
  if (!caller) throw badInput({ code: "INVALID_NAME", message: "the request names no caller", next: "set caller" });
  const revoke = async (cluster: string, named?: v1.ClusterSpec): Promise<v1.Revocation> => {
    try {
      const spec = named ?? (await readTarget(context, { cluster, clusterfile: undefined })).spec;
      const callers = await revokeIn(context, spec, [{ caller, removedAt: "" }], asker);
      // For a cluster that is not on record, only this event shows that the caller has no kubeconfig left there.
      if (named && callers.length === 0)
        await publishAudit(context.bus, "kubeconfigs-revoked", {
          cluster,
          pool: spec.agentPool,
          caller: asker,
          target: caller,
        });
      return { cluster, revoked: callers.length > 0, problems: [] };
    } catch (error) {
      return { cluster, revoked: false, problems: toFailure(error, { place: { cluster } }).problems };
    }
  };
  if (request.cluster || request.clusterfile) {
    const { spec } = await readTarget(context, request);
    return { clusters: [await revoke(spec.name, spec)] };
  }
  const [names, limited] = [await clusterNames(context), pLimit(CLUSTERS_AT_ONCE)];
  const recorded = await Promise.all(names.map((name) => limited(revoke, name)));
  return { clusters: [...recorded, ...(await outOfRecord(context, caller, names))] };
}

const LOOK_EVERY_MS = 30_000;

/**
 * Keeps the kubeconfigs of removed callers revoked, until the returned function is called. That covers a cluster that
 * was out of reach at the removal, a kubeconfig that was fetched before this server got the new access file, and a
 * restore, which brings the backup's bindings back.
 */
export function enforceRemovals(context: ServiceContext): () => void {
  const { records, settings, instance } = context;
  /** For each cluster, a digest of the removals that were enforced and of its last operation at that time. */
  const enforced = new Map<string, string>();
  const limited = pLimit(CLUSTERS_AT_ONCE);

  const enforceIn = async (record: v1.ClusterRecord, removals: v1.CallerRemoval[]): Promise<void> => {
    const { name, lastOperation } = record;
    const state = digestOf([removals, lastOperation]);
    if (enforced.get(name) === state) return;
    const isChanging = (await records.leases.get(name)) !== undefined;
    // A failure is retried every half minute, which with a refused password would lock the account.
    const gate = await LoginGate.forServer(context, record, new AbortController().signal);
    const gated = { ...context, loginGate: gate.logIn };
    const { spec } = await readTarget(gated, { cluster: name, clusterfile: undefined });
    await revokeIn(gated, spec, removals, instance);
    if (!isChanging) enforced.set(name, state);
  };

  const enforce = async (): Promise<void> => {
    const removals = readRemovals(settings.accessFile);
    const clusters = removals.length > 0 ? await records.clusters.list() : [];
    const warn = (cluster: string): ((error: unknown) => void) =>
      logAsWarning("cannot revoke the kubeconfigs of removed callers", { cluster });
    await Promise.all(clusters.map((each) => limited(enforceIn, each, removals).catch(warn(each.name))));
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
    limited.clearQueue();
  };
}
