import { afterAll, beforeAll, expect, test } from "vitest";
import { reboot } from "../support/host-defences.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

const DESCRIBE_HOST = `systemctl is-system-running --wait >/dev/null; . /etc/os-release
echo $VERSION_ID $(iptables -V | grep -oE 'legacy|nf_tables') $(firewall-cmd --state 2>/dev/null) $(ufw status 2>/dev/null | head -1)`;

describeInLab("a lab of several kinds of host", () => {
  let lab: RealLab;
  const overSsh = (login: string, script: string): Promise<string> => {
    const options = ["-i", lab.ssh.pk, "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"];
    return lab.succeeds(lab.inside("ssh", ...options, login, script));
  };
  beforeAll(async () => {
    lab = new RealLab();
    await lab.upHosts(["hardened", "ubuntu-like", "debian12"]);
    Object.assign(lab, await lab.outsideJson("lab", "up", "--hosts", "4"));
  });
  afterAll(() => lab.down());

  test("each host is of the kind that it was first made as, also after a wipe", async () => {
    expect(lab.hosts.map(({ kind }) => kind)).toEqual(["hardened", "ubuntu-like", "debian12", "debian13"]);
    await lab.power("wipe", 2);
    expect(await Promise.all([1, 2, 3, 4].map((number) => lab.onHost(number, DESCRIBE_HOST)))).toEqual([
      "13 nf_tables running Status: inactive\n",
      "13 nf_tables Status: active\n",
      "12 legacy Status: inactive\n",
      "13 nf_tables Status: inactive\n",
    ]);
  });

  test("a hardened host has a proxy, no name server, and mounts of its own", async () => {
    const script = `umask; echo $https_proxy; systemctl show-environment | grep ^https_proxy; grep -c ^nameserver /etc/resolv.conf
      for folder in /tmp /var/tmp /dev/shm /var/lib/kubelet; do cp /bin/true $folder; $folder/true; echo $?; rm $folder/true; done
      for folder in /var/lib/{etcd,containerd,kubelet}; do mountpoint -q $folder && ls $folder; done`;
    expect((await overSsh(`root@${lab.address(1)}`, script)).trim().split("\n")).toEqual([
      ...["0027", "http://198.18.0.1:3128", "https_proxy=http://198.18.0.1:3128", "0"],
      ...["126", "126", "126", "0"],
      ...["lost+found", "lost+found", "lost+found"],
    ]);
  });

  test("a host like Ubuntu has sudo-rs, uutils and systemd-resolved, and each boot rewrites its /etc/hosts", async () => {
    await lab.onHost(2, "echo 192.0.2.1 added >>/etc/hosts");
    await reboot(lab, 2);
    const script = `sudo -V; sudo -n true || echo ${lab.ssh.passwd} | sudo -S sync --version
      systemctl is-active systemd-resolved; grep ^nameserver /etc/resolv.conf; grep -e added -e host2 /etc/hosts`;
    expect(await overSsh(`ubuntu@${lab.address(2)}`, script)).toMatch(
      /^sudo-rs .*\nsync \(uutils .*\nactive\nnameserver 127.0.0.53\n127.0.1.1 host2 host2\n$/,
    );
  });

  test("an unknown kind is bad input, and the error lists the kinds", async () => {
    const { code, stderr } = await lab.outside("lab", "up", "--hosts", "5", "--kind", "debian");
    expect([code, stderr]).toEqual([2, expect.stringContaining("debian12, debian13, debian13-firewalld")]);
  });
});
