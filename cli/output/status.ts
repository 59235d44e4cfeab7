import type { Certificate, GetClusterResponse, HostStatus, Problem } from "../../lib/contracts/types.js";
import { planChangesJson } from "./operation.js";
import { problemJson, renderProblem } from "./problems.js";
import { counted, table } from "./text.js";

export const timeLeft = ({ daysLeft }: Certificate): string => (daysLeft < 0 ? "expired" : counted(daysLeft, "day"));

export const renderFindings = (problems: Problem[]): string[] =>
  problems.length > 0 ? problems.flatMap((problem) => renderProblem(problem, "problem")) : ["No problems found."];

export function statusJson(cluster: GetClusterResponse): object {
  return { ...cluster, drift: planChangesJson(cluster.drift), problems: cluster.problems.map(problemJson) };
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
    member ? (member.learner ? "learner" : member.healthy ? "healthy" : "unhealthy") : "",
    replica ? `${replica.state}${replica.tags > 0 ? `, ${counted(replica.tags, "tag")}` : ""}` : "",
    soonest ? timeLeft(soonest) : "",
    host.managed || host.state === "not-joined" ? "" : "not joined by Slipway",
  ];
}

export function renderStatus(cluster: GetClusterResponse): string[] {
  const { etcdMembers, replicas } = cluster;
  const healthy = etcdMembers.filter((member) => member.healthy).length;
  const serving = replicas.filter(({ state }) => state === "serving").length;
  const facts = [
    ["Cluster", cluster.installed ? cluster.name : `${cluster.name} (the install has not finished)`],
    ["Image", cluster.image],
    ["etcd", `${healthy} of ${counted(etcdMembers.length, "member")} healthy`],
    ["Registry", replicas.length > 0 ? `${serving} of ${counted(replicas.length, "replica")} serving` : ""],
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
