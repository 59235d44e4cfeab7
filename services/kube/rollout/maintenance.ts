import { isUnderMaintenance } from "../../../lib/cluster/node-settings.js";
import { FORMAT_VERSION } from "../../../lib/format-version.js";
import { INPUT, OUTPUTS } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { attemptOf, describeNode, listNodes, maintenanceOf, ownNode, setMaintenance } from "../cluster/nodes.js";
import { undoCordon } from "../drain/drain-host.js";
import {
  etcdFaults,
  type HealthCheck,
  heartbeatWatch,
  nodeFaults,
  reasonsToWait,
  requireHealthAfter,
  requireHealthBefore,
  unreadyDaemons,
} from "./health.js";

/** Waits until the node can be taken out of service, and marks it, so that a later plan starts with it. */
export async function beginMaintenance(step: Step): Promise<void> {
  const { key, run, selection } = await INPUT.maintenance.read(step);
  const check: HealthCheck = async (api) => {
    const faults = await reasonsToWait(step, api, isUnderMaintenance);
    if (faults.length > 0) return faults;
    const node = describeNode(await ownNode(step, api));
    const { excused, begunBy } = (isUnderMaintenance(node) && node.maintenance) || {
      excused: await unreadyDaemons(api, node.name),
      begunBy: attemptOf(step),
    };
    const mark = { version: FORMAT_VERSION, key, run, selection, excused, begunBy, done: false };
    await setMaintenance(api, node.name, mark);
    return [];
  };
  await requireHealthBefore(step, check);
}

/** Another master may have died since this one's turn began. */
export async function checkQuorum(step: Step): Promise<void> {
  const check: HealthCheck = (api) => etcdFaults(api, step.host.address);
  await requireHealthBefore(step, check, "cannot take this master out of service: another etcd member is unhealthy");
}

export async function maintenanceGate(step: Step): Promise<void> {
  const bootId = step.command.inputs[OUTPUTS.bootId];
  const hasReported = heartbeatWatch();
  const check: HealthCheck = async (api) => {
    const node = await ownNode(step, api);
    const isBack =
      (await hasReported(api, describeNode(node).name)) && (!bootId || node.status?.nodeInfo?.bootID === bootId);
    return isBack
      ? nodeFaults(step, api, node, maintenanceOf(node)?.excused ?? [])
      : ["the kubelet has not reported since the maintenance"];
  };
  await requireHealthAfter(step, check, "the node is not healthy after its maintenance, so the operation has stopped");
}

export async function uncordon(step: Step, api: ClusterApi): Promise<void> {
  await undoCordon(step, api);
  const { name, maintenance } = describeNode(await ownNode(step, api));
  if (maintenance) await setMaintenance(api, name, { ...maintenance, done: true });
}

export async function endMaintenance(step: Step, api: ClusterApi): Promise<void> {
  const { run } = await INPUT.maintenance.read(step);
  for (const { name, maintenance } of await listNodes(api))
    if (maintenance?.done && maintenance.run === run) await setMaintenance(api, name, undefined);
}
