import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { installLikeSealer } from "../support/by-hand.js";
import { describeWithEarlierRelease, earlierInstallation, type Installation } from "../support/earlier-release.js";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";

const NETWORKING = { kind: "ClusterConfiguration", networking: { podSubnet: "10.244.0.0/16" } };
const OWN_MEMBER = "--etcd-servers=https://127.0.0.1:2379";

let lab: RealLab;
const fileOf = (...masters: number[]) => lab.fileOf(masters, [], {}, NETWORKING);
const actionsOf = ({ changes }) => changes.map(({ action }) => action);
const configMaps = () => lab.kubectl("-n", "kube-system", "get", "configmaps", "-o", "yaml");
const etcdServersOn = async (number: number) =>
  (await lab.onHost(number, "pgrep -a kube-apiserver")).match(/--etcd-servers=\S+/g);

async function startCluster(hosts: number): Promise<void> {
  lab = new RealLab("debian12");
  await lab.up(hosts, ["--kubernetes", "1.33.4"]);
  await installLikeSealer(lab, 1, []);
  await lab.useMaster(1);
  // Right after kubeadm, some pods do not exist yet, so there would be nothing to wait for.
  await lab.kubectl("-n", "kube-system", "rollout", "status", "deployment/coredns", "--timeout=3m");
  await lab.kubectl("wait", "--for=condition=Ready", "-A", "pod", "--all", "--timeout=3m");
}

/** Notes the cluster's keys as they are on a master, and returns a search for them on that host's disk. */
async function searchForKeys(number: number): Promise<() => Promise<string>> {
  const keys = await lab.onHost(
    number,
    "cd /etc/kubernetes; sed -sn 3p pki/{ca,sa,etcd/ca}.key; sed -n 's/.*client-key-data: //p' admin.conf",
  );
  expect(keys.trim().split("\n")).toHaveLength(4);
  return () => lab.onHost(number, `grep -rlF -D skip -e '${keys.trim()}' /etc /root /home /var/lib /tmp; true`);
}

describeInLab("a cluster with sealer's settings, on real hosts", () => {
  beforeAll(() => startCluster(1));
  afterAll(() => lab.down());
  inOrder();

  test("adopt takes out etcd-servers and sealer's ConfigMap, and says so", async () => {
    expect(await configMaps()).toMatch(/etcd-servers.*sealer-clusterfile/s);
    const { plan } = await lab.json("adopt", "-f", fileOf(1), "--yes");
    expect(actionsOf(plan)).toEqual(expect.arrayContaining(["adopt", "unpin-settings", "remove-configmap"]));
    expect(await configMaps()).not.toMatch(/etcd-servers|sealer-clusterfile/);
    expect(await configMaps()).toContain("event-ttl");
    expect(await lab.json("status")).toMatchObject({ problems: [], drift: [] });
  });

  test("delete leaves none of the cluster's keys, and keeps the owner's other files and clusters", async () => {
    const other = "/var/lib/sealer/data/other/rootfs/pki/ca.crt";
    await lab.onHost(
      1,
      `install -D /etc/kubernetes/pki/etcd/ca.crt ${other}
       echo notes >/etc/kubernetes/kubeadm-config.yaml
       kubectl --kubeconfig /home/operator/.kube/config config set-cluster other --server https://192.0.2.1`,
    );
    const findKeys = await searchForKeys(1);
    expect(await findKeys()).toContain("/var/lib/sealer/data/lab/rootfs/pki/ca.key");
    await lab.json("delete", "--yes");
    expect(await findKeys()).toBe("");
    expect(await lab.onHost(1, "find /var/lib/sealer -type f")).toBe(`${other}\n`);
    expect(await lab.onHost(1, "cat /home/operator/.kube/config")).toContain("https://192.0.2.1");
    expect(await lab.onHost(1, "cat /etc/kubernetes/kubeadm-config.yaml")).toBe("notes\n");
  });
});

describeWithEarlierRelease("a cluster with sealer's settings that the earlier release adopted, on real hosts", () => {
  let today: Installation;
  let backup: string;
  beforeAll(async () => {
    await startCluster(2);
    const installation = await earlierInstallation(lab, ["--kubernetes", "1.33.4"]);
    const { earlier } = installation;
    today = installation.today;
    backup = join(lab.home, "backup.tar.gz");
    await earlier.json("adopt", "-f", fileOf(1), "--yes");
    await earlier.json("backup", "--to", backup);
    await earlier.json("scale-up", "--masters", lab.address(2), "--yes");
    expect(await etcdServersOn(2)).toEqual([`--etcd-servers=https://${lab.address(1)}:2379`]);
  });
  afterAll(() => lab.down());
  inOrder();

  test("status reports the API server that depends on the first master, and the password", async () => {
    const { drift } = await today.json("status");
    expect(actionsOf({ changes: drift })).toEqual(
      expect.arrayContaining(["unpin-settings", "unpin-api-server", "remove-configmap"]),
    );
  });

  test("the first master leaves, keeps no key, and the API goes on", async () => {
    const findKeys = await searchForKeys(1);
    await today.json("scale-down", "--masters", lab.address(1), "--yes");
    await lab.useMaster(2);
    expect(await etcdServersOn(2)).toEqual([OWN_MEMBER]);
    await lab.expectEtcdMembers(2);
    await lab.kubectl("create", "configmap", "written-afterwards");
    expect(await configMaps()).not.toContain("etcd-servers");
    expect(await findKeys()).toBe("");
    await lab.onHost(1, "test ! -e /var/lib/sealer/data/lab");
  });

  test("a backup that names the departed master's etcd is restored on the other", async () => {
    await today.json("restore", "--from", backup, "-f", fileOf(2), "--yes");
    await lab.useMaster(2);
    expect(await etcdServersOn(2)).toEqual([OWN_MEMBER]);
    expect(await configMaps()).not.toContain("etcd-servers");
    await eventually(() => lab.expectReadyNodes(2));
  });

  test("apply removes sealer's ConfigMap", async () => {
    expect(await configMaps()).toContain("sealer-clusterfile");
    await today.json("apply", "-f", fileOf(2), "--yes");
    expect(await configMaps()).not.toContain("sealer-clusterfile");
  });
});
