import { setTimeout as delay } from "node:timers/promises";
import { expect } from "vitest";
import { eventually, hook } from "./real-lab.js";

// Either side of the 20 s after which leases expire and SSH connections are given up.
const outageMs = (random) => random.pick([2_000, 25_000]);

const killing = (kind, phases) => ({
  phases,
  async strike({ services, random }) {
    await services.kill(kind);
    await delay(outageMs(random));
    await services.start(kind);
  },
});

const comesBack = ({ lab, host }) =>
  eventually(() => lab.onHost(host, "test ! -e /run/before-reboot && pgrep -x sshd"));

async function cutPower({ lab, host }) {
  for (const verb of ["stop", "start"]) await lab.succeeds(lab.outside("lab", verb, `host${host}`));
}

/** The folder that becomes a small disk: the image's for a host that joins, the markers' for one that leaves. */
const smallDisk = (workflow) =>
  workflow === "scale-down" ? ["/var/lib/slipway/steps", "1m"] : ["/var/lib/sealer", "1g"];

/**
 * `strike` causes a fault during a step on `host`, and ends it. `phases` narrows the steps to those where it bites.
 * A fault that `mayFail` the operation is followed by `clear`, and by the same command again.
 */
export const FAULTS = {
  "fill a host's disk": {
    mayFail: true,
    failsWith: "DISK_FULL",
    phases: /preflight|^host-aliases|safety-check|drain/,
    atOnce: true,
    async prepare({ lab, host, workflow }) {
      const [folder, size] = smallDisk(workflow);
      await lab.onHost(host, `mkdir -p ${folder} && mount -t tmpfs -o size=${size} tmpfs ${folder}`);
    },
    async strike({ lab, host, workflow }) {
      const [folder] = smallDisk(workflow);
      // Slipway clears the markers' folder of all that is not the running operation's, but cannot free an open file.
      const holder = `exec 3>${folder}/filler; cat /dev/zero 2>&1 >&3; setsid sleep 600 >/dev/null 2>&1 </dev/null &`;
      const fill = `${holder} echo $! >/run/filler.pid`;
      expect(await lab.onHost(host, `test "$(stat -fc %T ${folder})" = tmpfs && { ${fill}; }`)).toContain("No space");
    },
    async clear({ lab, host, workflow }) {
      const [folder] = smallDisk(workflow);
      await lab.onHost(
        host,
        `kill $(cat /run/filler.pid); rm /run/filler.pid; until umount ${folder}; do sleep 0.1; done; rmdir --ignore-fail-on-non-empty ${folder}`,
      );
    },
  },
  "reboot a host": {
    mayFail: true,
    async strike(scene) {
      await scene.lab.onHost(scene.host, "touch /run/before-reboot; systemd-run --quiet --no-block systemctl reboot");
      await comesBack(scene);
    },
  },
  "cut a host's power": { mayFail: true, strike: cutPower },
  "cut a master's power in mid-kubeadm": {
    mayFail: true,
    phases: /^(init|join-master|leave-etcd)$/,
    atOnce: true,
    async strike({ lab, host, workflow }) {
      // By then etcd knows of the member, and kubeadm has not finished.
      const begun = "until test -d /var/lib/etcd/member; do sleep 0.05; done; test ! -e /var/lib/slipway/joined";
      if (workflow !== "scale-down") await lab.onHost(host, begun);
      await cutPower({ lab, host });
    },
  },
  "cut a host's network": {
    mayFail: true,
    async strike({ lab, host, random }) {
      const port = (...words) => lab.succeeds(lab.inside("ip", "link", "set", `host${host}`, ...words));
      await port("nomaster");
      await delay(outageMs(random));
      await port("master", "switch");
    },
  },
  "kill the orchestrator": killing("orchestrator"),
  "kill the host agent": killing("host-agent"),
  "kill the kube service": killing("kube", /init$|join|drain|etcd|reset|node/),
  "kill the registry service": killing("registry", /^rootfs|registry/),
  "kill nats-server": killing("nats-server"),
  "kill the CLI": {
    embedded: true,
    killsCommand: true,
    strike: async ({ command }) => command.child.kill("SIGKILL"),
  },
  "pause the orchestrator past its lease": {
    async strike({ services }) {
      services.signal("orchestrator", 0, "SIGSTOP");
      await delay(30_000);
      services.signal("orchestrator", 0, "SIGCONT");
    },
  },
};

/** A hook by which host3 passes Slipway's checks and then fails kubeadm's. `systemctl stop squatter` ends it. */
export const SQUATTER = hook(
  "squat",
  "pre-init-host",
  '[ "$(uname -n)" != host3 ] || systemd-run --collect --unit squatter systemd-socket-activate -l 10259 /bin/true',
);
