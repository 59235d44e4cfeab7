import { addonHostPorts } from "../../../../lib/cluster/addons.js";
import { distributionOf } from "../../../../lib/cluster/distribution.js";
import { cgroupV1Support, documentOf, mapAt } from "../../../../lib/cluster/kubeadm-settings.js";
import { isMaster, isNodeName, nodeNameOf } from "../../../../lib/cluster/node-settings.js";
import { parseRanges } from "../../../../lib/cluster/ranges.js";
import type { ClusterState, HostFacts, Probe, Recipe } from "../../../../lib/contracts/types.js";
import type { ProblemFields } from "../../../../lib/errors.js";
import { enforcesSelinux, selinuxSetting } from "../../../../lib/hosts/host-changes.js";
import { hostProblems, nodeFilesOn, type WaivableCheck } from "../../../../lib/hosts/preflight.js";
import { show } from "../../../../lib/messages.js";
import type { DesiredCluster } from "../desired-cluster.js";
import type { Findings } from "../findings.js";
import { addressesOf, factsOf, gatewaysOf, type Observed, type SeenHost } from "../observed.js";
import { checkModules } from "./check-modules.js";
import { checkMounts, folderUses } from "./check-mounts.js";
import { checkRanges } from "./check-ranges.js";
import { MIB, portsListenedOn, roomNeeded } from "./probe-hosts.js";

type Fault = Required<Pick<ProblemFields, "code" | "message" | "next">> & { check: WaivableCheck };

const CLOCK_LIMIT_SECONDS = 30;
// The limits for a master are kubeadm's own.
const MEMORY_MIB = { master: 1700, worker: 512 };
const MASTER_CPUS = 2;
const CONTROLLERS: Record<number, string[]> = {
  1: ["cpu", "cpuacct", "cpuset", "memory", "pids", "devices", "freezer"],
  2: ["cpu", "cpuset", "memory", "pids"],
};

/** Compares the clock with a master's if the cluster has one, since the host must agree with the cluster. */
function clockFaults(facts: HostFacts, master: SeenHost | undefined): Fault[] {
  const reference = (master && factsOf(master)) ?? { clockOffsetMs: 0, clockErrorMs: 0 };
  const seconds = (facts.clockOffsetMs - reference.clockOffsetMs) / 1000;
  const error = (facts.clockErrorMs + reference.clockErrorMs) / 1000;
  if (!(Math.abs(seconds) - error > CLOCK_LIMIT_SECONDS)) return [];
  const offset = `${Math.round(Math.abs(seconds))} s ${seconds > 0 ? "ahead of" : "behind"}`;
  const message = `the clock is ${offset} ${master ? `the master ${master.address}` : "Slipway's"}, and the limit is ${CLOCK_LIMIT_SECONDS} s`;
  return [{ check: "clock", code: "CLOCK_SKEW", message, next: "set the clock, and keep it right with NTP" }];
}

function sizeFaults({ memoryBytes, cpus }: HostFacts, master: boolean): Fault[] {
  const [has, needs] = [Math.floor(memoryBytes / MIB), MEMORY_MIB[master ? "master" : "worker"]];
  const next = "use a larger machine";
  const faults: Fault[] = [];
  if (has < needs)
    faults.push({
      check: "memory",
      code: "TOO_LITTLE_MEMORY",
      message: `the host has ${has} MiB of memory, and needs ${needs}`,
      next,
    });
  if (master && cpus < MASTER_CPUS)
    faults.push({
      check: "cpus",
      code: "TOO_FEW_CPUS",
      message: `the host has ${cpus} CPU, and a master needs ${MASTER_CPUS}`,
      next,
    });
  return faults;
}

function cgroupFaults({ cgroupVersion, cgroupControllers }: HostFacts): Fault[] {
  const missing = (CONTROLLERS[cgroupVersion] ?? []).filter((name) => !cgroupControllers.includes(name));
  if (missing.length === 0) return [];
  const message = `the host lacks the cgroup controllers ${missing.join(", ")}`;
  const next = "enable them on the kernel's command line, and reboot";
  return [{ check: "cgroups", code: "CGROUPS_UNFIT", message, next }];
}

function portFaults({ listeningPorts }: HostFacts, recipe: Recipe, { spec }: SeenHost): Fault[] {
  const needed = new Set([...portsListenedOn(recipe, isMaster(spec)), ...addonHostPorts(recipe, spec)]);
  const taken = [...needed].filter((port) => listeningPorts.includes(port));
  if (taken.length === 0) return [];
  const next = "stop what listens there; `ss -ltnp` names it";
  return [
    { check: "ports", code: "PORT_IN_USE", message: `ports that the node needs are in use: ${taken.join(", ")}`, next },
  ];
}

function diskFaults({ disks }: Probe, room: [string, number][]): Fault[] {
  return [...new Set(disks.map(({ device }) => device))].flatMap((device): Fault[] => {
    const together = disks.filter((disk) => disk.device === device);
    const shares = room.filter(([folder]) => together.some((disk) => disk.folder === folder));
    const needed = shares.reduce((sum, [, bytes]) => sum + bytes, 0);
    const folders = shares
      .map(([folder]) => folder)
      .filter((folder, _, all) => !all.some((other) => folder.startsWith(`${other}/`)));
    const free = together[0]?.freeBytes ?? 0;
    if (free >= needed) return [];
    const spelled = (bytes: number): string => `${bytes} bytes (${Math.round(bytes / MIB)} MiB)`;
    const message = `${spelled(needed)} are needed for ${folders.join(" and ")}, and ${spelled(free)} are free`;
    return [
      {
        check: "disk",
        code: "DISK_TOO_SMALL",
        message,
        next: "free some space, or move spec.dataRoot to a larger disk",
      },
    ];
  });
}

function programFaults({ missingPrograms = [] }: Probe): Fault[] {
  return missingPrograms.map((program) => ({
    check: "tools",
    code: "TOOLS_MISSING",
    message: `the host lacks ${program}, which snapshots of etcd need`,
    next: "install it from its distribution",
  }));
}

function firewallFaults({ blocked }: Probe): Fault[] {
  const ports = new Map<string, number[]>();
  for (const { address, port } of blocked) ports.set(address, [...(ports.get(address) ?? []), port]);
  const next = "open these TCP ports between the hosts; Slipway itself opens only ufw, and firewalld from 0.9 on";
  return [...ports].sort().map(([address, list]) => ({
    check: "firewall",
    code: "PORT_BLOCKED",
    message: `the host cannot reach ${address} on ${list.sort((a, b) => a - b).join(", ")}`,
    next,
  }));
}

/** The kernel needs a route before kube-proxy's rules see a packet. Without one, Flannel cannot reach the API. */
function routeFaults({ routes, missingTools }: HostFacts, recipe: Recipe): Fault[] {
  const [range = ""] = String(
    mapAt(documentOf(recipe, "ClusterConfiguration"), "networking").serviceSubnet ?? "",
  ).split(",");
  const covers = (route: string): boolean =>
    route === "default" || Boolean(parseRanges(route)?.[0]?.contains(range.split("/")[0] ?? ""));
  if (!range || missingTools.includes("ip") || routes.some(covers)) return [];
  const next = `add a default route, or a lasting one like \`ip route add ${range} dev INTERFACE\`; it need lead nowhere`;
  return [
    {
      check: "route",
      code: "NO_SERVICE_ROUTE",
      message: `the host has no route for the Services' range ${range}`,
      next,
    },
  ];
}

function checkSwap({ address }: SeenHost, recipe: Recipe, findings: Findings): void {
  if (recipe.turnsSwapOff || recipe.hostChanges.includes("swap")) return;
  const fault = {
    check: "swap",
    code: "SWAP_ON",
    host: address,
    next: "run `swapoff -a`, and take swap out of /etc/fstab",
  };
  if (documentOf(recipe, "KubeletConfiguration").failSwapOn === false) {
    findings.warn({ ...fault, message: "swap is on, which the kubelet's failSwapOn: false allows" });
  } else {
    findings.unfit({ ...fault, message: "swap is on, and the kubelet would not start" });
  }
}

function checkSelinux(host: SeenHost, recipe: Recipe, state: ClusterState | undefined, findings: Findings): void {
  const setting = selinuxSetting(recipe, host.address, state);
  const fault = { check: "selinux", host: host.address };
  if (!setting) {
    findings.unfit({
      ...fault,
      code: "SELINUX_ENFORCING",
      message: "SELinux is enforcing, and the Clusterfile does not say what to do about that",
      next: "set spec.hostConfig.selinux to permissive, or to keep if the host's policy allows Kubernetes",
    });
  } else if (setting === "keep" && recipe.turnsSelinuxOff) {
    findings.unfit({
      ...fault,
      code: "SELINUX_NOT_KEPT",
      message: "SELinux is to stay enforcing, but the image's scripts run `setenforce 0`",
      next: "use an image from `slipway image create`, or set spec.hostConfig.selinux to permissive",
    });
  }
}

/** No waiver applies: the kubelet would not start, and an upgrade would fail after moving the control plane. */
export function checkCgroupVersion(recipe: Recipe, host: SeenHost, findings: Findings): void {
  if (factsOf(host)?.cgroupVersion !== 1 || cgroupV1Support(recipe) !== "none") return;
  const fault = {
    check: "cgroups",
    code: "CGROUPS_UNFIT",
    host: host.address,
    message: `the host has cgroup v1, on which the kubelet of Kubernetes ${recipe.kubernetesVersion} does not start`,
    next: "boot it with systemd.unified_cgroup_hierarchy=1",
  };
  // k0s has the kubelet's settings in a worker profile, which Slipway does not read.
  if (!distributionOf(recipe).usesKubeadmConfig) findings.unfit(fault);
  else {
    const next = `${fault.next}, or set failCgroupV1: false in a KubeletConfiguration document; a waiver is not enough`;
    findings.badInput({ ...fault, next });
  }
}

/** Checks that the joining hosts can run a node. A restore gives the cluster's state from its backup. */
export function checkFitness(
  desired: DesiredCluster,
  observed: Observed,
  joining: SeenHost[],
  findings: Findings,
  restoredState?: ClusterState,
): void {
  const { recipe } = desired;
  const [gateway] = gatewaysOf(desired.spec.name, observed);
  const state = observed.live?.state ?? restoredState;
  const report = ({ address }: SeenHost, faults: Fault[]): void => {
    for (const fault of faults) findings.unfit({ ...fault, host: address });
  };
  for (const host of joining) {
    const [facts, master] = [factsOf(host), isMaster(host.spec)];
    if (!facts || facts.joined) continue;
    report(host, [...clockFaults(facts, gateway), ...sizeFaults(facts, master), ...cgroupFaults(facts)]);
    if (recipe) checkCgroupVersion(recipe, host, findings);
    if (recipe) report(host, routeFaults(facts, recipe));
    if (recipe && facts.hasSwap) checkSwap(host, recipe, findings);
    if (recipe && enforcesSelinux(facts)) checkSelinux(host, recipe, state, findings);
    if (recipe && host.probe) {
      checkMounts(host.address, host.probe, folderUses(recipe, master), false, findings);
      if (host.probe.kernel) checkModules(host.address, host.probe.kernel, findings);
      report(host, programFaults(host.probe));
    }
    // An earlier run, or another cluster that is reported separately, already uses the ports and the disk space.
    if (!recipe || facts.owner || nodeFilesOn(facts, recipe).length > 0) continue;
    report(host, portFaults(facts, recipe, host));
    if (host.probe) report(host, diskFaults(host.probe, roomNeeded(recipe, facts.architecture, master)));
  }
  if (recipe) checkRanges(recipe, observed, { joining, isRestore: restoredState !== undefined }, findings);
  for (const host of observed.hosts.values()) {
    if (host.probe) report(host, firewallFaults(host.probe));
    if (host.probeFailure) findings.cannotObserve({ ...host.probeFailure, host: host.address, check: "login" });
  }
}

/** Checks that a running node can take another image. */
export function checkFitnessForImage(recipe: Recipe, host: SeenHost, findings: Findings): void {
  const { address, probe, spec } = host;
  const facts = factsOf(host);
  if (!facts) return;
  checkCgroupVersion(recipe, host, findings);
  const room = probe ? diskFaults(probe, roomNeeded(recipe, facts.architecture, isMaster(spec))) : [];
  if (probe) checkMounts(address, probe, folderUses(recipe, isMaster(spec)), true, findings);
  const unfit = hostProblems(address, facts, recipe, "").filter(
    ({ check }) => check !== "leftovers" && check !== "address",
  );
  for (const fault of [...unfit, ...cgroupFaults(facts), ...room]) findings.unfit({ ...fault, host: address });
}

const RENAME_ADVICE = "rename the host, name it with a HOSTNAME plugin, or set the env entry UseIPasNodeName=true";

/** Checks the Node names that the hosts will have once HOSTNAME plugins and UseIPasNodeName are applied. */
export function checkNodeNames(
  desired: DesiredCluster,
  observed: Observed,
  sorted: { dead: SeenHost[]; joining: SeenHost[] },
  findings: Findings,
): void {
  const env = desired.recipe?.env ?? desired.spec.env;
  const freed = new Set(addressesOf(sorted.dead));
  const nodes = (observed.live?.nodes ?? []).filter(({ address }) => !freed.has(address));
  const owners = new Map(nodes.map(({ name, address }) => [name, address]));
  for (const host of sorted.joining) {
    const facts = factsOf(host);
    if (!facts) continue;
    const chosenName = facts.joined ? facts.network?.pinnedName : host.spec.hostname;
    const name = nodeNameOf(env, host.address, chosenName || facts.hostname);
    const owner = owners.get(name) ?? host.address;
    owners.set(name, owner);
    const report = (code: string, message: string): void =>
      findings.unfit({ check: "names", code, host: host.address, message, next: RENAME_ADVICE });
    if (owner !== host.address) report("DUPLICATE_NODE_NAME", `${owner} has the same host name, ${name}`);
    else if (!isNodeName(name)) report("INVALID_NODE_NAME", `the host name ${show(name)} cannot be a Node's name`);
  }
  for (const { address, spec, node } of observed.hosts.values()) {
    if (!node || !spec.hostname || freed.has(address) || node.name === nodeNameOf(env, address, spec.hostname))
      continue;
    const message = `the host has joined as ${node.name}, so it is not renamed to ${spec.hostname}`;
    findings.warn({ code: "NO_EFFECT", host: address, message, next: "remove it from the cluster, then add it again" });
  }
}
