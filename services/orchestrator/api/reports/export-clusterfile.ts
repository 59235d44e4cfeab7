import { publishAudit } from "../../../../lib/bus/audit.js";
import type * as v1 from "../../../../lib/contracts/types.js";
import { refused } from "../../../../lib/errors.js";
import { surveyApps } from "../../../../lib/service/calls.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { exportedClusterfile } from "../../cluster/export/desired-state.js";
import { offEventLoop } from "../../cluster/in-isolation.js";
import { findLiveCluster } from "../../cluster/observer.js";
import { INSTALL_UNFINISHED } from "../../cluster/problems.js";
import { installationOf, readTarget } from "../../cluster/read-target.js";

export async function exportClusterfile(
  context: ServiceContext,
  request: v1.GetClusterfileRequest,
  caller: string,
): Promise<v1.GetClusterfileResponse> {
  const { spec: own } = await readTarget(context, request);
  const { name: cluster, agentPool: pool } = own;
  const { observer, live } = await findLiveCluster(context, own);
  if (!live.state) throw refused(INSTALL_UNFINISHED);
  const saved = live.clusterfile;
  if (request.clusterfile && !saved?.spec) {
    const message = "the cluster holds no copy of its Clusterfile, which may be too large for a Secret";
    throw refused({ code: "NO_SAVED_CLUSTERFILE", message, next: "export it where it is on record, without -f" });
  }
  const isOurs = saved?.writer === (await installationOf(context));
  const exporter = offEventLoop(context, "cluster/export/desired-state.js", { exportedClusterfile });
  const { apps } = await observer.ask(surveyApps, { gateways: observer.gateways, inferred: [] });
  const exported = await exporter.exportedClusterfile(own, observer.observed, isOurs && !request.clusterfile, apps);
  await publishAudit(context.bus, "clusterfile-read", { cluster, pool, caller });
  return exported;
}
