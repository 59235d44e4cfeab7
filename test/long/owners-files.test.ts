import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { Change, Problem } from "../../lib/contracts/types.js";
import {
  describeWithEarlierRelease,
  earlierInstallation,
  type Installation,
  installationIn,
} from "../support/earlier-release.js";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, hook, RealLab } from "../support/real-lab.js";

const COPIES = "/var/lib/slipway-edited";
const TOKENS = "/etc/kubernetes/pki/tokens.csv";
const CONTAINERD = "/etc/containerd/config.toml";
const ETCD = "/etc/kubernetes/manifests/etcd.yaml";
const KUBELET = "/var/lib/kubelet/config.yaml";
const AUDIT_POLICY = "/etc/kubernetes/audit-policy.yml";
const KUBECONFIG = "/root/.kube/config";
const POD = {
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: "owners", namespace: "default" },
  spec: {
    hostNetwork: true,
    containers: [{ name: "idle", image: "sea.hub:5000/library/busybox:lab", command: ["sleep", "86400"] }],
  },
};
const ADDED: Record<string, string> = {
  "/etc/cni/net.d/99-owners.conf.off": "a network of the owner's",
  "/etc/kubernetes/manifests/owners.yaml": JSON.stringify(POD),
  "/etc/kubernetes/pki/oidc-ca.crt": "the owner's CA",
  "/var/lib/etcd/by-hand.db": "a snapshot",
  "/var/lib/kubelet/.2026-notes": "named almost like a checkpoint that the kubelet was writing",
  "/var/lib/kubelet/seccomp/strict.json": "{}",
};

interface Plan {
  changes: Change[];
  warnings: Problem[];
}

const copiedAside = ({ changes }: Plan): string[] =>
  changes.filter(({ action }) => action === "copy-aside").map(({ detail }) => detail.split(" ")[0] ?? "");

/** A master on host1, which is edited, and a worker on host2, which is not. */
function scenario(madeBy: "today" | "earlier"): void {
  let lab: RealLab;
  let slipway: Installation;
  const fileWith = (extraArgs: Record<string, string> = {}, ...documents: object[]): string =>
    lab.fileOf(
      [1],
      [2],
      {},
      { kind: "ClusterConfiguration", apiServer: { extraArgs: { "token-auth-file": TOKENS, ...extraArgs } } },
      hook("tokens", "pre-init-host", `mkdir -p /etc/kubernetes/pki; echo made-up,monitor,1001 >${TOKENS}`, "master"),
      ...documents,
    );
  const copiesOf = (path: string): Promise<string> => lab.onHost(1, `cat ${COPIES}/*${path}`);

  async function expectAddedFiles(): Promise<void> {
    for (const [path, content] of Object.entries({ ...ADDED, [TOKENS]: "made-up,monitor,1001\n" }))
      expect(await lab.onHost(1, `cat ${path}`)).toBe(content);
  }

  beforeAll(async () => {
    lab = new RealLab(madeBy === "earlier" ? "debian12" : undefined);
    await lab.up(2);
    if (madeBy === "earlier") {
      const { earlier, today } = await earlierInstallation(lab);
      slipway = today;
      await earlier.json("apply", "-f", fileWith(), "--yes");
    } else {
      slipway = installationIn(lab, lab.home);
      // Another program holds the scheduler's port, so the first kubeadm fails, and the second wipes what it left.
      const blocker = hook(
        "blocker",
        "pre-init-host",
        "systemd-run -u blocker /usr/sbin/sshd -D -p 10259 -o PidFile=none",
        "master",
      );
      const first = await slipway.slipway("apply", "-f", fileWith({}, blocker), "--yes", "--on-failure", "keep");
      expect(first.stderr).toContain("Port-10259");
      await lab.onHost(1, "systemctl stop blocker");
      await slipway.json("apply", "-f", fileWith(), "--yes");
    }
    await lab.useMaster(1);
    for (const [path, content] of Object.entries(ADDED))
      await lab.onHost(1, `mkdir -p $(dirname ${path}); base64 -d <<<${btoa(content)} >${path}`);
  });
  afterAll(() => lab.down());
  inOrder();

  test("no file counts as edited on hosts that nobody has edited", async () => {
    await expectAddedFiles();
    await lab.onHost(1, "systemctl stop kubelet");
    const plan = await slipway.json("plan", "-f", fileWith());
    await lab.onHost(1, "systemctl start kubelet");
    expect(plan.changes).toContainEqual(expect.objectContaining({ action: "repair" }));
    expect(copiedAside(plan)).toEqual([]);
  });

  test("a repair names an edited containerd configuration, and copies it aside", async () => {
    await lab.onHost(1, `echo '# tuned by hand' >>${CONTAINERD}; systemctl stop kubelet`);
    await lab.onHost(1, `echo '# noted by hand' >>${KUBECONFIG}`);
    const { plan } = await slipway.json("apply", "-f", fileWith(), "--yes");
    expect(copiedAside(plan)).toEqual([CONTAINERD]);
    expect(await copiesOf(CONTAINERD)).toContain("# tuned by hand");
    expect(await lab.onHost(1, `find ${COPIES} -type f | wc -l`)).toBe("1\n");
  });

  test("a restore keeps the owner's files, static pod and lines in root's kubeconfig", async () => {
    const backup = join(lab.home, "backup");
    await slipway.json("backup", "--to", backup, "--unencrypted");
    await lab.onHost(1, `echo 'maxPods: 55' >>${KUBELET}; echo '# audited by hand' >>${AUDIT_POLICY}`);
    const { plan } = await slipway.json("restore", "--from", backup, "--yes");
    expect(copiedAside(plan)).toEqual([KUBELET]);
    expect(await copiesOf(KUBELET)).toContain("maxPods: 55");
    expect(await lab.onHost(1, `cat ${AUDIT_POLICY}`)).toContain("# audited by hand");
    await expectAddedFiles();
    expect(await lab.onHost(1, `cat ${KUBECONFIG}`)).toBe(
      `${await lab.onHost(1, "cat /etc/kubernetes/admin.conf")}# noted by hand\n`,
    );
    await eventually(() => lab.onHost(1, "pgrep -xf 'sleep 86400'"));
  });

  test("a flag added to etcd's static pod stops a rollout, and with a waiver the edited files are copied aside", async () => {
    await lab.onHost(1, `sed -i 's/^    - etcd$/&\\n    - --quota-backend-bytes=4000000000/' ${ETCD}`);
    await eventually(() => lab.onHost(1, "pgrep -f '^etcd --quota-backend-bytes' && kubectl get --raw /readyz"));
    await lab.onHost(1, `echo 'maxPods: 66' >>${KUBELET}`);
    const file = fileWith({ "event-ttl": "2h" }, { kind: "KubeletConfiguration", maxOpenFiles: 999999 });
    const apply = ["apply", "-f", file, "--yes"];
    expect(await slipway.slipway(...apply)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("etcd: --quota-backend-bytes"),
    });
    const { plan } = await slipway.json(...apply, "--waive", "manifest-edits");
    expect(copiedAside(plan)).toEqual([ETCD, KUBELET]);
    expect(await copiesOf(ETCD)).toContain("--quota-backend-bytes=4000000000");
    expect(await copiesOf(KUBELET)).toContain("maxPods: 66");
    expect(await lab.onHost(1, `cat ${KUBELET}`)).toMatch(/^(?=.*maxOpenFiles: 999999)(?=.*maxPods: 66)/s);
  });

  test("delete keeps the owner's files and edits, and none of the cluster's keys or pods' logs", async () => {
    const keys = await lab.onHost(
      1,
      "cd /etc/kubernetes; sed -sn 3p pki/*.key pki/etcd/*.key; awk '/client-key-data/ { print $2 }' *.conf",
    );
    await lab.onHost(1, "cp /etc/kubernetes/admin.conf{,.bak}");
    const { plan } = await slipway.json("delete", "--yes");
    expect(copiedAside(plan)).toEqual([AUDIT_POLICY, KUBECONFIG]);
    expect(plan.warnings).toMatchObject([{ host: lab.address(1), message: expect.stringContaining(TOKENS) }]);
    await expectAddedFiles();
    expect(await copiesOf(KUBECONFIG)).toContain("# noted by hand");
    expect(await copiesOf(CONTAINERD)).toContain("# tuned by hand");
    const search = `base64 -d <<<${btoa(keys)} | grep -rlFf - /etc /root /opt /var/lib /var/log || true`;
    expect(await lab.onHost(1, search)).toBe("");
    for (const number of [1, 2]) expect(await lab.onHost(number, "ls /var/log")).not.toMatch(/pods|containers/);
    await lab.expectAsBefore(2);
  });

  test("nothing else is left on the edited host, and it passes for a bare one", async () => {
    const plan = await slipway.json("plan", "-f", fileWith());
    expect(plan.changes[0]).toMatchObject({ action: "install" });
    const owners = [TOKENS, ...Object.keys(ADDED)].join(" ");
    await lab.onHost(1, `rm -r ${COPIES} ${owners}`);
    await lab.onHost(1, "rmdir /etc/{kubernetes{/pki,/manifests,},cni{/net.d,}} /var/lib/{etcd,kubelet{/seccomp,}}");
    await lab.expectAsBefore(1);
  });
}

describeInLab("the owner's files on a cluster of today's", () => scenario("today"));
describeWithEarlierRelease("the owner's files on a cluster and an image of the earlier release", () =>
  scenario("earlier"),
);
