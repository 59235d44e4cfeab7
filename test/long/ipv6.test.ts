import { afterAll, beforeAll, expect, test } from "vitest";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";

describeInLab("IPv6, on real hosts", () => {
  let lab: RealLab;
  const address = (number) => `fd51:1ab::${number}`;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(3);
    await lab.succeeds(lab.inside("ip", "address", "add", "fd51:1ab::ffff/64", "dev", "switch", "nodad"));
    for (const number of [1, 2, 3]) await lab.onHost(number, `ip address add ${address(number)}/64 dev eth0 nodad`);
  });
  afterAll(() => lab.down());

  const kubectl = (command) => lab.onHost(1, `kubectl --kubeconfig /etc/kubernetes/admin.conf ${command}`);

  // Without the lab's pod network, which knows only IPv4.
  test("two masters and a worker form a dual-stack cluster with IPv6 first, and one master leaves", async () => {
    const networking = { podSubnet: "fd00:100:64::/48,100.64.0.0/10", serviceSubnet: "fd00:10:96::/112,10.96.0.0/22" };
    const hosts = [
      { ips: [`${address(1)}-${address(2)}`], roles: ["master"] },
      { ips: [`[${address(3)}]:22`], roles: ["node"] },
    ];
    await lab.json(
      "apply",
      "-f",
      lab.clusterfile({ hosts, appNames: [""] }, { kind: "ClusterConfiguration", networking }),
      "--yes",
    );
    const { items } = JSON.parse(await kubectl("get nodes -o json"));
    expect(items.map(({ status }) => status.addresses.slice(0, 2).map((each) => each.address))).toEqual(
      [1, 2, 3].map((number) => [address(number), lab.address(number)]),
    );
    await eventually(async () =>
      expect(await kubectl("get node host3 -o jsonpath={.spec.podCIDRs}")).toMatch(/fd00:.*100\.64/),
    );
    await kubectl("-n kube-system rollout status daemonset/kube-proxy --timeout 2m");
    expect(await lab.succeeds(lab.slipway("kubeconfig"))).toMatch(/https:\/\/\[fd51:1ab::[12]\]:6443/);
    await lab.json("scale-down", "--masters", address(2), "--yes");
    expect(await kubectl("get nodes -o name")).toBe("node/host1\nnode/host3\n");
  });
});
