import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { renderScript } from "../../lib/hosts/render-script.js";
import { packagePath } from "../../lib/package-path.js";
import { inOrder } from "../support/in-order.js";
import { labSources } from "../support/lab-sources.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";

const KUBEFILE = `
FROM slipway-lab/kubernetes:v1.34.3
LABEL cluster.alpha.sealer.io/cluster-runtime-type=k0s cluster.alpha.sealer.io/cluster-runtime-version=v1.34.3+k0s.0
COPY --chmod=755 k0s etcd etcdctl kube-apiserver libexec/k0s/
COPY init-kube.sh scripts/
APP greeting local://greeting.yaml
LAUNCH greeting`;

describeInLab("the k0s driver over real SSH, against a stand-in for k0s", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(4);
    const { kubernetes, trixie } = (await labSources("1.34.3")).sources;
    const from = (folder, ...names) =>
      Object.fromEntries(names.map((name) => [name, readFileSync(join(folder, name))]));
    const files = {
      ...from(packagePath("test/support/k0s-stand-in"), "k0s", "init-kube.sh"),
      ...from(join(trixie, "usr/bin"), "etcd", "etcdctl"),
      ...from(kubernetes, "kube-apiserver"),
      "greeting.yaml": "{ apiVersion: v1, kind: ConfigMap, metadata: { name: greeting } }",
      Kubefile: KUBEFILE,
    };
    lab.image = (await lab.build("k0s:v1", files)).name;
    await lab.build("k0s:v2", {
      Kubefile:
        "FROM k0s:v1\nLABEL cluster.alpha.sealer.io/cluster-runtime-version=v1.34.4+k0s.0\nCOPY --chmod=755 k0s libexec/k0s/",
      k0s: String(files.k0s).replace("v1.34.3", "v1.34.4"),
    });
  });
  afterAll(() => lab.down());
  inOrder();

  const members = async (number) =>
    Object.keys(JSON.parse(await lab.onHost(number, "k0s etcd member-list")).members).sort();

  test("it installs, launches apps, and leaves no usable token", async () => {
    const file = lab.fileOf([1, 2], [3]);
    await lab.json("apply", "-f", file, "--yes");
    expect(await lab.onHost(2, "k0s kubectl get nodes -o name")).toBe("node/host1\nnode/host2\nnode/host3\n");
    expect(await members(1)).toEqual(["host1", "host2"]);
    const maps = await lab.onHost(1, "k0s kubectl get configmaps -A -o name");
    expect([maps.includes("/greeting"), maps.includes("/token-")]).toEqual([true, false]);
    expect(await lab.onHost(3, "cat /etc/k0s/token")).toBe("# used");
    expect(await lab.onHost(1, "grep repository /etc/k0s/k0s.yaml")).toContain("sea.hub:5000");
    expect(await lab.onHost(1, "readlink /root/.kube/config")).toBe("/var/lib/k0s/pki/admin.conf\n");
    // Each API server keeps its own address behind the Service, so a dead one drops out.
    const endpoints = "k0s kubectl get endpoints kubernetes -o 'jsonpath={..ip}'";
    expect(await lab.onHost(1, endpoints)).toBe(lab.addresses(1, 2).join(" "));
    expect(await lab.json("plan", "-f", file)).toMatchObject({ steps: [] });
    expect(await lab.succeeds(lab.slipway("kubeconfig"))).toMatch(/https:..198.18.0.1[12]:6443/);
  });

  test("a worker whose join was cut short joins anew, and its k0s stops before its Node goes", async () => {
    const uidOfNode = () => lab.onHost(1, "k0s kubectl get node host3 -o 'jsonpath={.metadata.uid}'");
    const before = await uidOfNode();
    // A kubelet that outlived its Node could register it again.
    const kubectl =
      "/var/lib/sealer/data/lab/rootfs/bin/kubectl --cache-dir /var/lib/k0s/cache --kubeconfig /var/lib/k0s/kubelet.conf";
    const onStop = `ExecStop=/bin/sh -c "${kubectl} get node host3 -o name >/run/node-at-stop"`;
    await lab.onHost(3, "rm /var/lib/slipway/joined");
    await lab.withServiceSettings(3, "k0sworker", ["TimeoutStopSec=60", onStop], () =>
      lab.json("apply", "-f", lab.fileOf([1, 2], [3]), "--yes"),
    );
    await lab.onHost(3, "k0s status");
    expect(await lab.onHost(3, "cat /run/node-at-stop && rm /run/node-at-stop")).toBe("node/host3\n");
    expect(await uidOfNode()).not.toBe(before);
  });

  test("what only kubeadm's clusters have is refused with the way to do it", async () => {
    for (const command of [
      ["backup", "--unencrypted", "--to", join(lab.home, "backup")],
      ["cert", "renew", "--yes"],
    ]) {
      expect(await lab.slipway(...command)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("not supported on k0s"),
      });
    }
  });

  test("an upgrade backs up, and replaces k0s on the controllers before the worker", async () => {
    const { plan } = await lab.json("upgrade", "k0s:v2", "--yes");
    lab.image = "k0s:v2";
    expect(plan.steps.filter(({ phase }) => phase === "upgrade-node").map(({ host }) => host)).toEqual(
      lab.addresses(1, 2, 3),
    );
    expect(await lab.onHost(2, "k0s kubectl get nodes --no-headers | grep -c ' Ready .*v1.34.4'")).toBe("3\n");
    expect(await lab.onHost(1, "tar -tf /var/lib/sealer/data/lab/backups/*")).toContain("pki/ca.crt");
  });

  test("the upgrade's script can be repeated while k0s is in a restart loop", async () => {
    const unit = "/etc/systemd/system/k0sworker.service";
    await lab.onHost(
      3,
      `echo RestartSec=1h >>${unit}; systemctl daemon-reload; systemctl kill --signal KILL k0sworker`,
    );
    await eventually(() => lab.onHost(3, 'test "$(systemctl is-active k0sworker)" = activating'));
    const variables = { rootfs: "/var/lib/sealer/data/lab/rootfs", image_env: ["A=b"] };
    await lab.onHost(3, renderScript("services/kube/k0s/upgrade.sh", variables));
    await lab.onHost(3, "k0s status");
  });

  test("a controller replaces the first, which leaves etcd, and a worker goes", async () => {
    await lab.json("apply", "-f", lab.fileOf([2, 4], []), "--yes", "--allow-removal");
    expect(await members(4)).toEqual(["host2", "host4"]);
    expect(await lab.onHost(4, "k0s kubectl get nodes -o name")).toBe("node/host2\nnode/host4\n");
    await lab.expectAsBefore(1, 3);
  });

  test("delete leaves the hosts as they were", async () => {
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(2, 4);
  });
});
