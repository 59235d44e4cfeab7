import { formatBytes } from "../../lib/bytes.js";
import type { Certificate, EtcdMember, GetClusterResponse, HostStatus, Problem } from "../../lib/contracts/types.js";
import { planChangesJson } from "./operation.js";
import { problemJson, renderProblem } from "./problems.js";
import { counted, formatDuration, table } from "./text.js";

export const timeLeft = ({ daysLeft }: Certificate): string => (daysLeft < 0 ? "expired" : counted(daysLeft, "day"));

const labelOf = ({ severity }: Problem): "error" | "warning" | "problem" =>
  severity === "error" || severity === "warning" ? severity : "problem";

export const renderFindings = (problems: Problem[]): string[] =>
  problems.length > 0
    ? problems.flatMap((problem) => renderProblem(problem, labelOf(problem)))
    : ["No problems found."];

export function statusJson(cluster: GetClusterResponse): object {
  return { ...cluster, drift: planChangesJson(cluster.drift), problems: cluster.problems.map(problemJson) };
}

function etcdState({ learner, healthy, status }: EtcdMember): string {
  const state = status?.alarms.join() || (learner ? "learner" : healthy ? "healthy" : "unhealthy");
  return [state, status?.isLeader && "leader", status && formatBytes(status.sizeBytes)].filter(Boolean).join(", ");
}

function hostRow(host: HostStatus, { etcdMembers, replicas, certificates }: GetClusterResponse): string[] {
  const { address } = host;
  const member = etcdMembers.find((each) => each.address === address);
  const replica = replicas.find((each) => each.address === address);
  const [soonest] = certificates.filter((each) => each.host === address).sort((a, b) => a.daysLeft - b.daysLeft);
  return [
    address,
    host.name,
    host.roles.join(","),
    host.state,
    host.kubeletVersion,
    member ? etcdState(member) : "",
    replica ? `${replica.state}${replica.tags > 0 ? `, ${counted(replica.tags, "tag")}` : ""}` : "",
    soonest ? timeLeft(soonest) : "",
    host.managed || host.state === "not-joined" ? "" : "not joined by Slipway",
  ];
}

function etcdSummary({ etcdMembers, etcdEndpoints }: GetClusterResponse): string {
  const share = (parts: { healthy: boolean }[], noun: string): string =>
    `${parts.filter(({ healthy }) => healthy).length} of ${counted(parts.length, noun)} healthy`;
  return etcdMembers.length > 0 ? share(etcdMembers, "member") : `external, ${share(etcdEndpoints, "endpoint")}`;
}

export function renderStatus(cluster: GetClusterResponse): string[] {
  const { replicas } = cluster;
  const serving = replicas.filter(({ state }) => state === "serving").length;
  const snapshotAges = cluster.hosts.flatMap(({ snapshotAgeSeconds }) => snapshotAgeSeconds ?? []);
  const facts = [
    ["Cluster", cluster.installed ? cluster.name : `${cluster.name} (the install has not finished)`],
    ["Image", cluster.image],
    [
      "Virtual IP",
      cluster.virtualIp && `${cluster.virtualIp}, on ${cluster.virtualIpHolders.join(" and ") || "no master"}`,
    ],
    ["etcd", etcdSummary(cluster)],
    ["Registry", replicas.length > 0 ? `${serving} of ${counted(replicas.length, "replica")} serving` : ""],
    ["Last snapshot", snapshotAges.length > 0 ? `${formatDuration(Math.min(...snapshotAges) * 1000)} ago` : ""],
    ...cluster.apps.map(({ name, image, state }) => ["App", `${name}, ${state}, from ${image}`]),
    ["Removed while down", cluster.barredNodes.map(({ name, address }) => `${address} (${name})`).join(", ")],
    ["Last operation", cluster.lastOperation],
  ];
  const heading = ["ADDRESS", "NAME", "ROLES", "STATE", "VERSION", "ETCD", "REGISTRY", "CERTIFICATES"];
  return [
    ...table(facts.filter(([, value]) => value)),
    "",
    ...table([heading, ...cluster.hosts.map((host) => hostRow(host, cluster))]),
    "",
    ...renderFindings(cluster.problems),
  ];
}
