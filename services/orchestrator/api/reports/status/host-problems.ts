// The problems of single hosts that `apply` does not repair.
import { formatBytes } from "../../../../../lib/bytes.js";
import { distributionOf } from "../../../../../lib/cluster/distribution.js";
import { compareVersions } from "../../../../../lib/cluster/kubernetes-version.js";
import { isMaster, isSpare, isUnderMaintenance } from "../../../../../lib/cluster/node-settings.js";
import type { Change, DiskUse, HostFacts, LiveCluster, Problem } from "../../../../../lib/contracts/types.js";
import { spellDuration } from "../../../../../lib/duration.js";
import { asError, asWarning } from "../../../../../lib/errors.js";
import { quote } from "../../../../../lib/shell.js";
import type { DesiredCluster } from "../../../cluster/desired-cluster.js";
import { alarmsOf } from "../../../cluster/etcd.js";
import {
  factsOf,
  hasUnhealthyEtcd,
  healthOf,
  liveSettingsOf,
  type Observed,
  type SeenHost,
} from "../../../cluster/observed.js";
import { handEditsOf } from "../../../planning/hand-edits.js";

interface Evidence {
  desired: DesiredCluster;
  observed: Observed;
  live: LiveCluster;
  drift: Change[];
}

type Check = (host: SeenHost, evidence: Evidence) => Problem[];

const GIB: number = 1024 ** 3;
// The kubelet starts to evict pods at 10% of the space and 5% of the inodes. A large disk is not low at that share.
const LOW = { share: 0.15, bytes: 10 * GIB, inodes: 0.05 };
const FULL_BYTES: number = GIB / 4;
const CLOCK_LIMIT_MS = 30_000;
const SNAPSHOT_SLACK_SECONDS = 300;

const onHost = ({ address }: SeenHost, command: string): string => `\`slipway exec --hosts ${address} -- ${command}\``;

/** Whether the host takes part in the cluster. Only the first cause is named. */
const membership: Check = (host, { observed, live, drift }) => {
  const { address, node, observation, spec } = host;
  const found = (code: string, message: string, next: string, as = asError): Problem[] => [
    as({ code, host: address, message, next }),
  ];
  const flag = `--${isMaster(node?.record ?? spec) ? "masters" : "nodes"} ${address}`;
  const member = observed.etcd?.find((each) => each.address === address);
  // Under an alarm every member calls itself unhealthy, and the alarm is the problem.
  const isUnhealthy = hasUnhealthyEtcd(live, address) && !(member?.status?.hasLeader && alarmsOf(observed).length > 0);
  if (observation?.unreachable && (node || isUnhealthy)) {
    const next = `bring it back, or remove it with \`slipway scale-down ${flag}\`, or put its new address or another host in its place in the Clusterfile and run \`slipway apply -f FILE\``;
    return found("MEMBER_UNREACHABLE", observation.unreachable.message, next);
  }
  if (node?.record && isSpare(node.record))
    return found("SURGE_HELD", "this spare host has not been released", "run `slipway surge down`", asWarning);
  if (isUnderMaintenance(node))
    return found(
      "MAINTENANCE_UNFINISHED",
      "the node's maintenance has not finished, and it may be cordoned",
      "run `slipway maintain -- COMMAND` again with the same command, which starts with this host",
    );
  const isRepaired = drift.some((each) => each.host === address && /^(restore-file|revert-kubelet)$/.test(each.action));
  if ((factsOf(host)?.brokenParts.length ?? 0) > 0 || isRepaired) return [];
  const isOnlyMember = live.etcdMembers.length === 1 && live.etcdMembers[0]?.address === address;
  const again = isOnlyMember
    ? "if the node is beyond repair, run `slipway restore --from BACKUP`"
    : `to join it again, run \`slipway scale-down ${flag}\`, then \`slipway scale-up ${flag}\``;
  if (isUnhealthy) {
    const state = member?.status && !member.status.hasLeader ? "has no leader, and may be cut off" : "is unhealthy";
    return found(
      "ETCD_UNHEALTHY",
      `this master's etcd member ${state}`,
      `read etcd's log in /var/log/pods there; ${again}`,
    );
  }
  if (node?.record && !node.ready)
    return found("NODE_NOT_READY", "the Node is not Ready", `read \`journalctl -u kubelet\` there; ${again}`);
  return [];
};

const PRESSURE_COMMANDS: Record<string, string> = {
  MemoryPressure: "'ps -eo rss,comm --sort -rss | head'",
  DiskPressure: "'df -h; df -i'",
  PIDPressure: "'ps -eo nlwp,comm --sort -nlwp | head'",
  NetworkUnavailable: "ip route",
};

const conditions: Check = (host) => {
  const { address, node } = host;
  if (!node?.record) return [];
  const pressures = (node.ready ? node.pressures : []).map((name) =>
    asError({
      code: "NODE_PRESSURE",
      host: address,
      message: `the Node has the condition ${name}, so it gets no new pods`,
      next: `find the cause with ${onHost(host, PRESSURE_COMMANDS[name] ?? "uptime")}`,
    }),
  );
  // An unfinished turn or maintenance has a problem of its own, whose command also lifts the cordon.
  if (!node.cordoned || node.inTurn || isUnderMaintenance(node) || isSpare(node.record)) return pressures;
  const [message, next] = ["the Node is cordoned, so it gets no new pods", `run \`kubectl uncordon ${node.name}\``];
  return [...pressures, asWarning({ code: "NODE_CORDONED", host: address, message, next })];
};

/** A static pod whose manifest the kubelet cannot use has no mirror pod, so the API shows nothing of it. */
const components: Check = (host, { observed: { health: survey }, live }) => {
  const [{ address, node }, facts] = [host, factsOf(host)];
  if (!facts?.health || !node?.controlPlane || facts.brokenParts.length > 0 || live.state?.upgrade) return [];
  const { stoppedComponents, handEditedFiles, adopted } = facts.health;
  const adviceOn = (component: string, otherwise: string): string =>
    !adopted && handEditedFiles.includes(`/etc/kubernetes/manifests/${component}.yaml`)
      ? `run \`slipway repair --hosts ${address}\`, which takes back the edit of its manifest`
      : otherwise;
  const stopped = stoppedComponents
    .filter((name) => survey && !survey.staticPods.includes(`${name}-${node.name}`))
    .map((name) =>
      asError({
        code: "COMPONENT_NOT_READY",
        host: address,
        message: `${name} has no pod and no process`,
        next: adviceOn(name, `find the cause with ${onHost(host, "journalctl -u kubelet -n 100")}`),
      }),
    );
  const versions = [facts.apiServerVersion, String(liveSettingsOf(live).kubernetesVersion)] as const;
  if (!versions.every((each) => /^v1\.\d+\.\d+/.test(each)) || compareVersions(...versions) === 0) return stopped;
  const message = `this master's API server is ${versions[0]}, and kubeadm's settings say ${versions[1]}`;
  const correction =
    "correct its manifest, or kubernetesVersion with `kubectl -n kube-system edit configmap kubeadm-config`";
  const next = adviceOn("kube-apiserver", correction);
  return [...stopped, asWarning({ code: "VERSION_SKEW", host: address, message, next })];
};

const edits: Check = (host, { desired: { recipe }, live, drift }) => {
  const { address } = host;
  if (!recipe || recipe.isAppImage || live.state?.upgrade || !distributionOf(recipe).usesKubeadmConfig) return [];
  const isOverwritten = (path: string): boolean =>
    drift.some((each) => each.host === address && each.detail.includes(path));
  const repair = `slipway repair --hosts ${address}`;
  return handEditsOf(recipe, host)
    .filter(({ path }) => !isOverwritten(path))
    .map(({ path, keys, writer }) =>
      asWarning({
        code: "FILE_EDITED",
        host: address,
        message: `${path} was edited by hand${keys.length > 0 ? `: ${keys.join(", ")}` : ""}`,
        next: writer
          ? `run \`${repair}\` to put it back; to keep the edit, add --keep-edits`
          : `undo the edit, or run \`${repair} --keep-edits\``,
      }),
    );
};

const system: Check = (host) => {
  const { address } = host;
  const { disabledUnits = [], lacksForwarding } = healthOf(host) ?? {};
  const setting = address.includes(":") ? "ipv6/conf/all/forwarding" : "ipv4/ip_forward";
  const forwarding = asError({
    code: "FORWARDING_OFF",
    host: address,
    message: "the kernel does not forward packets, so this node's pods reach nothing",
    next: `run ${onHost(host, `'echo 1 >/proc/sys/net/${setting}'`)}, and look in /etc/sysctl.conf for what turned it off`,
  });
  const units = disabledUnits.map((unit) =>
    asWarning({
      code: "UNIT_DISABLED",
      host: address,
      message: `${unit} is disabled, and would not start at the next boot`,
      next: `run ${onHost(host, `systemctl enable ${unit}`)}`,
    }),
  );
  return lacksForwarding ? [forwarding, ...units] : units;
};

function diskProblem(host: SeenHost, { folder, usedBytes, freeBytes, inodes, freeInodes }: DiskUse): Problem[] {
  const lacksSpace = freeBytes < Math.min((usedBytes + freeBytes) * LOW.share, LOW.bytes);
  if (!lacksSpace && freeInodes >= inodes * LOW.inodes) return [];
  const left = lacksSpace
    ? `${formatBytes(freeBytes)} of ${formatBytes(usedBytes + freeBytes)}`
    : `${freeInodes} of ${inodes} inodes`;
  const largest = `du -x${lacksSpace ? "h" : " --inodes"} -d 3 "$(findmnt -no TARGET -T ${folder} | tail -n 1)" | sort -h | tail`;
  const fields = {
    code: "DISK_LOW",
    host: host.address,
    message: `the disk of ${folder} has ${left} free`,
    next: `delete what you do not need; ${onHost(host, quote(largest))} shows what takes the most`,
  };
  return [(lacksSpace ? freeBytes < FULL_BYTES : freeInodes === 0) ? asError(fields) : asWarning(fields)];
}

const disks: Check = (host) => healthOf(host)?.disks.flatMap((disk) => diskProblem(host, disk)) ?? [];

const snapshots: Check = (host, { desired: { spec }, drift }) => {
  const { address } = host;
  const { snapshotFailed, snapshotTimer, health } = factsOf(host) ?? {};
  const start = onHost(host, "systemctl restart slipway-snapshot");
  if (snapshotFailed) {
    const next = `read \`journalctl -u slipway-snapshot\` there and fix the cause, then run ${start}`;
    return [asWarning({ code: "SNAPSHOT_FAILED", host: address, message: "the last scheduled snapshot failed", next })];
  }
  const every = spec.snapshots?.everySeconds;
  const isTimerDue = drift.some((each) => each.host === address && each.action === "snapshot-timer");
  if (!every || !snapshotTimer || !health || health.snapshotPending || isTimerDue) return [];
  const age = health.snapshotAgeSeconds;
  if (age !== undefined && age <= 2 * every + SNAPSHOT_SLACK_SECONDS) return [];
  const state = age === undefined ? "has no snapshot" : `took its last snapshot ${Math.round(age / 60)} minutes ago`;
  const message = `this master ${state}, and should take one every ${spellDuration(every)}`;
  return [asWarning({ code: "SNAPSHOT_STALE", host: address, message, next: `run ${start}` })];
};

/** The hosts must agree with each other. Slipway's own clock only decides between two halves. */
function clocks(hosts: SeenHost[], { spec }: DesiredCluster): Problem[] {
  const nodes = hosts.flatMap((host) => {
    const facts = factsOf(host);
    return facts?.joined ? { host, facts } : [];
  });
  const sorted = nodes.map(({ facts }) => facts).sort((a, b) => a.clockOffsetMs - b.clockOffsetMs);
  const middle = sorted.slice(Math.ceil(sorted.length / 2) - 1, Math.floor(sorted.length / 2) + 1);
  const distance = ({ clockOffsetMs }: HostFacts): number => Math.abs(clockOffsetMs);
  const [reference] = middle.sort((a, b) => distance(a) - distance(b));
  if (!reference || spec.waivedChecks.includes("clock")) return [];
  return nodes.flatMap(({ host, facts }) => {
    const offsetMs = facts.clockOffsetMs - reference.clockOffsetMs;
    if (Math.abs(offsetMs) - facts.clockErrorMs - reference.clockErrorMs <= CLOCK_LIMIT_MS) return [];
    return asWarning({
      code: "CLOCK_SKEW",
      host: host.address,
      message: `the clock is ${Math.round(Math.abs(offsetMs) / 1000)} s ${offsetMs > 0 ? "ahead of" : "behind"} the other hosts'`,
      next: `run ${onHost(host, "timedatectl set-ntp true")}, or correct the host's time service`,
    });
  });
}

const earlierBalancer: Check = (host) => {
  const { balancers = [] } = factsOf(host)?.predecessor ?? {};
  const message = `${balancers.join(" and ")} of the earlier installer is still there, and does not follow a change of masters`;
  const next = "run `slipway adopt -f FILE`, which retires it";
  return balancers.length > 0 && host.node?.record
    ? [asWarning({ code: "EARLIER_BALANCER", host: host.address, message, next })]
    : [];
};

const CHECKS: Check[] = [membership, components, conditions, system, disks, edits, snapshots, earlierBalancer];

export function hostProblems(hosts: SeenHost[], evidence: Evidence): Problem[] {
  // Each check searches the drift, which for a thousand hosts must not be all of it.
  const driftByHost = new Map<string, Change[]>();
  for (const each of evidence.drift) driftByHost.set(each.host, [...(driftByHost.get(each.host) ?? []), each]);
  const check = (host: SeenHost): Problem[] =>
    CHECKS.flatMap((each) => each(host, { ...evidence, drift: driftByHost.get(host.address) ?? [] }));
  return [...hosts.flatMap(check), ...clocks(hosts, evidence.desired)];
}
