import pLimit from "p-limit";
import { minorOf } from "../../../lib/cluster/kubernetes-version.js";
import type { ControlResult, SecurityQuery, SecuritySurvey } from "../../../lib/contracts/types.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { listNodes } from "../cluster/nodes.js";
import { type Control, STATES } from "./control.js";
import { CONTROL_PLANE_CONTROLS } from "./control-plane-controls.js";
import { type ClusterEvidence, readNode, readObjects } from "./evidence.js";
import { NODE_CONTROLS } from "./node-controls.js";
import { POLICY_CONTROLS } from "./policy-controls.js";

const BENCHMARK = "CIS Kubernetes Benchmark 1.11";
// A tunnel to one API server has this many connections, and a request's timeout includes its wait for one.
const NODES_AT_ONCE = 8;

function resultOf([id, title, check, metBy = "hardened"]: Control, cluster: ClusterEvidence): ControlResult {
  const verdicts = check(cluster);
  const hostsByDetail = new Map<string, string[]>();
  for (const { detail, host } of verdicts) {
    if (detail) hostsByDetail.set(detail, [...(hostsByDetail.get(detail) ?? []), ...(host ? [host] : [])]);
  }
  return {
    id,
    title,
    state: STATES.find((state) => verdicts.some((verdict) => verdict.state === state)) ?? "not-applicable",
    profile: metBy === "hardened" || metBy === "restricted" ? metBy : "",
    note: typeof metBy === "object" ? metBy.note : "",
    findings: [...hostsByDetail].map(([detail, hosts]) => ({ detail, hosts })),
  };
}

export const judge = (cluster: ClusterEvidence): ControlResult[] =>
  [...CONTROL_PLANE_CONTROLS, ...NODE_CONTROLS, ...POLICY_CONTROLS].map((control) => resultOf(control, cluster));

/** Only the verdicts leave this service, since flags and the files that they name may hold secrets. */
export async function checkBenchmark(api: ClusterApi, { members }: SecurityQuery): Promise<SecuritySurvey> {
  const [listed, objects] = await Promise.all([listNodes(api), readObjects(api)]);
  const byAddress = new Map(members.map((host) => [host.address, host]));
  const limit = pLimit(NODES_AT_ONCE);
  const nodes = await Promise.all(listed.map((node) => limit(readNode, api, node, byAddress.get(node.address))));
  const minors = listed.filter(({ controlPlane }) => controlPlane).map(({ kubeletVersion }) => minorOf(kubeletVersion));
  return { benchmark: BENCHMARK, controls: judge({ ...objects, nodes, minor: Math.min(...minors) }) };
}
