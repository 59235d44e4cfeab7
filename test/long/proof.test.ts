import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, RealLab, SLIPWAY } from "../support/real-lab.js";

const BETWEEN_PODS = "PREROUTING -t mangle -i eth0 -s 100.64.0.0/10 -d 100.64.0.0/10 -j DROP";
const LARGE_BETWEEN_PODS = BETWEEN_PODS.replace("-j", "-m length --length 1401:65535 -j");
const REPORT = `export KUBECONFIG=/etc/kubernetes/admin.conf
kubectl get nodes,pods,jobs,networkpolicies -A -o wide; kubectl get events -A | tail -n 40; journalctl -u kubelet -n 15 -o cat; true`;

describeInLab("an operation ends on proof, on real hosts", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(3);
  });
  afterAll(() => lab.down());
  inOrder();
  beforeEach(({ onTestFailed }) => onTestFailed(async () => console.info(await lab.onHost(1, REPORT))));

  const system = (...args) => lab.kubectl("-n", "kube-system", ...args);
  const apply = (...flags) => ["apply", "-f", lab.fileOf([1], [2]), "--yes", ...flags];
  const within = (seconds) => ["--deadline", `prove-network=${seconds}s`];
  const probes = async () =>
    (await system("get", "pods,jobs,networkpolicies", "-o", "name")).split("\n").filter((name) => /probe/.test(name));
  const plannedSteps = async () =>
    (await lab.json("plan", "-f", lab.fileOf([1], [2]))).steps.map(({ phase, host }) => `${phase} ${host}`);

  async function failing(args) {
    const { code, stdout, stderr } = await lab.slipway(...args, "--json");
    expect(code, stderr).toBe(1);
    const { problems, hosts } = JSON.parse(stdout);
    expect(hosts.filter(({ rolledBack }) => rolledBack)).toEqual([]);
    return problems;
  }

  async function expectProof(args, ...lines) {
    const { id } = await lab.json(...args);
    expect(await probes()).toEqual([]);
    const logs = await lab.succeeds(lab.slipway("op", "logs", id));
    for (const line of [...lines, "a pod resolves kubernetes.default.svc.cluster.local at 10.96.0.10"])
      expect(logs).toContain(line);
  }

  test("with pods' traffic dropped between the hosts, an install fails, says why, and leaves them joined", async () => {
    await lab.onHost(2, `iptables -A ${BETWEEN_PODS}`);
    const problems = await failing(apply(...within(60)));
    await lab.useMaster(1);
    expect(problems).toMatchObject(Array(2).fill({ code: "PODS_UNREACHABLE", phase: "prove-network" }));
    expect(problems.find(({ host }) => host === lab.address(1)).message).toMatch(
      /a pod on host1 cannot reach a pod on host2 .* dropped between 198.18.0.11 and 198.18.0.12/,
    );
    await lab.expectReadyNodes(1, 2);
    expect(await probes()).toEqual([]);
    expect(await plannedSteps()).toEqual(lab.addresses(1, 2).map((address) => `prove-network ${address}`));
    expect((await lab.json("status")).problems).toMatchObject(Array(2).fill({ code: "DRIFT" }));
  });

  test("the probes of a killed run go by themselves", async () => {
    lab.daemon([...SLIPWAY, ...apply(...within(30))]);
    await eventually(async () => expect(await probes()).toHaveLength(4));
    await lab.stopDaemons();
    expect(await probes()).toHaveLength(4);
    await eventually(async () => expect(await probes()).toEqual([]));
  });

  test("with only large packets dropped, the failure gives the pods' MTU and the size that passes", async () => {
    await lab.onHost(2, `iptables -D ${BETWEEN_PODS}`);
    for (const number of [1, 2]) await lab.onHost(number, `iptables -A ${LARGE_BETWEEN_PODS}`);
    const problems = await failing(apply(...within(50)));
    expect(problems).toMatchObject(Array(2).fill({ code: "POD_MTU_TOO_LARGE", phase: "prove-network" }));
    expect(problems.find(({ host }) => host === lab.address(1))).toMatchObject({
      message: expect.stringMatching(/a pod on host1 has an MTU of 1500, .* a pod on host2 .* about 1400 bytes/),
      next: expect.stringMatching(/MTU to 1400 or less .* between 198.18.0.11 and 198.18.0.12 by 100/),
    });
    expect(await probes()).toEqual([]);
  });

  test("once the traffic passes, the same file succeeds, also under the Pod Security level restricted", async () => {
    for (const number of [1, 2]) await lab.onHost(number, `iptables -D ${LARGE_BETWEEN_PODS}`);
    await lab.kubectl("label", "namespace", "kube-system", "pod-security.kubernetes.io/enforce=restricted");
    await expectProof(
      apply(...within(120)),
      "a pod on host1 reaches pods on host2",
      "a pod on host2 reaches pods on host1",
      "full-size packets of 1500 bytes get through",
    );
    await lab.kubectl("label", "namespace", "kube-system", "pod-security.kubernetes.io/enforce-");
    expect(await plannedSteps()).toEqual([]);
  });

  test("a spare whose pods' traffic is dropped is rolled back, and joins once the traffic passes", async () => {
    const hosts = ["master", "node", "spare"].map((role, index) => ({ ips: lab.addresses(index + 1), roles: [role] }));
    const surgeUp = ["surge", "up", "-f", lab.clusterfile({ hosts }), "--yes", ...within(60)];
    await lab.onHost(3, `iptables -A ${BETWEEN_PODS}`);
    const { code, stdout, stderr } = await lab.slipway(...surgeUp, "--json");
    expect(code, stderr).toBe(1);
    expect(JSON.parse(stdout).problems).toMatchObject([
      {
        code: "PODS_UNREACHABLE",
        host: lab.address(3),
        message: expect.stringMatching(/a pod on host3 cannot reach .* dropped between 198.18.0.13 and/),
      },
    ]);
    await lab.expectReadyNodes(1, 2);
    expect(await probes()).toEqual([]);
    await lab.onHost(3, `iptables -D ${BETWEEN_PODS}`);
    await lab.expectAsBefore(3);

    await expectProof(surgeUp, "a pod on host3 reaches pods on host1, host2");
    await lab.expectReadyNodes(1, 2, 3);
    await lab.json("surge", "down", "--yes");
    await lab.expectReadyNodes(1, 2);
  });

  const setCorefile = (Corefile) =>
    system("patch", "configmap", "coredns", "--type=merge", "-p", JSON.stringify({ data: { Corefile } }));
  const replaceDnsPods = () => system("delete", "pods", "-l", "k8s-app=kube-dns", "--grace-period=1");

  test("with CoreDNS unable to start, adding a worker fails with its log, and succeeds after the fix", async () => {
    await lab.json("scale-down", "--nodes", lab.address(2), "--yes");
    const corefile = await system("get", "configmap", "coredns", "-o", "jsonpath={.data.Corefile}");
    await setCorefile(".:53 {\n  nosuchplugin\n}\n");
    await replaceDnsPods();
    expect(await failing(apply(...within(40)))).toMatchObject([
      { code: "DNS_NOT_READY", host: lab.address(2), output: expect.stringContaining("nosuchplugin") },
    ]);
    expect(await plannedSteps()).toEqual([`prove-network ${lab.address(2)}`]);

    await setCorefile(corefile);
    await expectProof(["scale-up", "--nodes", lab.address(2), "--yes"], "a pod on host2 reaches pods on host1");
    expect(await plannedSteps()).toEqual([]);
  });

  test("a master whose Node was deleted gets a new range for its pods, and they work in it", async () => {
    const range = async () => (await lab.nodes()).host1.spec.podCIDR;
    const earlier = await range();
    await lab.kubectl("delete", "node", "host1");
    await expectProof(apply(), "a pod on host1 reaches pods on host2");
    expect(await range()).not.toBe(earlier);
  });

  test("with both DNS pods on a worker that has died, an owed proof has them replaced", async () => {
    await lab.kubectl("cordon", "host1");
    await replaceDnsPods();
    await system("wait", "pods", "-l", "k8s-app=kube-dns", "--for=condition=Ready", "--timeout=2m");
    await lab.kubectl("uncordon", "host1");
    await lab.kubectl("annotate", "node", "host1", "slipway.io/unproved=true");
    await lab.power("stop", 2);
    await expectProof(apply(), "whose node is down");
    await lab.power("start", 2);
  });

  test("a restore ends on proof, also of a worker that has rejoined with another range since the backup", async () => {
    const backup = join(lab.home, "backup");
    await lab.json("backup", "--unencrypted", "--to", backup);
    const range = async () => (await lab.nodes()).host2.spec.podCIDR;
    const saved = await range();
    await lab.json("scale-down", "--nodes", lab.address(2), "--yes");
    await lab.json(...apply());
    expect(await range()).not.toBe(saved);
    await expectProof(["restore", "--from", backup, "--yes"], "a pod on host2 reaches pods on host1");
    expect(await range()).toBe(saved);
  });

  test("a rollout ends on proof", async () => {
    const file = lab.fileOf([1], [2], {}, { kind: "KubeletConfiguration", maxPods: 90 });
    await expectProof(["apply", "-f", file, "--yes"], "a pod on host2 reaches pods on host1");
  });
});
