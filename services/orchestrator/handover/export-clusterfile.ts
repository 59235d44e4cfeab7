import { publishAudit } from "../../../lib/bus/audit.js";
import { renderClusterfile } from "../../../lib/clusterfile/export/render-clusterfile.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { refused } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { readTarget } from "../intent/read-intent.js";
import { Observer } from "../observe/observer.js";
import { requireLive } from "../observe/require-live.js";
import { installationOf } from "../operations/cluster-lock.js";
import { INSTALL_UNFINISHED } from "../plan/safety.js";
import { desiredState } from "./desired-state.js";

export async function exportClusterfile(
  context: ServiceContext,
  request: v1.GetClusterfileRequest,
  caller: string,
): Promise<v1.GetClusterfileResponse> {
  const { spec: own } = await readTarget(context, request);
  const { name: cluster, agentPool: pool } = own;
  const observer = new Observer(context, own);
  await observer.findCluster();
  const { observed } = observer;
  if (!requireLive(cluster, observed).state) throw refused(INSTALL_UNFINISHED);
  const saved = observed.live?.clusterfile;
  if (request.clusterfile && !saved?.spec) {
    const message = "the cluster holds no copy of its Clusterfile, which may be too large for a Secret";
    throw refused({ code: "NO_SAVED_CLUSTERFILE", message, next: "export it where it is on record, without -f" });
  }
  const isOurs = saved?.writer === (await installationOf(context));
  const { spec, secrets } = desiredState(own, observed, isOurs && !request.clusterfile);
  await publishAudit(context.bus, "clusterfile-read", { cluster, pool, caller });
  return { clusterfile: renderClusterfile(spec, secrets), secrets };
}
