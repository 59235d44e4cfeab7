import { below, makeCgroup, processesIn } from "./cgroups.js";
import { labScript, startDaemon } from "./processes.js";

// The addresses are from 198.18.0.0/15, which is reserved for benchmarks. Each lab has its own switch, so all share them.
export const GATEWAY = "198.18.0.1";
export const PREFIX_LENGTH = 24;
export const MAX_HOSTS = 240;

export interface LabHost {
  name: string;
  address: string;
}

/** host1 is 198.18.0.11, host2 is 198.18.0.12, and so on. */
export function firstHosts(count: number): LabHost[] {
  return Array.from({ length: count }, (_, index) => ({ name: `host${index + 1}`, address: `198.18.0.${index + 11}` }));
}

export function macOf({ address }: LabHost): string {
  return ["02", "00", ...address.split(".").map((part) => Number(part).toString(16).padStart(2, "0"))].join(":");
}

/** Returns nsenter's option for the switch, if it runs. A process holds the namespace, so nothing is mounted. */
export function switchEntry(labCgroup: string[]): string | undefined {
  const [pid] = processesIn(below(labCgroup, "switch"));
  return pid === undefined ? undefined : `--net=/proc/${pid}/ns/net`;
}

export async function startSwitch(folder: string, labCgroup: string[]): Promise<void> {
  const cgroup = below(labCgroup, "switch");
  makeCgroup(cgroup, "leaf");
  await startDaemon({
    title: "the lab's switch",
    argv: ["unshare", "--net", "bash", labScript("run-switch.sh"), `${GATEWAY}/${PREFIX_LENGTH}`, ...cgroup],
    folder,
    isReady: async () => switchEntry(labCgroup) !== undefined,
    timeoutMs: 90_000,
  });
}
