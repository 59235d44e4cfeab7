import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { describeInLab, RealLab } from "../support/real-lab.js";
import { DEADLINE, MASTER, MASTER_WAIVER, patiently, SLOW, VM } from "../support/vm-cluster.js";

const LOOK = `cut -d' ' -f1 /proc/modules | grep -xE 'dummy|tcp_bbr' | sort
  cat /proc/sys/vm/swappiness /proc/sys/net/ipv4/tcp_congestion_control`;
const FIRST = { kernelModules: ["dummy"], sysctls: { "vm.swappiness": 7 } };
const SECOND = {
  kernelModules: ["tcp_bbr"],
  sysctls: { "vm.swappiness": 8, "net.ipv4.tcp_congestion_control": "bbr" },
};

// Only a VM has a kernel of its own. It is the group, and the master is the rest of the cluster.
describeInLab("kernel modules and sysctls of a cluster's VM worker", () => {
  const lab = new RealLab();
  let image: string;
  const look = () => lab.onHost(VM, LOOK);
  const fileOf = (hostConfig) => {
    const master = { ips: lab.addresses(MASTER), roles: ["master"] };
    const worker = { ips: lab.addresses(VM), roles: ["node"], hostConfig };
    return lab.clusterfile({ image, hosts: [master, worker] }, MASTER_WAIVER);
  };
  const apply = (hostConfig) => lab.slipway("apply", "-f", fileOf(hostConfig), "--yes", ...DEADLINE);
  const settingsOfMaster = () => lab.onHost(MASTER, `${LOOK}; grep -r '' /etc/modules-load.d /etc/sysctl.d`);

  async function applies(hostConfig) {
    const before = await settingsOfMaster();
    const printed = await lab.succeeds(apply(hostConfig));
    expect(await lab.json("plan", "-f", fileOf(hostConfig))).toMatchObject({ changes: [], steps: [] });
    expect(await settingsOfMaster()).toBe(before);
    return printed;
  }

  beforeAll(async () => {
    await lab.up(["debian13", "vm"], ["--for-vms"]);
    image = lab.image;
    await lab.onHost(VM, "systemctl is-system-running --wait");
    await lab.succeeds(apply());
    await lab.useMaster(MASTER);
  }, SLOW.timeout);
  afterAll(() => lab.down());
  inOrder();

  test("are set", SLOW, async () => {
    expect(await look()).toBe("60\ncubic\n");
    await applies(FIRST);
    expect(await look()).toBe("dummy\n7\ncubic\n");
  });

  test("a module that is unloaded by hand is drift, and apply loads it again", SLOW, async () => {
    await lab.onHost(VM, "rmmod dummy");
    expect(JSON.stringify((await lab.json("status")).drift)).toContain("kernelModules.dummy");
    await applies(FIRST);
    expect(await look()).toBe("dummy\n7\ncubic\n");
  });

  test("a module that cannot be loaded fails the operation, and leaves the host as it was", SLOW, async () => {
    const { code, stdout, stderr } = await apply({
      kernelModules: ["no_such_module"],
      sysctls: { "vm.swappiness": 8 },
    });
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining("no_such_module")]);
    expect(await lab.onHost(VM, "tail -n 1 /etc/modules-load.d/slipway-host-config.conf")).toBe("dummy\n");
    expect(await look()).toBe("dummy\n7\ncubic\n");
  });

  test("are changed, and outlast a reboot", SLOW, async () => {
    await applies(SECOND);
    // A module is never unloaded, since that would remove the links that use it.
    expect(await look()).toBe("dummy\ntcp_bbr\n8\nbbr\n");
    await lab.power("stop", VM);
    await lab.power("start", VM);
    await patiently(async () => expect(await look()).toBe("tcp_bbr\n8\nbbr\n"));
    await patiently(() => lab.kubectl("get", "--raw", `/api/v1/nodes/host${VM}/proxy/healthz`));
    await patiently(() => lab.expectReadyNodes(MASTER, VM));
  });

  test("outlast an upgrade", SLOW, async () => {
    image = "lab/next:v1";
    await lab.build(image, { Kubefile: `FROM ${lab.image}\nCOPY note etc/note\n`, note: "" });
    expect(await applies(SECOND)).toContain("upgrade-node");
    expect(await look()).toBe("tcp_bbr\n8\nbbr\n");
  });

  test("are lost by a host that leaves, and set again when it rejoins", SLOW, async () => {
    await lab.json("scale-down", "--nodes", lab.address(VM), "--yes", ...DEADLINE);
    await lab.power("stop", VM);
    await lab.power("start", VM);
    await lab.onHost(VM, "systemctl is-system-running --wait");
    expect(await look()).toBe("60\ncubic\n");
    await applies(SECOND);
    expect(await look()).toBe("tcp_bbr\n8\nbbr\n");
  });

  test("are removed, which gives sysctls their earlier values and loads no module at the next boot", SLOW, async () => {
    await applies();
    expect(await look()).toBe("tcp_bbr\n60\ncubic\n");
    await lab.power("stop", VM);
    await lab.power("start", VM);
    await patiently(() => lab.onHost(VM, "systemctl is-active systemd-modules-load systemd-sysctl"));
    expect(await look()).toBe("60\ncubic\n");
  });
});
