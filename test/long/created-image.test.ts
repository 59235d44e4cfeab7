import { afterAll, beforeAll, expect, test } from "vitest";
import { ACT_AS_SELINUX } from "../support/host-defences.js";
import { inOrder } from "../support/in-order.js";
import { createdImageSettings, createThroughMirror, FLANNEL } from "../support/lab-mirror.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

// The last whose kubeadm insists on conntrack.
const VERSION = "1.31.4";
const BOTH = ["amd64", "arm64"];

// A lab host shares the machine's kernel, so these are scripts and units that only note what they are told.
const ACT_AS_RED_HAT = `${ACT_AS_SELINUX}
  program swapoff 'echo Filename Type Size Used Priority >/proc/swaps'; program swapon 'echo "$1 file 1 0 -2" >>/proc/swaps'
  swapon /swapfile; echo '/swapfile none swap noauto 0 0' >>/etc/fstab
  unit() { printf '[Service]\nType=oneshot\nRemainAfterExit=yes\n%s\n[Install]\nWantedBy=multi-user.target\n' "$2" >/etc/systemd/system/$1.service; systemctl enable --now $1; }
  unit NetworkManager $'ExecStart=true\nExecReload=true'`;
const PERMISSIVE = { hostConfig: { selinux: "permissive" } };
const SETTINGS =
  "getenforce; grep ^SELINUX= /etc/selinux/config; systemctl is-active firewalld; grep -c swapfile /proc/swaps; grep -c ^/swapfile /etc/fstab; true";

describeInLab("an image from `image create`, by way of a mirror", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(["debian13-firewalld", "debian12", "debian12"]);
    await lab.onHost(1, ACT_AS_RED_HAT);
    // ufw depends on iptables.
    await lab.onHost(
      2,
      "set -e; dpkg --purge ufw iptables conntrack libip6tc2 libnetfilter-conntrack3; rm /usr/bin/cmp",
    );
    await lab.onHost(
      3,
      `printf '#!/bin/sh\n[ "$1" = -m ] && echo aarch64 || exec /bin/uname "$@"\n' >/sbin/uname; chmod +x /sbin/uname`,
    );
    await lab.takeAsBare();
  });
  afterAll(() => lab.down());
  inOrder();

  const labSettings = [
    ...createdImageSettings(VERSION),
    { kind: "ClusterConfiguration", networking: { podSubnet: "10.99.0.0/16" } },
  ];

  test("it is made for two architectures, and the plan says what it changes on hosts", async () => {
    lab.image = await createThroughMirror(lab, VERSION, BOTH);
    const { changes } = await lab.json("plan", "-f", lab.fileOf([1], [2, 3], PERMISSIVE, ...labSettings));
    expect(changes.filter(({ action }) => action === "prepare-host")).toEqual(
      [/NetworkManager/, /swap/, /SELinux/].map((words) => ({
        action: "prepare-host",
        host: lab.address(1),
        detail: expect.stringMatching(words),
      })),
    );
  });

  test("it installs, also on a host without iptables and conntrack", async () => {
    await lab.json("apply", "-f", lab.fileOf([1], [2, 3], PERMISSIVE, ...labSettings), "--yes");
    await lab.useMaster(1);
    await lab.expectReadyNodes(1, 2, 3);
    await lab.expectPodNetwork(2, FLANNEL);
    expect(await lab.onHost(2, "iptables -t nat -S; conntrack -V")).toMatch(/KUBE-SERVICES.*conntrack v/s);
    expect(await lab.kubectl("get", "configmap", "kube-flannel-cfg", "-o", "jsonpath={.data.net}")).toBe(
      '{ "Network": "10.99.0.0/16" }',
    );
    expect(await lab.onHost(1, SETTINGS)).toBe("Permissive\nSELINUX=permissive\nactive\n0\n0\n");
    expect(await lab.onHost(1, "cat /etc/NetworkManager/conf.d/*; helm version --short")).toMatch(
      /cni0.*managed=0\nv3/s,
    );
  });

  test("each host has its own architecture's files, and the registry serves both", async () => {
    expect([await lab.onHost(2, "tail -1 /usr/bin/crictl"), await lab.onHost(3, "tail -1 /usr/bin/crictl")]).toEqual([
      "# for amd64\n",
      "# for arm64\n",
    ]);
    const accept =
      "Accept: application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
    const curl = `curl -fsS --cacert /etc/containerd/certs.d/sea.hub:5000/sea.hub.crt -H '${accept}' https://sea.hub:5000/v2/kube-proxy`;
    const get = async (path) => JSON.parse(await lab.onHost(3, `${curl}/${path}`));
    const served = [];
    const { manifests } = await get(`manifests/v${VERSION}`);
    for (const { digest } of manifests.filter(
      ({ platform }) => platform.os === "linux" && BOTH.includes(platform.architecture),
    )) {
      served.push((await get(`blobs/${(await get(`manifests/${digest}`)).config.digest}`)).architecture);
    }
    expect(served).toEqual(BOTH);
  });

  test("delete undoes it all", async () => {
    await lab.json("delete", "--yes");
    expect(await lab.onHost(1, SETTINGS)).toBe("Enforcing\nSELINUX=enforcing\nactive\n1\n1\n");
    await lab.expectAsBefore(1, 2, 3);
  });
});
