import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFailed, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";

// The lab keeps the addresses from .11 on for its hosts.
const [FIRST, SECOND, OWNERS] = ["198.18.0.5", "198.18.0.6", "198.18.0.7"];
const LONGEST_OUTAGE_MS = 10_000;
const ROOTFS = "/var/lib/sealer/data/lab/rootfs";
const MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml";

let lab: RealLab;
let masters: number[];
const fileWith = (virtualIp?: string) => lab.fileOf(masters, [], { api: { virtualIp } });
const apply = (virtualIp?: string) => lab.json("apply", "-f", fileWith(virtualIp), "--yes");
const codesIn = async (...args) => {
  const { error, problems } = JSON.parse((await lab.slipway(...args, "--json")).stdout);
  return (error?.problems ?? problems).map(({ code }) => code);
};
const statusCodes = async () => (await codesIn("status")).filter((code) => /^(VIRTUAL_IP|DRIFT)/.test(code));

async function holdersOf(address: string, hosts = masters): Promise<number[]> {
  const found = await Promise.all(hosts.map((number) => lab.onHost(number, `ip -o address show to ${address}`)));
  return hosts.filter((_, index) => found[index] !== "");
}
const soleHolder = (address: string, hosts = masters): Promise<number> =>
  eventually(async () => {
    const holders = await holdersOf(address, hosts);
    expect(holders).toHaveLength(1);
    return holders[0];
  });
const awaitReadyServers = () =>
  eventually(() => Promise.all(masters.map((each) => lab.onHost(each, "curl -fsk https://127.0.0.1:6443/readyz"))));

/** Without the name that Slipway's kubeconfig gives for TLS, kubectl looks for the address in the certificate. */
async function useKubeconfig(address: string): Promise<void> {
  const config = await lab.succeeds(lab.slipway("kubeconfig"));
  expect(config).toContain(`server: https://${address}:6443`);
  writeFileSync(join(lab.home, "kubeconfig"), config.replace(/.*tls-server-name.*\n/, ""));
  expect(await lab.kubectl("get", "namespace", "default", "-o", "name")).toBe("namespace/default\n");
}

/** Returns the longest time between two calls that worked, of a kubectl outside the cluster that reads from etcd. */
async function longestOutageDuring(fault: () => Promise<unknown>): Promise<number> {
  const loop = `while :; do "$@" >/dev/null 2>&1 && date +%s%3N; sleep 0.3; done`;
  const read = ["--request-timeout", "2s", "get", "--raw", "/api/v1/namespaces/default"];
  const kubectl = [lab.tools.kubectl, "--kubeconfig", join(lab.home, "kubeconfig"), ...read];
  const client = lab.daemon(["bash", "-c", loop, "loop", ...kubectl]);
  const times = () => client.stdout.split("\n").slice(0, -1).map(Number);
  const awaitCalls = (count: number) => eventually(() => expect(times().length).toBeGreaterThanOrEqual(count));
  await awaitCalls(2);
  await fault();
  await awaitCalls(times().length + 5);
  await lab.stopDaemons();
  return Math.max(...times().map((time, index, all) => time - (all[index - 1] ?? time)));
}

const explainFailure = () =>
  onTestFailed(async () => {
    const report = "ip -o address; journalctl -u slipway-virtual-ip -u owners-keepalived -n 40 --no-pager";
    for (const { name: host } of lab.hosts)
      console.error((await lab.outside("lab", "exec", host, "--", "bash", "-c", report)).stdout);
  });

describeInLab("a virtual IP, on masters with firewalld, with ufw and with neither", () => {
  beforeAll(async () => {
    [lab, masters] = [new RealLab(), [1, 2, 3]];
    await lab.up(["debian13-firewalld", "debian13-ufw", "debian13"]);
  });
  afterAll(() => lab.down());
  inOrder();

  test("preflight refuses an address that a silent machine has, and one of another network", async () => {
    await lab.onHost(2, `ip address add ${FIRST}/24 dev eth0`);
    const { stdout } = await lab.slipway("plan", "-f", lab.fileOf([3], [], { api: { virtualIp: FIRST } }), "--json");
    expect(JSON.parse(stdout).error.problems).toMatchObject([
      { code: "VIRTUAL_IP_IN_USE", message: expect.stringContaining("hardware address 02:00:c6:12:00:0c") },
    ]);
    await lab.onHost(2, `ip address delete ${FIRST}/24 dev eth0`);
    expect(await codesIn("plan", "-f", fileWith("198.18.1.5"))).toEqual(Array(3).fill("VIRTUAL_IP_OFF_NETWORK"));
  });

  test("an install ends with one holder, which is in the certificates and is no host's own address", async () => {
    explainFailure();
    await apply(FIRST);
    const [holder, ...others] = await holdersOf(FIRST);
    expect(others).toEqual([]);
    await useKubeconfig(FIRST);
    expect(await lab.kubectl("get", "nodes,endpointslices", "-o", "json")).not.toContain(FIRST);
    expect(await lab.onHost(holder, `ip route get ${lab.address((holder % 3) + 1)}`)).toContain(
      `src ${lab.address(holder)} `,
    );
    const status = await lab.json("status");
    expect(status).toMatchObject({ virtualIp: FIRST, virtualIpHolders: [lab.address(holder)], drift: [] });
  });

  test("kubectl works again within 10 s after the holder loses its power", async () => {
    explainFailure();
    const holder = await soleHolder(FIRST);
    const outageMs = await longestOutageDuring(() => lab.power("stop", holder));
    console.log(`After a power cut, kubectl was without an answer for ${outageMs} ms.`);
    const [successor, ...others] = await holdersOf(
      FIRST,
      masters.filter((each) => each !== holder),
    );
    await lab.power("start", holder);
    await awaitReadyServers();
    expect(others).toEqual([]);
    expect(await holdersOf(FIRST)).toEqual([successor]);
    expect(outageMs).toBeLessThan(LONGEST_OUTAGE_MS);
  });

  test("kubectl works again within 10 s after the holder loses only its API server", async () => {
    explainFailure();
    const holder = await soleHolder(FIRST);
    const crash = `systemctl stop kubelet; mv ${MANIFEST} /root; kill -KILL $(pidof kube-apiserver); systemctl start kubelet`;
    const outageMs = await longestOutageDuring(() => lab.onHost(holder, crash));
    console.log(`After the loss of an API server, kubectl was without an answer for ${outageMs} ms.`);
    const holders = await holdersOf(FIRST);
    await lab.onHost(holder, `mv /root/kube-apiserver.yaml ${MANIFEST}`);
    await awaitReadyServers();
    expect(holders).toHaveLength(1);
    expect(holders).not.toContain(holder);
    expect(outageMs).toBeLessThan(LONGEST_OUTAGE_MS);
  });

  test("status names two holders and none, and apply starts keepalived again", async () => {
    explainFailure();
    const deaf = (await soleHolder(FIRST)) === 3 ? 2 : 3;
    await lab.onHost(deaf, "iptables -I INPUT -p 112 -j DROP");
    await eventually(async () => expect(await holdersOf(FIRST)).toHaveLength(2));
    expect(await statusCodes()).toEqual(["VIRTUAL_IP_SHARED"]);
    await lab.onHost(deaf, "iptables -D INPUT -p 112 -j DROP");
    // A keepalived that is killed cannot release the address by itself.
    const kill = "systemctl kill -s KILL slipway-virtual-ip; systemctl stop slipway-virtual-ip";
    await Promise.all(masters.map((number) => lab.onHost(number, kill)));
    expect(await statusCodes()).toEqual(["VIRTUAL_IP_UNHELD", "DRIFT", "DRIFT", "DRIFT"]);
    await apply(FIRST);
    expect(await holdersOf(FIRST)).toHaveLength(1);
  });

  test("the address is changed beside an owner's keepalived, and leaves each master before its API server stops", async () => {
    explainFailure();
    const id = /virtual_router_id \d+/.exec(await lab.onHost(3, "cat /var/lib/slipway/virtual-ip/keepalived.conf"));
    const config = `global_defs {\n vrrp_version 3\n}\nvrrp_instance own {\n interface eth0\n ${id}\n priority 10\n virtual_ipaddress {\n ${OWNERS}\n }\n}`;
    await lab.onHost(
      3,
      `cp -a ${ROOTFS}/libexec/virtual-ip /srv/own; echo '${config}' >/srv/own/conf
      systemd-run --unit owners-keepalived -p ProtectSystem=full /srv/own/keepalived -n -P -f /srv/own/conf`,
    );
    await soleHolder(OWNERS);
    const since = (await lab.onHost(1, "date +%s")).trim();
    await apply(SECOND);
    await useKubeconfig(SECOND);
    expect(await holdersOf(FIRST)).toEqual([]);
    expect(await holdersOf(SECOND)).toHaveLength(1);
    for (const number of masters) {
      const log = await lab.onHost(number, `journalctl -u slipway-virtual-ip --since @${since} -o cat`);
      const states = log.match(/Entering \w+ STATE|Stopped/g).join();
      expect(states).toContain("FAULT");
      expect(states).not.toContain("MASTER STATE,Entering FAULT");
    }
    expect(await lab.onHost(3, "journalctl -u owners-keepalived -o cat | grep -c 'Entering MASTER'")).toBe("1\n");
    expect(await holdersOf(OWNERS)).toEqual([3]);
    await lab.onHost(3, "systemctl stop owners-keepalived; rm -r /srv/own");
  });
});

describeInLab("a virtual IP that a running cluster gets and loses", () => {
  beforeAll(async () => {
    [lab, masters] = [new RealLab(), [1]];
    await lab.up(["debian13-ufw", "debian13-firewalld"]);
    await apply();
  });
  afterAll(() => lab.down());
  inOrder();

  test("an only master gets the address", async () => {
    explainFailure();
    await apply(FIRST);
    await useKubeconfig(FIRST);
  });

  test("it stays where it is when a master joins, and moves when its holder leaves", async () => {
    explainFailure();
    await lab.json("scale-up", "--masters", lab.address(2), "--yes");
    const log = await lab.onHost(1, "journalctl -u slipway-virtual-ip -o cat");
    expect([log.includes("Reload complete"), log.includes("Stopped")]).toEqual([true, false]);
    const holder = await soleHolder(FIRST, [1, 2]);
    masters = [3 - holder];
    await lab.json("scale-down", "--masters", lab.address(holder), "--yes");
    expect(await holdersOf(FIRST, [1, 2])).toEqual(masters);
    await useKubeconfig(FIRST);
    expect(await statusCodes()).toEqual([]);
  });

  test("the address is removed with its firewall rules, and added again", async () => {
    explainFailure();
    const rules = "iptables -S; nft list ruleset; true";
    expect(await lab.onHost(masters[0], rules)).toContain(FIRST);
    await apply();
    expect(await holdersOf(FIRST)).toEqual([]);
    expect(await lab.succeeds(lab.slipway("kubeconfig"))).not.toContain(FIRST);
    expect(await lab.onHost(masters[0], rules)).not.toMatch(/(-p|l4proto) (112|vrrp)|198\.18\.0\.5/);
    await apply(FIRST);
    expect(await holdersOf(FIRST)).toEqual(masters);
  });

  test("delete leaves nothing of it", async () => {
    explainFailure();
    await lab.json("delete", "--yes");
    expect(await holdersOf(FIRST, [1, 2])).toEqual([]);
    await lab.expectAsBefore(1, 2);
  });
});
