import { DUE_DAYS } from "../../../../lib/cluster/certificates.js";
import type * as v1 from "../../../../lib/contracts/types.js";
import { asError, asWarning } from "../../../../lib/errors.js";
import { scrubProblems, secretsOf } from "../../../../lib/secrets/scrub.js";
import { endpointsSeen, externalEtcdProblems } from "../../cluster/external-etcd.js";
import { keyProblems } from "../../cluster/key-problems.js";
import { addressProblems, findMoves } from "../../cluster/moved-hosts.js";
import { certificatesOf, healthOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { certificateProblems } from "../../cluster/problems.js";
import { holdersOf, virtualIpInUse, virtualIpProblems } from "../../cluster/virtual-ip.js";
import { authorityProblems } from "../../planning/authority.js";
import { pendingConfigs } from "../../planning/settings/describe-settings.js";
import { unencryptedTimers } from "../../planning/snapshot-timers.js";
import type { Task } from "../../planning/workflow.js";
import { reportApps } from "./status/app-problems.js";
import { clusterProblems, etcdProblems } from "./status/cluster-problems.js";
import { driftOf } from "./status/drift.js";
import { hostProblems } from "./status/host-problems.js";

function hostStatus(host: SeenHost): v1.HostStatus {
  const { address, spec, node } = host;
  return {
    address,
    name: node?.name ?? "",
    roles: node?.record?.roles ?? spec.roles,
    state: !node ? "not-joined" : !node.ready ? "not-ready" : node.cordoned ? "cordoned" : "ready",
    kubeletVersion: node?.kubeletVersion ?? "",
    managed: node?.record !== undefined,
    snapshotAgeSeconds: healthOf(host)?.snapshotAgeSeconds,
  };
}

function replicaStatus(address: string, { hosts }: Observed): v1.ReplicaStatus {
  const replica = hosts.get(address)?.replica;
  if (!replica) return { address, state: "unreachable", tags: 0 };
  return {
    address,
    tags: replica.tags,
    state: !replica.serving ? "stopped" : replica.lostFiles ? "incomplete" : "serving",
  };
}

/** Builds the answer of `status` from what was observed. */
export function describeCluster(
  task: Task,
  observed: Observed,
  live: v1.LiveCluster,
): Omit<v1.GetClusterResponse, "lastOperation"> {
  const [desired, hosts] = [task.terms, [...observed.hosts.values()]];
  const registryHosts = live.state?.registryHosts ?? [];
  const formerAddresses = new Set(findMoves(desired.spec.name, observed).map(({ former }) => former));
  const present = hosts.filter(({ address }) => !formerAddresses.has(address));
  const { drift, problems: planned } = driftOf(task, observed);
  const virtualIp = virtualIpInUse(desired.spec.name, observed, desired.spec.api?.virtualIp);
  const apps = reportApps(observed, drift);
  // Within each severity, a cause comes before what it may have brought about.
  const problems = [
    ...etcdProblems(observed),
    ...externalEtcdProblems(observed).filter(({ message }) => !planned.some((each) => each.message === message)),
    ...addressProblems(desired.spec.name, observed).map(asError),
    ...authorityProblems(desired.spec.name, observed),
    ...keyProblems(desired.spec.name, observed),
    ...hostProblems(present, { desired, observed, live, drift }),
    ...unencryptedTimers(desired, observed).map(asWarning),
    ...certificateProblems(observed, DUE_DAYS).map((each) =>
      each.code === "CERTIFICATE_EXPIRED" ? asError(each) : asWarning(each),
    ),
    ...planned,
    ...virtualIpProblems(desired.spec.name, observed, desired.spec.api?.virtualIp),
    ...pendingConfigs(desired.recipe, observed).map(asWarning),
    ...clusterProblems(desired, observed, live),
    ...apps.problems,
  ].sort((a, b) => Number(a.severity !== "error") - Number(b.severity !== "error"));
  return {
    name: desired.spec.name,
    image: live.state?.image ?? desired.spec.image,
    installed: live.state !== undefined,
    hosts: hosts.map(hostStatus),
    etcdMembers: observed.etcd ?? live.etcdMembers,
    etcdEndpoints: endpointsSeen(observed),
    registryHosts,
    replicas: registryHosts.map((address) => replicaStatus(address, observed)),
    certificates: hosts.flatMap(certificatesOf),
    virtualIp,
    virtualIpHolders: holdersOf(desired.spec.name, observed, virtualIp),
    barredNodes: live.barredNodes,
    apps: apps.apps,
    drift: apps.drift,
    problems: scrubProblems(problems, secretsOf(desired.spec, desired.recipe)),
  };
}
