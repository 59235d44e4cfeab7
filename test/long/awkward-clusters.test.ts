import { afterAll, beforeAll, expect, test } from "vitest";
import { SQUATTER } from "../support/faults.js";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, RealLab, SLIPWAY } from "../support/real-lab.js";

describeInLab("failures and less usual settings, on real hosts", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(4);
  });
  afterAll(() => lab.down());
  inOrder();

  const PASSWORD = `p@ss "w0rd' $HOME`;
  const clusterfile = (masters, nodes, ...documents) =>
    lab.clusterfile(
      {
        registry: { localRegistry: { domain: "hub.lab", port: 5443, username: "puller", password: PASSWORD } },
        hosts: [
          { ips: lab.addresses(...masters), roles: ["master"] },
          { ips: lab.addresses(...nodes), roles: ["node"] },
        ],
      },
      { kind: "ClusterConfiguration", networking: { podSubnet: "100.96.0.0/16" } },
      ...documents,
    );

  test("an install takes a registry with a password and a pod network's own range", async () => {
    await lab.json("apply", "-f", clusterfile([1], [2]), "--yes");
    await lab.useMaster(1);
    await lab.expectReadyNodes(1, 2);
    expect((await lab.nodes()).host2.spec.podCIDR).toMatch(/^100\.96\./);
  });

  test("the registry wants its password, which Slipway's own state and reports do not hold in the clear", async () => {
    const curl = "curl -s -o /dev/null -w '%{http_code}' --cacert /etc/containerd/certs.d/hub.lab:5443/hub.lab.crt";
    expect(await lab.onHost(2, `${curl} https://hub.lab:5443/v2/`)).toBe("401");
    const [{ id }] = await lab.json("op", "list");
    const reports = JSON.stringify([await lab.json("audit"), await lab.json("op", "logs", id)]);
    expect(reports).toContain("kubeadm");
    for (const secret of ["w0rd", lab.ssh.passwd]) {
      expect(reports).not.toContain(secret);
      const search = await lab.inside("grep", "-rlF", "--", secret, `${lab.home}/nats`, `${lab.home}/slipway.log`);
      expect(search).toMatchObject({ code: 1, stdout: "" });
    }
  });

  test("a master whose kubeadm fails is put back as it was, while a worker joins", async () => {
    const { code, stdout, stderr } = await lab.slipway(
      "apply",
      "-f",
      clusterfile([1, 3], [2, 4], SQUATTER),
      "--yes",
      "--json",
    );
    await lab.onHost(3, "systemctl stop squatter");
    expect(code).toBe(1);
    expect(JSON.parse(stdout).hosts.filter(({ state }) => state !== "succeeded")).toMatchObject([
      { address: lab.address(3), state: "failed", rolledBack: true },
    ]);
    for (const part of [lab.address(3), "join-master", "kubeadm join", "10259", "run the same command again"]) {
      expect(stderr).toContain(part);
    }
    expect(await lab.succeeds(lab.slipway("op", "logs", JSON.parse(stdout).id))).toMatch(
      /journal of containerd\n.*containerd/,
    );
    await lab.expectReadyNodes(1, 2, 4);
    await lab.expectEtcdMembers(1);
    await lab.expectAsBefore(3);
  });

  test("one apply replaces the only master", async () => {
    await lab.json("apply", "-f", clusterfile([3], [2, 4]), "--yes", "--allow-removal");
    await lab.useMaster(3);
    await lab.expectReadyNodes(2, 3, 4);
    await lab.expectEtcdMembers(3);
    await lab.expectAsBefore(1);
    await lab.kubectl("run", "fresh", "--image=hub.lab:5443/library/busybox:lab", "--", "sleep", "86400");
    await lab.kubectl("wait", "--for=condition=Ready", "pod/fresh", "--timeout=3m");
  });

  test("a dead master is removed while the others keep quorum", async () => {
    await lab.kubectl("delete", "pod", "fresh", "--grace-period=1");
    await lab.json("scale-down", "--nodes", lab.address(4), "--yes");
    await lab.json("apply", "-f", clusterfile([1, 3, 4], [2]), "--yes");
    await lab.succeeds(lab.outside("lab", "stop", "host3"));
    await lab.useMaster(1);
    expect((await lab.slipway("scale-down", "--masters", lab.address(4), "--yes")).code).toBe(3);
    await lab.json("scale-down", "--masters", lab.address(3), "--yes");
    await lab.expectReadyNodes(1, 2, 4);
    await lab.expectEtcdMembers(1, 4);
  });

  test("the removed master comes back, and joins with an etcd member of its own", async () => {
    await lab.succeeds(lab.outside("lab", "start", "host3"));
    await lab.json("scale-up", "--masters", lab.address(3), "--yes");
    await lab.expectReadyNodes(1, 2, 3, 4);
    await lab.expectEtcdMembers(1, 3, 4);
  });

  test("a drain that is cancelled, or that overruns its deadline, leaves the node in service", async () => {
    await lab.kubectl("run", "pinned", "--image=hub.lab:5443/library/busybox:lab", "--", "sleep", "86400");
    await lab.kubectl("wait", "--for=condition=Ready", "pod/pinned", "--timeout=3m");
    await lab.kubectl("create", "pdb", "pinned", "--selector=run=pinned", "--min-available=1");
    const isCordoned = async () => (await lab.nodes()).host2.spec.unschedulable ?? false;
    const removal = ["scale-down", "--nodes", lab.address(2), "--yes"];
    const { code, stderr } = await lab.slipway(...removal, "--deadline", "drain=3s");
    expect([code, stderr, await isCordoned()]).toEqual([1, expect.stringContaining("default/pinned"), false]);

    const killed = lab.daemon([...SLIPWAY, ...removal]);
    await eventually(async () => expect(await isCordoned()).toBe(true));
    await lab.stopDaemons();
    const [, id] = /Operation (\w+)/.exec(killed.stderr);
    await lab.json("op", "cancel", id);
    expect([(await lab.json("op", "show", id)).state, await isCordoned()]).toEqual(["cancelled", false]);
  });

  test("delete works with the API server down", async () => {
    for (const host of ["host3", "host4"]) await lab.succeeds(lab.outside("lab", "stop", host));
    await lab.onHost(1, "echo mine >/root/.kube/other-cluster");
    await lab.json("delete", "--yes");
    expect(await lab.onHost(1, "cat /root/.kube/* && rm -r /root/.kube")).toBe("mine\n");
    await lab.expectAsBefore(1, 2);
  });
});
