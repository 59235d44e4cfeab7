import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { packagePath } from "../../lib/package-path.js";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, hook, RealLab } from "../support/real-lab.js";
import { pod } from "../support/workloads.js";

const GATEWAY = "198.18.0.1";
const PROXY = `http://${GATEWAY}:3128`;
const OUTSIDE = "192.0.2.99";
const DIAGNOSIS = `tail /run/slipway-network/* /var/lib/kubelet/kubeadm-flags.env /etc/hosts; ip -4 -o address; ip route
  journalctl -u slipway-network -u kubelet -n 25 --no-pager -o cat | cut -c1-300
  tail -n 6 /var/log/pods/kube-system_{etcd,kube-apiserver,coredns,kube-proxy}*/*/*.log | cut -c1-300; true`;

interface Found {
  action?: string;
  code?: string;
  host: string;
  message?: string;
}

describeInLab("a master with systemd-resolved and a hardened worker, behind a proxy, whose hosts then change", () => {
  let lab: RealLab;
  const file = (): string => lab.fileOf([1], [2], {}, hook("note-env", "post-init-host", "env >/var/log/hook-env"));
  const apply = (): Promise<string> => lab.succeeds(lab.slipway("apply", "-f", file(), "--yes"));
  const problems = async (): Promise<Found[]> => (await lab.json("status", "-f", file())).problems;
  const planned = async (): Promise<string[]> =>
    (await lab.json("plan", "-f", file())).changes.map(({ action, host }: Found) => `${action} ${host}`);
  const expectAnswer = (name: string, address: string): Promise<void> =>
    eventually(async () =>
      expect(await lab.kubectl("exec", "caller", "--", "nslookup", "-type=a", name)).toContain(`${address}\n`),
    );
  const identities = async (): Promise<string[]> => [
    ...Object.values<{ metadata: { uid: string } }>(await lab.nodes()).map(({ metadata }) => metadata.uid),
    await lab.kubectl("get", "pod", "caller", "-o", "jsonpath={.status.containerStatuses[0].containerID}"),
  ];
  const move = async (number: number, address: string): Promise<void> => {
    await lab.onHost(
      number,
      `ip address delete ${lab.address(number)}/24 dev eth0; ip address add ${address}/24 dev eth0; ip route replace default via ${GATEWAY}`,
    );
    lab.hosts[number - 1].address = address;
  };

  inOrder();
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(["ubuntu-like", "hardened"]);
    await lab.onHost(
      1,
      `mv /etc/systemd/resolved.conf.d/lab.conf /root; systemctl restart systemd-resolved
      printf '%s=${PROXY}\n' http_proxy https_proxy >/etc/environment; systemctl set-environment HTTPS_PROXY=${PROXY}`,
    );
  });
  afterEach(async ({ task }) => {
    if (task.result?.state !== "fail" || task.result.errors?.[0]?.message.startsWith("not run")) return;
    for (const number of [1, 2]) process.stderr.write(`host${number}:\n${await lab.onHost(number, DIAGNOSIS)}\n`);
  });
  afterAll(() => lab.down());

  test("with no name server on any host, the cluster's names resolve, and only hooks and outside pulls have the proxy", async () => {
    expect(await lab.onHost(1, "cat /run/systemd/resolve/resolv.conf")).not.toMatch(/^nameserver/m);
    await apply();
    await lab.useMaster(1);
    await eventually(() => lab.create(pod("caller", { nodeName: "host2" })));
    await expectAnswer("kubernetes.default.svc.cluster.local", "10.96.0.1");
    expect(await lab.onHost(1, "cat /etc/kubernetes/manifests/*")).not.toMatch(/_proxy/i);
    for (const number of [1, 2]) {
      const ofHook = await lab.onHost(number, "cat /var/log/hook-env");
      expect(ofHook).toContain(`https_proxy=${PROXY}\n`);
      for (const host of ["apiserver.cluster.local", "sea.hub", ...lab.addresses(1, 2)])
        expect(/^no_proxy=(.*)$/m.exec(ofHook)?.[1]?.split(",")).toContain(host);
      expect(await lab.onHost(number, "cat /proc/$(pgrep -xo containerd)/environ")).toContain(`HTTPS_PROXY=${PROXY}`);
    }
    expect(await problems()).toEqual([]);
  });

  test("the only master gets a new address and a new name, and the command that status gives moves it", async () => {
    const [before, former] = [await identities(), lab.address(1)];
    await move(1, "198.18.0.5");
    await lab.onHost(1, "hostname renamed");
    const { stdout, stderr } = await lab.slipway("status", "-f", file());
    expect(stdout + stderr).toContain(`it joined the cluster as ${former}`);
    expect(stdout + stderr).toContain("slipway apply -f FILE");
    await apply();
    await lab.useMaster(1);
    await expectAnswer("kubernetes.default.svc.cluster.local", "10.96.0.1");
    await lab.expectReadyNodes(1, 2);
    await lab.expectEtcdMembers(1);
    expect(await identities()).toEqual(before);
    const status = await lab.json("status");
    expect([status.problems, status.etcdMembers]).toMatchObject([[], [{ address: lab.address(1), healthy: true }]]);
  });

  test("one host gets a name server, and the other is a renamed node of the last release; apply announces each restart", async () => {
    const before = await identities();
    await lab
      .daemon([process.execPath, packagePath("test/support/name-server.mjs"), GATEWAY, OUTSIDE])
      .prints("listening");
    await lab.onHost(1, "mv /root/lab.conf /etc/systemd/resolved.conf.d; systemctl restart systemd-resolved");
    await lab.onHost(
      2,
      `systemctl stop slipway-network.path; rm -r /etc/systemd/system/*.service.d/zz-slipway-network.conf /var/lib/slipway/host-network
      sed -i 's/--hostname-override=host2 *//' /var/lib/kubelet/kubeadm-flags.env; hostname other; systemctl daemon-reload; systemctl restart kubelet`,
    );
    await eventually(async () =>
      expect(await lab.onHost(1, "cat /run/slipway-network/resolv.conf")).toContain(`${GATEWAY}\n`),
    );
    const messages = (await problems()).map(({ message }) => message).join("\n");
    for (const cause of ["CoreDNS has to restart", "renamed to other", "through the host's proxy", "resolver file"])
      expect(messages).toContain(cause);
    await apply();
    await expectAnswer("outside.example.", OUTSIDE);
    expect(await lab.onHost(2, "cat /run/slipway-network/resolv.conf")).toBe(`nameserver ${GATEWAY}\n`);
    expect(await identities()).toEqual(before);
    expect(await problems()).toEqual([]);
  });

  test("the worker gets a new address, and keeps its Node and its pod", async () => {
    const before = await identities();
    await move(2, "198.18.0.6");
    expect(await planned()).toContain(`move-node ${lab.address(2)}`);
    await apply();
    await expectAnswer("kubernetes.default.svc.cluster.local", "10.96.0.1");
    expect(await identities()).toEqual(before);
    expect((await lab.json("status")).problems).toEqual([]);
  });
});
