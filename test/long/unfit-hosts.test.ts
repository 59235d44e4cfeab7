import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import type { Problem } from "../../lib/contracts/types.js";
import { configureSshd } from "../support/lock-down.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

interface Verdict {
  code: number;
  problems: Problem[];
  stderr: string;
}

// No cluster is installed here. Each test changes the worker, host2, and asks for a plan.
describeInLab("preflight on hosts with awkward mounts, kernels, networks and sshd", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(["hardened", "debian13"]);
  });
  afterAll(() => lab.down());
  afterEach(async () => {
    await lab.power("stop", 2);
    await lab.power("start", 2);
  });

  async function plan(spec: object = {}, ...documents: object[]): Promise<Verdict> {
    const { code, stdout, stderr } = await lab.slipway(
      "plan",
      "-f",
      lab.fileOf([1], [2], spec, ...documents),
      "--json",
    );
    return { code, stderr, problems: JSON.parse(stdout).error?.problems ?? [] };
  }
  const messagesOf = ({ problems }: Verdict): string[] => problems.map(({ check, message }) => `${check}: ${message}`);
  const remount = (folder: string, option: string): string =>
    `mkdir -p ${folder}; mountpoint -q ${folder} || mount --bind ${folder} ${folder}; mount -o remount,bind,${option} ${folder}`;

  test("each mount that cannot serve is named, and the CIS benchmark's noexec is not", async () => {
    await lab.onHost(2, `set -e; ${remount("/var", "noexec")}; ${remount("/opt", "ro")}`);
    const refused = await plan();
    expect([refused.code, ...messagesOf(refused)], refused.stderr).toEqual([
      2,
      "mounts: /var, which holds /var/lib/sealer/data/lab/rootfs, is mounted noexec, so the image's programs cannot run",
      "mounts: /opt, which holds /opt/cni/bin, is mounted read-only",
      "mounts: /opt, which holds /opt/slipway-image, is mounted read-only",
    ]);
    expect(refused.stderr).toContain(
      "set spec.dataRoot to a folder on another mount, or run `mount -o remount,exec /var`",
    );

    await lab.onHost(2, "umount /opt");
    const moved = await plan({ dataRoot: "/srv/sealer" });
    expect(moved.code, moved.stderr).toBe(0);
  });

  test("modules that the kernel lacks, or that modprobe is set not to load, are named", async () => {
    // The lab's kernel has everything built in. Its signs of two modules are hidden, and depmod indexes the others.
    const builtIn = [
      "nft_compat",
      "nf_conntrack",
      "xt_addrtype",
      "xt_conntrack",
      "xt_mark",
      "ipt_MASQUERADE",
      "xt_nat",
      "ipt_REJECT",
      "veth",
    ];
    await lab.onHost(
      2,
      `set -e; mount -t tmpfs hidden /sys/module; mount -t tmpfs hidden /proc/sys/net/bridge
      mount -t tmpfs modules /etc/modprobe.d; echo 'install xt_statistic /bin/false' >/etc/modprobe.d/hardening.conf
      mkdir -p /lib/modules; mount -t tmpfs modules /lib/modules; mkdir /lib/modules/$(uname -r); cd /lib/modules/*
      printf 'kernel/%s.ko\\n' ${builtIn.join(" ")} >modules.builtin; touch modules.order modules.builtin.modinfo; depmod`,
    );
    const refused = await plan();
    expect([refused.code, ...messagesOf(refused)], refused.stderr).toEqual([
      2,
      "modules: the host's kernel lacks the modules br_netfilter, xt_comment",
      "modules: modprobe is set not to load the modules xt_statistic",
    ]);
    expect(refused.stderr).toContain("kernel-modules-extra");
  });

  test("a VPN's address and routes and a cloud's name server collide, and the suggested range does not", async () => {
    await lab.onHost(
      2,
      `set -e; ip link add vpn0 type bridge; ip link set vpn0 up; ip address add 100.101.2.3/32 dev vpn0
      ip route add 100.90.0.7 dev vpn0 table 52; ip route add 10.244.9.0/24 dev vpn0
      echo 'nameserver 100.100.2.136' >/run/resolv.conf; mount --bind /run/resolv.conf /etc/resolv.conf`,
    );
    const refused = await plan();
    expect([refused.code, ...messagesOf(refused)], refused.stderr).toEqual([
      2,
      "ranges: the pods' range 100.64.0.0/10 holds its name server 100.100.2.136, its address 100.101.2.3 on vpn0, its route to 100.90.0.7/32 on vpn0",
    ]);
    const podSubnet = /such as (\S+)/.exec(refused.stderr)?.[1];
    const changed = await plan({}, { kind: "ClusterConfiguration", networking: { podSubnet } });
    expect([changed.code, podSubnet], changed.stderr).toEqual([0, "172.28.0.0/16"]);
  });

  /** Wrong passwords, until OpenSSH's own settings shut Slipway's address out. */
  async function earnPenalty(): Promise<void> {
    const ssh = ["ssh", "-F", "none", "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"];
    const wrong = [
      "env",
      "SSH_ASKPASS=/bin/echo",
      "SSH_ASKPASS_REQUIRE=force",
      ...ssh,
      "-o",
      "NumberOfPasswordPrompts=1",
      "-o",
      "PreferredAuthentications=password",
    ];
    await Promise.all(Array.from({ length: 6 }, () => lab.inside(...wrong, `root@${lab.address(2)}`, "true")));
  }

  test("the right login waits out the penalty that wrong ones have earned", async () => {
    await earnPenalty();
    const { code, stderr } = await plan();
    expect(code, stderr).toBe(0);
    expect(await lab.onHost(2, "journalctl -u ssh -b")).toMatch(/drop connection .* penalty: failed authentication/);
  });

  test("a penalty that is too long to wait for is named", async () => {
    await configureSshd(lab, 2, "PerSourcePenalties authfail:10m");
    await earnPenalty();
    const { code, problems } = await plan();
    expect([code, problems]).toMatchObject([
      2,
      [{ code: "SSH_PENALTY", host: lab.address(2), message: expect.stringContaining("PerSourcePenalties") }],
    ]);
  });
});
