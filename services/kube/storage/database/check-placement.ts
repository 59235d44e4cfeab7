import type { ProblemFields } from "../../../../lib/errors.js";
import type { Member, Partition, Placement, Space } from "./database.js";
import type { Workload } from "./workload.js";

const PARTITIONS_NAMED = 5;

export const copiesFrom = ({ partitions }: Space, lowest: number): number =>
  partitions.flatMap(({ holders }) => holders).filter((ordinal) => ordinal >= lowest).length;

export const copiesOn = ({ partitions }: Space, ordinal: number): number =>
  partitions.filter(({ holders }) => holders.includes(ordinal)).length;

export const ordinalsFrom = (members: Member[], lowest: number): number[] =>
  members.map(({ ordinal }) => ordinal).filter((ordinal) => ordinal >= lowest);

const zoneOf = ({ zone, ordinal }: Member): string | number => zone || ordinal;

/** Compares loads within each zone, since a balance moves nothing between explicit zones. */
export function isEven(space: Space): boolean {
  return [...new Set(space.eligible.map(({ zone }) => zone))].every((zone) => {
    const loads = space.eligible.filter((each) => each.zone === zone).map(({ ordinal }) => copiesOn(space, ordinal));
    return Math.max(...loads) - Math.min(...loads) <= 1;
  });
}

export function hostsByZone({ members }: Placement, target: number): string[] {
  const zones = [...new Set(members.map(({ zone }) => zone))].filter(Boolean).sort();
  return zones.map(
    (zone) => `${zone}: ${members.filter((each) => each.zone === zone && each.ordinal < target).length}`,
  );
}

/** Lists the reasons why the space would not fit on the replicas below `target`. */
export function sizeFaults(space: Space, target: number): ProblemFields[] {
  const { name, replicaFactor, eligible } = space;
  const staying = new Set(eligible.filter(({ ordinal }) => ordinal < target).map(zoneOf));
  if (target >= replicaFactor && eligible.every((member) => staying.has(zoneOf(member)))) return [];
  const isZoned = eligible.some(({ zone }) => zone);
  if (target < replicaFactor || (!isZoned && staying.size < replicaFactor)) {
    const message = `the space ${name} keeps ${replicaFactor} copies of each partition, and would be left with ${staying.size} host(s) or zone(s)`;
    return [{ code: "BELOW_REPLICA_FACTOR", message, next: "keep more replicas, or drop the space" }];
  }
  const emptied = new Set(eligible.filter((member) => !staying.has(zoneOf(member))).map(zoneOf));
  return [...(isZoned ? emptied : [])].map((zone) => ({
    code: "ZONE_EMPTIED",
    message: `the space ${name} uses the zone ${typeof zone === "string" ? zone : `of replica ${zone}`}, which would have no host left`,
    next: "keep more replicas: the highest ordinals are the ones that go",
  }));
}

/** Lists the reasons why the space's data must not move now. `excused` are replicas that have yet to start. */
export function healthFaults(
  workload: Pick<Workload, "podNames">,
  { members }: Placement,
  { name, partitions }: Space,
  { target, excused = [] }: { target: number; excused?: number[] },
): ProblemFields[] {
  const online = new Set(members.filter((member) => member.online).map(({ ordinal }) => ordinal));
  const offline = members
    .map(({ ordinal }) => ordinal)
    .filter((each) => each < target && !online.has(each) && !excused.includes(each));
  const onlineCopies = ({ holders }: Partition): number => holders.filter((ordinal) => online.has(ordinal)).length;
  const faults: ProblemFields[] = [];
  const report = (code: string, what: string, isAffected: (partition: Partition) => boolean): void => {
    const found = partitions.filter(isAffected);
    const ids = found.map(({ id }) => id).sort((a, b) => a - b);
    const named = `${ids.slice(0, PARTITIONS_NAMED).join(", ")}${ids.length > PARTITIONS_NAMED ? " and more" : ""}`;
    const next = "bring the replicas that hold them back, raising the StatefulSet's replicas if it has lost some";
    if (ids.length > 0) faults.push({ code, message: `partitions of the space ${name} ${what}: ${named}`, next });
  };
  if (offline.length > 0) {
    const message = `data could be moved onto replicas that are offline: ${workload.podNames(offline)}`;
    faults.push({ code: "STORAGE_HOST_OFFLINE", message, next: "bring them back first" });
  }
  const hasQuorum = (partition: Partition): boolean => onlineCopies(partition) * 2 > partition.holders.length;
  report("PARTITION_OFFLINE", "have no copy that is online", (each) => onlineCopies(each) === 0);
  report("PARTITION_WITHOUT_QUORUM", "have no quorum", (each) => onlineCopies(each) > 0 && !hasQuorum(each));
  report("PARTITION_WITHOUT_LEADER", "have no leader", (each) => hasQuorum(each) && !each.hasLeader);
  return faults;
}
