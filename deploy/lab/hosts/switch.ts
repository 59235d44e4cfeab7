import { GATEWAY, PREFIX_LENGTH } from "./addresses.js";
import { below, makeCgroup, processesIn } from "./cgroups.js";
import { labScript, startDaemon } from "./start-daemon.js";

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
