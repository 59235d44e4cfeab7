import { afterAll, beforeAll, expect, test } from "vitest";
import { describeWithEarlierRelease, earlierInstallation, type Installation } from "../support/earlier-release.js";
import { ACT_AS_SELINUX, listenOn, openPorts, READ_SELINUX, readFirewall, reboot } from "../support/host-defences.js";
import { inOrder } from "../support/in-order.js";
import { eventually, RealLab } from "../support/real-lab.js";

const [OWNERS_PORT, CLOSED_PORT, NODE_PORT] = [8080, 9999, 30_080];
const PORTS = [2379, 2380, 5000, 6443, OWNERS_PORT, CLOSED_PORT, 10_250, 10_256];
const PERMISSIVE = { hostConfig: { selinux: "permissive" } };

// The image is the earlier release's, whose own script turns firewalld off and makes SELinux permissive.
describeWithEarlierRelease("a cluster of hosts with firewalld and ufw", () => {
  let lab: RealLab;
  let today: Installation;
  let bareFirewalls: string[];
  const firewalls = () => Promise.all([1, 2, 3].map((number) => readFirewall(lab, number)));
  const apply = (masters, workers, spec = PERMISSIVE) =>
    today.json("apply", "-f", lab.fileOf(masters, workers, spec), "--yes");
  const reachable = (from, to: number) => openPorts(lab, from, lab.address(to), PORTS);
  const listen = () => Promise.all([1, 2].map((number) => listenOn(lab, number, [OWNERS_PORT, CLOSED_PORT])));

  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(["debian13-firewalld", "debian13-ufw", "debian13-ufw"]);
    ({ today } = await earlierInstallation(lab));
    await lab.onHost(1, `firewall-cmd --permanent --add-port=${OWNERS_PORT}/tcp && firewall-cmd --reload`);
    for (const number of [2, 3]) await lab.onHost(number, `ufw allow ${OWNERS_PORT}/tcp`);
    await lab.onHost(2, ACT_AS_SELINUX);
    // Some of systemd's units run only at the first boot, and a test reboots these two.
    await reboot(lab, 1, 2);
    bareFirewalls = await firewalls();
    await lab.takeAsBare();
  });
  afterAll(() => lab.down());
  inOrder();

  /** A pod on each host fetches a page from the pod on the other, and an outsider gets one by each host's NodePort. */
  async function expectTraffic(): Promise<void> {
    const fetchFrom = (number: number, address: string) =>
      lab.kubectl("exec", `web${number}`, "--", "timeout", "5", "wget", "-qO-", `http://${address}/hostname`);
    for (const [from, to] of [
      [1, 2],
      [2, 1],
    ]) {
      await eventually(async () => {
        const address = await lab.kubectl("get", "pod", `web${to}`, "-o", "jsonpath={.status.podIP}");
        expect(await fetchFrom(from, address)).toBe(`web${to}\n`);
        expect(await fetchFrom(from, `web${to}.default.svc.cluster.local`)).toBe(`web${to}\n`);
      });
      for (const entry of [from, to]) {
        const url = `http://${lab.address(entry)}:${NODE_PORT + to}/hostname`;
        const curl = () => lab.succeeds(lab.inside("curl", "-sS", "--noproxy", "*", "-m", "5", url));
        await eventually(async () => expect(await curl()).toBe(`web${to}\n`));
      }
    }
  }

  async function expectOnlyTheClustersPorts(): Promise<void> {
    expect({
      outsideToMaster: await reachable("outside", 1),
      outsideToWorker: await reachable("outside", 2),
      workerToMaster: await reachable(2, 1),
      masterToWorker: await reachable(1, 2),
    }).toEqual({
      outsideToMaster: [6443, OWNERS_PORT],
      outsideToWorker: [OWNERS_PORT],
      workerToMaster: [5000, 6443, OWNERS_PORT, 10_250],
      masterToWorker: [OWNERS_PORT, 10_250],
    });
  }

  test("enforcing SELinux stops preflight until the file says what to do", async () => {
    const { code, stderr } = await today.slipway("apply", "-f", lab.fileOf([1], [2]), "--yes");
    expect([code, stderr]).toEqual([2, expect.stringContaining("spec.hostConfig.selinux")]);
    await lab.expectAsBefore(1, 2);
  });

  test("a second packet filter behind the firewalls is found, and the hosts are rolled back", async () => {
    const filter = (action: string) =>
      lab.onHost(3, `iptables -t raw ${action} PREROUTING -p tcp --dport 2380 -j DROP`);
    await filter("-A");
    const { code, stdout, stderr } = await today.slipway("apply", "-f", lab.fileOf([1, 3], []), "--yes");
    await filter("-D");
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining(`cannot reach ${lab.address(3)} on 2380`)]);
    expect(await firewalls()).toEqual(bareFirewalls);
    await lab.expectAsBefore(1, 3);
  });

  test("the plan names the ports, and the install leaves both firewalls on", async () => {
    const { changes } = await today.json("plan", "-f", lab.fileOf([1], [2], PERMISSIVE));
    expect(changes.filter(({ action }) => /ports|prepare/.test(action)).map(({ detail }) => detail)).toEqual([
      expect.stringMatching(/^firewalld .*6443.* to anyone.*2379, 2380 to masters/),
      expect.stringMatching(/^ufw .*10250.* to members/),
      expect.stringMatching(/^SELinux becomes permissive/),
    ]);
    await apply([1], [2]);
    await lab.useMaster(1);
    await lab.expectReadyNodes(1, 2);
    expect(await lab.onHost(1, "firewall-cmd --state; systemctl is-enabled firewalld")).toBe("running\nenabled\n");
    expect(await lab.onHost(2, "ufw status")).toMatch(/^Status: active.*slipway/s);
    expect(await lab.onHost(2, READ_SELINUX)).toBe("Permissive SELINUX=permissive\n");
    expect((await today.json("plan", "-f", lab.fileOf([1], [2], PERMISSIVE))).changes).toEqual([]);
  });

  test("DNS, Services, NodePorts and pods' traffic cross the nodes, and other ports stay closed", async () => {
    const web = (number: number) => {
      const metadata = { name: `web${number}`, labels: { app: `web${number}` } };
      const container = {
        name: "web",
        image: "sea.hub:5000/library/busybox:lab",
        command: ["httpd", "-f", "-h", "/etc"],
      };
      const pod = { nodeName: `host${number}`, tolerations: [{ operator: "Exists" }], containers: [container] };
      const service = {
        type: "NodePort",
        selector: metadata.labels,
        ports: [{ port: 80, nodePort: NODE_PORT + number }],
      };
      return [
        { apiVersion: "v1", kind: "Pod", metadata, spec: pod },
        { apiVersion: "v1", kind: "Service", metadata, spec: service },
      ];
    };
    await eventually(() => lab.create(...web(1), ...web(2)));
    await listen();
    await expectOnlyTheClustersPorts();
    await expectTraffic();
  });

  test("the rules outlast a reload and a reboot", async () => {
    await lab.onHost(1, "firewall-cmd --reload");
    await lab.onHost(2, "ufw reload");
    await expectOnlyTheClustersPorts();
    await reboot(lab, 1, 2);
    await expectTraffic();
    await listen();
    await expectOnlyTheClustersPorts();
  });

  test("etcd's ports open to a master that joins, and close when it leaves", async () => {
    await apply([1, 3], [2]);
    await lab.expectEtcdMembers(1, 3);
    expect([await reachable(3, 1), await reachable(2, 3)]).toEqual([
      [2379, 2380, 5000, 6443, OWNERS_PORT, 10_250],
      [5000, 6443, 10_250],
    ]);
    await today.json("scale-down", "--masters", lab.address(3), "--yes");
    expect([await reachable(3, 1), await reachable(3, 2)]).toEqual([[6443, OWNERS_PORT], [OWNERS_PORT]]);
    expect(await readFirewall(lab, 3)).toBe(bareFirewalls[2]);
  });

  test("lost rules show in status, and apply puts them back", async () => {
    await lab.onHost(1, "rm /etc/firewalld/policies/slipway-input.xml; firewall-cmd --reload");
    const { drift } = JSON.parse((await today.slipway("status", "--json")).stdout);
    expect(drift).toMatchObject([{ action: "open-ports", host: lab.address(1) }]);
    await apply([1], [2]);
    await expectOnlyTheClustersPorts();
    expect(await lab.succeeds(today.slipway("clusterfile"))).toContain("selinux: permissive");
  });

  test("delete leaves the owner's rules, and SELinux, exactly as they were", async () => {
    for (const number of [1, 2]) await lab.onHost(number, "systemctl stop listeners || true");
    await today.json("delete", "--yes");
    expect.soft(await firewalls()).toEqual(bareFirewalls);
    expect(await lab.onHost(2, READ_SELINUX)).toBe("Enforcing SELINUX=enforcing\n");
    await lab.expectAsBefore(1, 2, 3);
  });
});
