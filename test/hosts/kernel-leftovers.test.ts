import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { debianTree } from "../../deploy/lab/image/sources.js";
import { renderCode, scriptSource } from "../../lib/hosts/render-script.js";
import { HostShell } from "../support/host-shell.js";
import { copyTo } from "../support/packages.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

// A lab host's kernel may lack IPVS. A file in the form of /proc/net/ip_vs, from ip_vs_ctl.c, stands in for its table.
const TABLE = "/srv/ip_vs";
const KUBE_PROXYS = `IP Virtual Server version 1.2.1 (size=4096)
Prot LocalAddress:Port Scheduler Flags
  -> RemoteAddress:Port Forward Weight ActiveConn InActConn
TCP  0A600001:01BB rr
  -> C0000201:192B      Masq    1      3          0
UDP  [fd00:0010:0096:0000:0000:0000:0000:000a]:0035 rr
TCP  C0000201:7580 rr
`;
const OWNERS = "TCP  C0000264:0050 wlc\nUDP  C0000201:7580 wlc\n";
const CLEANUP = "hub/kube-proxy:v1.34.3 kube-proxy --cleanup\n";

const STAND_INS = `list_images() { echo hub/pause:3.10; echo hub/kube-proxy:v1.34.3; }
run_in_host_network() { echo "$*"; : >${TABLE}; }
`;
const NODE_RUNS = `ip link add kube-ipvs0 type bridge
ip address add 10.96.0.1/32 dev kube-ipvs0; ip address add fd00:10:96::a/128 dev kube-ipvs0
run_ipset create KUBE-NODE-PORT-TCP bitmap:port range 0-65535; run_ipset add KUBE-NODE-PORT-TCP 30080
for name in KUBE-CLUSTER-IP KUBE-6-LOOP-BACK cali40all-ipam-pools owners-later; do run_ipset create $name hash:ip; done
iptables -t nat -N KUBE-SERVICES; iptables -t nat -A OUTPUT -j KUBE-SERVICES
iptables -t nat -A KUBE-SERVICES -m set --match-set KUBE-CLUSTER-IP dst -j ACCEPT
`;

describeInLab("what a node leaves in the kernel, on a host with no cluster and no ipset of its own", () => {
  let [lab, shell]: [RealLab, HostShell] = [];
  beforeAll(async () => {
    lab = new RealLab();
    await lab.upHosts(["debian13"]);
    await copyTo(lab, 1, join(await debianTree("trixie", ["ipset", "libipset13t64"], () => undefined), "usr"), "/srv");
    shell = new HostShell(lab);
    await shell.run(`rm -f /usr/sbin/ipset; install -D /dev/stdin /srv/libexec/host-tools/ipset <<<'#!/bin/sh
      LD_LIBRARY_PATH=/srv/usr/lib/x86_64-linux-gnu exec /srv/usr/sbin/ipset "$@"'`);
  });
  afterAll(async () => {
    await shell.close();
    await lab.down();
  });

  test.each([
    [
      "ipvsadm removes kube-proxy's services one by one",
      KUBE_PROXYS + OWNERS,
      'ipvsadm() { echo "$*"; }',
      [
        "tcp-service=10.96.0.1:443",
        "udp-service=[fd00:0010:0096:0000:0000:0000:0000:000a]:53",
        "tcp-service=192.0.2.1:30080",
      ]
        .map((service) => `--delete-service --${service}\n`)
        .join(""),
      /^$/,
    ],
    ["without ipvsadm, kube-proxy removes them", KUBE_PROXYS, "", CLEANUP, /^$/],
    ["kube-proxy is not let near the owner's services", KUBE_PROXYS + OWNERS, "", "", /lacks ipvsadm/],
  ])("%s; the node's ipsets go, and the owner's stay", async (_, table, tools, calls, complaint) => {
    const source = scriptSource("services/kube/scripts/node-network.sh").replace("/proc/net/ip_vs", TABLE);
    const variables = { rootfs: "/srv", pod_ranges: ["100.64.0.0/10"], table };
    const run = (code: string) => shell.run(renderCode(`${source}${STAND_INS}${tools}\n${code}`, variables));
    const before = `rm -rf "$state/network"; run_ipset destroy; run_ipset create KUBE-OWNERS hash:ip; note_network`;
    expect(await run(`${before}; printf %s "$table" >${TABLE}\n${NODE_RUNS}`)).toMatchObject({ code: 0, stderr: "" });
    expect(await run("restore_network")).toEqual({ code: 0, stdout: calls, stderr: expect.stringMatching(complaint) });
    const left = "restore_network; run_ipset list -name | sort; iptables-save | grep KUBE; list_links | grep kube";
    expect((await run(`set +e; ${left}`)).stdout).toBe("KUBE-OWNERS\nowners-later\n");
  });

  test.each([
    ["the kubelet's bind mount of its folder goes", "--bind /var/lib/kubelet", ""],
    ["a disk that the owner has mounted there since the install stays", "-t tmpfs -o size=1m disk", "mounted\n"],
    ["so does a folder of another disk", "--bind /srv/lib/kubelet", "mounted\n"],
  ])("%s", async (_, source, left) => {
    const code = `${scriptSource("services/kube/scripts/node-network.sh")}
      rm -rf "$state/network"; mkdir -p /{var,srv}/lib/kubelet; note_network; mount ${source} /var/lib/kubelet
      restore_network; ! umount /var/lib/kubelet || echo mounted`;
    expect(await shell.run(renderCode(code, { pod_ranges: ["100.64.0.0/10"] }))).toMatchObject({
      code: 0,
      stdout: left,
    });
  });

  test("a volume's mount is seen while the runtime removes other mounts", async () => {
    const code = `mkdir -p /srv/mounts/{{1..40},volume}; cd /srv/mounts
      for _ in {1..10}; do
        for name in {1..40} volume; do mount -t tmpfs -o size=1m disk $name; done
        for name in {1..40}; do umount $name; done &
        while kill -0 $! 2>/dev/null; do echo "seen: $(mounts_under volume)"; done
        wait; umount volume
      done | sort -u`;
    expect(await shell.run(renderCode(code))).toEqual({ code: 0, stdout: "seen: /srv/mounts/volume\n", stderr: "" });
  });
});
