import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { packagePath } from "../../lib/package-path.js";
import { inOrder } from "../support/in-order.js";
import { addSudoUser, configureSshd, makeAwkward, SHUT_OUT_SLIPWAY } from "../support/lock-down.js";
import { describeInLab, eventually, hook, RealLab } from "../support/real-lab.js";

const PASSWORD = `it's a$b "0123"`;
const ROOTFS = "/srv/my data/lab/rootfs";
const LABELS = Object.fromEntries(
  fc
    .sample(fc.stringMatching(/^([A-Za-z0-9]([\w.-]{0,20}[A-Za-z0-9])?)?$/), { seed: 1, numRuns: 30 })
    .concat("0123", "1e3", "true", "null")
    .map((value, index) => [`example.com/l${index}`, value]),
);

// host1 is the bastion. Each host has a second interface, with no default route. The master is listed by that one.
describeInLab("a cluster behind a bastion, as a user whose sudo asks for a password", () => {
  let lab: RealLab;
  const inner = (number) => `198.19.0.${number}`;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(4);
    await lab.onHost(1, `iptables -A INPUT -s 198.18.0.1 -p tcp --dport 22 -j ACCEPT; ${SHUT_OUT_SLIPWAY}`);
    await configureSshd(lab, 1, "MaxSessions 0");
    for (const number of [1, 2, 3, 4]) {
      const atBoot = [
        "ip link add eth1 type vxlan id 7 group 239.0.0.7 dev eth0 dstport 4790",
        `ip address add ${inner(number)}/24 dev eth1`,
        "ip link set eth1 up",
      ].join(" && ");
      const unit = `[Service]\nType=oneshot\nExecStart=sh -c "${atBoot}"\n[Install]\nWantedBy=multi-user.target`;
      await lab.onHost(number, `echo '${unit}' >/etc/systemd/system/site.service; systemctl enable --now site`);
    }
    for (const number of [2, 3, 4]) {
      await lab.onHost(
        number,
        `hostname localhost; ${SHUT_OUT_SLIPWAY}; ${addSudoUser("ops", PASSWORD)}; ${makeAwkward("ops")}`,
      );
      await configureSshd(lab, number, "PermitRootLogin no", "MaxSessions 2", "AllowTcpForwarding no");
    }
    writeFileSync(join(lab.home, "password"), `${PASSWORD}\n`);
    lab.env.SLIPWAY_LOG_LEVEL = "debug";
  });
  afterAll(() => lab.down());
  inOrder();

  const kubectl = (command) => lab.onHost(2, `kubectl --kubeconfig /etc/kubernetes/admin.conf ${command}`);
  const nodeOf = async (name) => JSON.parse(await kubectl(`get node ${name} -o json`));
  const inRootfs = (number, command) => lab.onHost(number, `cd '${ROOTFS}'; ${command}`);
  const plugin = (type, data, more) => ({ kind: "Plugin", spec: { type, data, ...more } });
  const config = (path, data) => ({ kind: "Config", spec: { path, data } });
  const noting = (phase, more) =>
    plugin("SHELL", `echo "${phase} $PWD" >>/var/log/hooks.log`, { action: phase, ...more });
  const fileOf = (rack, taints, ...more) =>
    lab.clusterfile(
      {
        dataRoot: "/srv/my data",
        env: ["Rack=none"],
        ssh: {
          user: "ops",
          passwdFile: join(lab.home, "password"),
          bastion: { host: `root@${lab.address(1)}`, pk: lab.ssh.pk },
        },
        hosts: [
          { ips: [inner(2)], roles: ["master"] },
          { ips: [lab.address(3)], privateIps: [inner(3)], env: [`Rack=${rack}`], labels: LABELS, taints },
        ],
      },
      plugin("HOSTNAME", `${inner(2)} Boss\n${lab.address(3)} Web-A1\n${inner(4)} Web-A2`),
      plugin("LABEL", `${lab.address(3)} ssd=true\n${inner(4)} ssd=false`),
      plugin("TAINT", `${inner(2)} node-role.kubernetes.io/control-plane:NoSchedule-`),
      plugin("CLUSTERCHECK"),
      plugin("ETCD", undefined, { action: "PostInstall", on: "/var/backups/my etcd.db" }),
      ...["Originally", "PreInit", "PreJoin", "PreGuest", "PostJoin"].map((phase) => noting(phase)),
      noting("PostInstall", { on: "ssd=true" }),
      hook("new", "pre-init-host", "echo pre-init-host >>/var/log/hooks.log"),
      config("etc/rack.tmpl", "{{ .HostIP }} in {{ .Rack }}"),
      {
        kind: "ClusterConfiguration",
        apiServer: {
          certSANs: ["api.lab"],
          extraArgs: { "event-ttl": "2h", "feature-gates": "TTLAfterFinished=true" },
        },
      },
      { kind: "KubeletConfiguration", maxPods: 77, serializeImagePulls: false },
      ...more,
    );

  test("it installs, and every document shows its effect", async () => {
    const file = fileOf(
      "4",
      ["my-key=a:PreferNoSchedule"],
      config("statics/extra", "mine"),
      config(
        "etc/kubelet.service",
        `${readFileSync(packagePath("deploy/base-image/rootfs/etc/kubelet.service"))}# mine\n`,
      ),
    );
    const { code, stdout, stderr } = await lab.slipway("apply", "-f", file, "--yes");
    expect(code, stderr).toBe(0);
    expect(stdout + stderr).not.toMatch(/a\$b|PRIVATE KEY|\b[a-z0-9]{6}\.[a-z0-9]{16}\b/);

    const [boss, web] = [await nodeOf("boss"), await nodeOf("web-a1")];
    expect(web.status).toMatchObject({
      capacity: { pods: "77" },
      addresses: [{ type: "InternalIP", address: inner(3) }, {}],
    });
    expect(web.status.conditions).toContainEqual(expect.objectContaining({ type: "Ready", status: "True" }));
    expect(web.metadata.labels).toMatchObject({ ...LABELS, ssd: "true" });
    expect(boss.spec.taints ?? []).toEqual([]);
    expect(boss.status.addresses).toContainEqual({ type: "InternalIP", address: inner(2) });
    expect(await lab.onHost(2, "ip route show default")).toMatch(/^default via \S+ dev eth0 *\n$/);
    const manifests = await lab.onHost(2, "cat /etc/kubernetes/manifests/*");
    for (const flag of [
      "event-ttl=2h",
      `advertise-address=${inner(2)}`,
      `initial-advertise-peer-urls=https://${inner(2)}`,
    ]) {
      expect(manifests).toContain(`--${flag}`);
    }
    expect(await lab.onHost(2, "openssl x509 -noout -text -in /etc/kubernetes/pki/apiserver.crt")).toContain("api.lab");
    expect(await inRootfs(2, "cat etc/rack statics/extra")).toBe(`${inner(2)} in nonemine`);
    expect(await inRootfs(3, "cat etc/rack; systemctl cat kubelet")).toMatch(/^198.19.0.3 in 4.*# mine/s);
    const early = `Originally /\npre-init-host\nPreInit ${ROOTFS}\nPreGuest ${ROOTFS}\n`;
    expect(await lab.onHost(2, "cat /var/log/hooks.log")).toBe(early);
    expect(await lab.onHost(3, "cat /var/log/hooks.log")).toBe(`${early}PostInstall ${ROOTFS}\n`);
    expect(await lab.onHost(2, "grep -c /registry/minions/boss '/var/backups/my etcd.db'")).toMatch(/^[1-9]/);
    expect(await lab.onHost(3, `grep -rlF 'a$b "0123"' /var/log /var/lib/slipway /etc || true`)).toBe("");
    const stored = await lab.inside("grep", "-rlF", 'a$b "0123"', "--exclude-dir=lab", "--exclude=password", lab.home);
    expect(stored).toMatchObject({ code: 1, stdout: "" });
  });

  test("changed env and Configs reach the hosts, and others' labels and taints stay", async () => {
    await kubectl("taint node web-a1 theirs=1:PreferNoSchedule old-key=1:PreferNoSchedule");
    await kubectl("label node web-a1 theirs=1");
    const file = fileOf("5", ["old-key-"]);
    await lab.json("apply", "-f", file, "--yes");
    expect(await inRootfs(3, "cat etc/rack; ls statics; grep -c '# mine' etc/kubelet.service || true")).toBe(
      `${inner(3)} in 5audit-policy.yml\n0\n`,
    );
    expect(await nodeOf("web-a1")).toMatchObject({
      metadata: { labels: { theirs: "1" } },
      spec: { taints: [{ key: "theirs" }] },
    });
    expect(await lab.json("plan", "-f", file)).toMatchObject({ steps: [] });
  });

  test("a worker is added the same way, reaches the API after a reboot, and leaves with its old name", async () => {
    await lab.json("scale-up", "--nodes", lab.address(4), "--private-ips", inner(4), "--yes");
    expect((await nodeOf("web-a2")).metadata.labels.ssd).toBe("false");
    expect((await lab.onHost(4, "cut -d' ' -f1 /var/log/hooks.log")).trim().split("\n")).toEqual([
      "Originally",
      "pre-init-host",
      "PreJoin",
      "PreGuest",
      "PostJoin",
    ]);
    await lab.power("stop", 4);
    await lab.power("start", 4);
    await lab.onHost(4, SHUT_OUT_SLIPWAY);
    await eventually(() =>
      lab.onHost(4, "kubectl --kubeconfig /etc/kubernetes/kubelet.conf get node $(uname -n | tr A-Z a-z)"),
    );
    await lab.json("scale-down", "--nodes", lab.address(4), "--yes");
    expect(await kubectl("get nodes -o name")).toBe("node/boss\nnode/web-a1\n");
    expect(await lab.onHost(4, "uname -n; grep -c slipway /etc/hosts || true")).toBe("localhost\n0\n");
  });

  test("no connection stays open, and no relay runs on", async () => {
    await eventually(async () =>
      expect(await lab.onHost(2, "ss -Htn state established sport 22; pgrep -ax cat || true")).toBe(""),
    );
  });
});
