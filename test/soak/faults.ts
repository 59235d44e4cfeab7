import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GATEWAY } from "../../deploy/lab/hosts/switch.js";
import { leaveFree } from "../support/filling-disk.js";
import { eventually } from "../support/real-lab.js";

export const HOME_SIZE = "size=4g";
const MARKERS = "/var/lib/slipway/steps";

const killing = (kind) => ({
  hits: kind,
  async strike({ services }) {
    await Promise.all(services.copiesOf(kind).map((copy) => services.kill(kind, copy)));
    return () => Promise.all(services.copiesOf(kind).map((copy) => services.start(kind, copy)));
  },
});

// The other copy takes over, and this one wakes believing that the work is still its own.
const pausing = (kind) => ({
  hits: kind,
  async strike({ services }) {
    services.signal(kind, 0, "SIGSTOP");
    return () => services.signal(kind, 0, "SIGCONT");
  },
});

function freeze(lab, host, isFrozen) {
  const { cgroup } = JSON.parse(readFileSync(join(lab.home, "lab/lab.json"), "utf8"));
  const values = { "freezer.state": isFrozen ? "FROZEN" : "THAWED", "cgroup.freeze": isFrozen ? "1" : "0" };
  const [path, value] = Object.entries(values)
    .flatMap(([file, text]) => cgroup.map((folder) => [join(folder, `host${host}`, file), text]))
    .find(([each]) => existsSync(each));
  writeFileSync(path, value);
}

// The host may be rebooting, as part of the operation.
const whenUp = (lab, host, script) => eventually(() => lab.onHost(host, script));

/** The host's packets to these peers go to a link address that nobody has, while theirs still arrive. */
const silencing = (peersOf) => ({
  hits: "host",
  async strike({ lab }, host) {
    const peers = peersOf(lab).filter((peer) => peer !== lab.address(host));
    const forEachPeer = (line) => `for peer in ${peers.join(" ")}; do ${line}; done`;
    await whenUp(lab, host, forEachPeer("ip neighbour replace $peer lladdr 02:00:de:ad:00:00 dev eth0 nud permanent"));
    return () => whenUp(lab, host, forEachPeer("ip neighbour flush to $peer dev eth0 nud permanent"));
  },
});

/**
 * `strike` causes a fault, and returns what lifts it. `prepare` runs before the command, and `clear` once the command
 * has ended. `hits` names what the fault hits.
 */
export const FAULTS = {
  "kill the orchestrators": killing("orchestrator"),
  "kill the host agents": killing("host-agent"),
  "kill the kube service": killing("kube"),
  "kill the registry service": killing("registry"),
  "kill nats-server": killing("nats-server"),
  "pause an orchestrator": pausing("orchestrator"),
  "pause a host agent": pausing("host-agent"),
  "deliver earlier operations' commands": {
    hits: "commands",
    async strike({ lateCommands }) {
      lateCommands.child.stdin.write("deliver\n");
      return () => undefined;
    },
  },
  "cut a host's power": {
    hits: "host",
    async strike({ lab }, host) {
      await lab.power("stop", host);
      return () => lab.power("start", host);
    },
  },
  "freeze a host": {
    hits: "host",
    async strike({ lab }, host) {
      freeze(lab, host, true);
      return () => freeze(lab, host, false);
    },
  },
  "drop a host's packets to Slipway": silencing(() => [GATEWAY]),
  "drop a host's packets to the other hosts": silencing((lab) => lab.hosts.map(({ address }) => address)),
  // Lab hosts share the machine's disk, so only the folder that every step writes to is a disk of its own.
  "fill a host's disk": {
    hits: "host",
    prepare: ({ lab }, host) => lab.onHost(host, `mkdir -p ${MARKERS} && mount -t tmpfs -o size=4m tmpfs ${MARKERS}`),
    async strike({ lab }, host) {
      // Slipway clears that folder of what earlier operations left, but cannot free an open file.
      const fill = `exec 3>${MARKERS}/filler; cat /dev/zero >&3; exec sleep infinity`;
      await whenUp(lab, host, `! mountpoint -q ${MARKERS} || systemd-run --collect --unit filler bash -c '${fill}'`);
      return () => whenUp(lab, host, `systemctl stop filler; rm -f ${MARKERS}/filler`);
    },
    clear: ({ lab }, host) =>
      whenUp(
        lab,
        host,
        `set -e; mountpoint -q ${MARKERS} || exit 0; copy=$(mktemp -d); cp -aT ${MARKERS} $copy; umount ${MARKERS}
        cp -aT $copy ${MARKERS}; rm -r $copy; rmdir --ignore-fail-on-non-empty ${MARKERS} /var/lib/slipway`,
      ),
  },
  "fill the disk of Slipway's home": {
    hits: "every service",
    async strike({ services }) {
      await eventually(() => leaveFree(services.folder, 0));
      return async () => {
        execFileSync("mount", ["-o", `remount,${HOME_SIZE}`, services.folder]);
        await services.startEnded();
      };
    },
  },
};
