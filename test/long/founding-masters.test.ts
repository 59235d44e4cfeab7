import { afterAll, beforeAll, expect, test } from "vitest";
import { FaultDrill, FOUNDING } from "../support/fault-drill.js";
import { FAULTS, SQUATTER } from "../support/faults.js";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";
import { seeded } from "../support/seeded.js";

describeInLab("the masters of a new cluster, which join in two halves", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(4);
  });
  afterAll(() => lab.down());
  inOrder();

  const install = (fault, phase, waitMs) =>
    new FaultDrill(lab, { flags: [] }, { install: FOUNDING }).run("install", fault, seeded(""), {
      host: 3,
      phase,
      waitMs,
    });

  test("one that fails a master's checks is put back as it was", async () => {
    const { code, stdout } = await lab.slipway("apply", "-f", lab.fileOf([1, 3], [2], {}, SQUATTER), "--yes", "--json");
    await lab.onHost(3, "systemctl stop squatter");
    expect(code).toBe(1);
    expect(JSON.parse(stdout).hosts.filter(({ state }) => state !== "succeeded")).toMatchObject([
      { address: lab.address(3), rolledBack: true, problem: { phase: "register-master" } },
    ]);
    await lab.useMaster(1);
    await lab.expectReadyNodes(1, 2);
    await lab.expectAsBefore(3);
    await lab.json("delete", "--yes");
  });

  test("one that loses power as its etcd member starts joins anew", async () => {
    await install(FAULTS["cut a master's power in mid-kubeadm"], "join-master", 0);
    await lab.json("delete", "--yes");
  });

  test("a second delivery waits for the half that is under way, and leaves its Node alone", async () => {
    const uid = () => lab.onHost(1, "kubectl get node host3 -o jsonpath={.metadata.uid}");
    let registered: string;
    const killing = FAULTS["kill the CLI"];
    const strike = async (scene) => {
      registered = await uid();
      await lab.onHost(3, "while test -e /var/lib/slipway/registered; do sleep 0.05; done");
      await killing.strike(scene);
    };
    await install({ ...killing, strike }, "join-master", 0);
    expect(await uid()).toBe(registered);
    const master = "node-role.kubernetes.io/control-plane";
    expect((await lab.nodes()).host3).toMatchObject({
      metadata: { labels: { [master]: "" } },
      spec: { taints: [{ key: master, effect: "NoSchedule" }] },
    });
  });

  test("kubeadm puts back an API server that does not start, though the kubelet reports through the other", async () => {
    const broken = { kind: "ClusterConfiguration", apiServer: { extraArgs: { "no-such-flag": "1" } } };
    const { code, stderr } = await lab.slipway("apply", "-f", lab.fileOf([1, 3], [2], {}, broken), "--yes");
    expect([code, stderr]).toEqual([1, expect.stringContaining("kubeadm upgrade")]);
    for (const master of [1, 3]) {
      expect(await lab.onHost(master, "cat /etc/kubernetes/manifests/*")).not.toContain("no-such-flag");
      expect(await lab.onHost(master, "cat /etc/kubernetes/kubelet.conf")).toContain("apiserver.cluster.local");
      await eventually(() =>
        lab.onHost(master, `kubectl --server https://${lab.address(master)}:6443 get --raw /readyz`),
      );
    }
  });
});
