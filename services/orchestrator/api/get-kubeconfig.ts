import { isIP } from "node:net";
import { publishAudit } from "../../../lib/bus/audit.js";
import { API_SERVER_PORT } from "../../../lib/cluster/endpoints.js";
import { isAccessFileDamaged, readRemovals } from "../../../lib/config/access-file.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors.js";
import { show } from "../../../lib/messages.js";
import { isCertificateName, isNamespaceName, isRoleName } from "../../../lib/names.js";
import { hostPort, splitHostPort } from "../../../lib/network.js";
import { issueKubeconfig } from "../../../lib/service/calls.js";
import { callService } from "../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { findLiveCluster } from "../cluster/observer.js";
import { readTarget } from "../cluster/read-target.js";
import { virtualIpInUse } from "../cluster/virtual-ip.js";
import type { Caller } from "../engine/caller.js";
import { requireRole } from "./access/roles.js";

const DEFAULT_TTL_SECONDS = 86_400;
const LONGEST_TTL_SECONDS: number = 365 * 86_400;

function readEndpoint(text: string): string {
  const bare = text.replace(/^https:\/\//, "").replace(/\/$/, "");
  const { host, port } = isIP(bare) ? { host: bare, port: 0 } : splitHostPort(bare);
  if (isCertificateName(host) && !host.includes("*") && port <= 65_535) return hostPort(host, port || API_SERVER_PORT);
  const next = "write HOST or HOST:PORT, such as api.example.com:6443";
  throw badInput({ code: "INVALID_ENDPOINT", message: "the endpoint is not an address", next });
}

/** A damaged access file must not lock out the home's owner, who is not listed in it. */
function lastRemovalOf({ settings: { accessFile } }: ServiceContext, caller: string): string {
  const removals = isAccessFileDamaged(accessFile) ? [] : readRemovals(accessFile);
  return removals.find((each) => each.caller === caller)?.removedAt ?? "";
}

/** A field that is set but empty is refused, since an unset variable in a script must not widen the rights. */
function readRights({ role = "cluster-admin", namespace }: v1.GetKubeconfigRequest): {
  role: string;
  namespace: string;
} {
  if (!isRoleName(role)) {
    const next = "name one such as view, edit or admin";
    throw badInput({ code: "INVALID_ROLE", message: `${show(role)} is not the name of a ClusterRole`, next });
  }
  if (namespace !== undefined && !isNamespaceName(namespace)) {
    const next = "use at most 63 small letters, digits and `-`";
    throw badInput({ code: "INVALID_NAME", message: `${show(namespace)} is not the name of a namespace`, next });
  }
  return { role, namespace: namespace ?? "" };
}

export async function getKubeconfig(
  context: ServiceContext,
  request: v1.GetKubeconfigRequest,
  asker: Caller,
): Promise<v1.GetKubeconfigResponse> {
  const [caller, rights] = [asker.name, readRights(request)];
  // Kubernetes' other roles can read Secrets, or may be able to.
  if (rights.role !== "view") requireRole(asker, "administer", "get a kubeconfig for more than the ClusterRole view");
  const asked = request.endpoint && readEndpoint(request.endpoint);
  const ttlSeconds = request.ttlSeconds || DEFAULT_TTL_SECONDS;
  if (ttlSeconds > LONGEST_TTL_SECONDS)
    throw badInput({
      code: "INVALID_LIFETIME",
      message: "the credential would last too long",
      next: "give at most 1y",
    });
  const { spec } = await readTarget(context, request);
  const { name: cluster, agentPool: pool } = spec;
  const { observer } = await findLiveCluster(context, spec);
  const virtualIp = virtualIpInUse(cluster, observer.observed, spec.api?.virtualIp);
  const endpoint = asked || (virtualIp && hostPort(virtualIp, API_SERVER_PORT));
  const removedAt = lastRemovalOf(context, caller);
  const query = { gateways: observer.gateways, cluster, caller, ttlSeconds, endpoint, removedAt, ...rights };
  const { text, expiresAt, master } = await callService(context, pool, issueKubeconfig, query);
  await publishAudit(context.bus, "kubeconfig-read", { cluster, pool, caller, expiresAt, ...rights });
  return { kubeconfig: text, expiresAt, master, name: cluster };
}
