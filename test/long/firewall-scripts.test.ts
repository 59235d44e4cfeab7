import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { clusterNetworkCodec, hostCodec, recipeCodec } from "../../lib/contracts/codecs.js";
import { openFirewalls, restoreDefences } from "../../services/host-agent/firewall/steps.js";
import { readFacts } from "../../services/host-agent/observe/observe-host.js";
import { listenOn, openPorts, readFirewall, reboot } from "../support/host-defences.js";
import { inOrder } from "../support/in-order.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

const PORTS = [2379, 6443, 8080, 9999, 10_250];
const PEER = 3;
const ipv6Of = (number: number): string => `fd00:18::${number}`;

// What an owner may have set, some of it only in the running firewall, and a pod's hostPort, which a reload flushes.
const OWNERS_RULES = {
  firewalld: `set -e
    firewall-cmd --add-port=8080/tcp; firewall-cmd --add-masquerade; firewall-cmd --add-forward-port=port=81:proto=tcp:toport=82
    firewall-cmd --remove-service=dhcpv6-client
    firewall-cmd --add-rich-rule='rule family=ipv4 source address=192.0.2.7 log prefix="it is $(date)" drop'
    firewall-cmd --zone=drop --add-source=192.0.2.0/28
    firewall-cmd --direct --add-chain ipv4 filter bans
    firewall-cmd --direct --add-rule ipv4 filter bans 0 -m comment --comment 'two words' -j RETURN
    iptables -t nat -N CNI-HOSTPORT-DNAT; iptables -t nat -A PREROUTING -j CNI-HOSTPORT-DNAT
    iptables -t nat -A CNI-HOSTPORT-DNAT -p tcp --dport 83 -j DNAT --to-destination 100.64.0.9:80`,
  ufw: "ufw allow 8080/tcp; ufw deny 2379; ufw allow from 192.0.2.0/24 to any port 6443 proto tcp comment mine",
};

const POD = "100.64.0.2";
// A network namespace behind a bridge, as a CNI plugin makes it, with a listener on port 80.
const ADD_POD = `set -e
  echo 1 >/proc/sys/net/ipv4/ip_forward
  ip link add cni0 up type bridge; ip address add 100.64.0.1/24 dev cni0
  ip netns add pod; ip link add veth0 master cni0 up type veth peer name eth0 netns pod
  ip -n pod address add ${POD}/24 dev eth0; ip -n pod link set eth0 up; ip -n pod route add default via 100.64.0.1
  systemd-run -q -p NetworkNamespacePath=/run/netns/pod systemd-socket-activate -l 80 --accept true
  until ip netns exec pod ss -Hltn | grep -q :80; do sleep 0.1; done`;

describeInLab("the firewall steps, on hosts without a cluster", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.upHosts(["debian13-firewalld", "debian13-ufw", "debian12"]);
    await lab.onHost(PEER, `ip address add ${ipv6Of(PEER)}/64 dev eth0 nodad`);
    await listenOn(lab, PEER, [80]);
  });
  afterAll(() => lab.down());

  describe.each([
    [
      "firewalld",
      1,
      "systemctl disable --now firewalld",
      "rm /etc/firewalld/policies/slipway-*; firewall-cmd --reload",
    ],
    ["ufw", 2, "ufw disable", "cp /usr/share/ufw/iptables/after.rules /etc/ufw; ufw reload"],
  ])("%s", (name, number, turnOff, loseRules) => {
    let before: string;
    const host = () => hostCodec.create({ address: lab.address(number), roles: ["master"] });
    const stepWith = (inputs, env = {}) => ({
      host: host(),
      recipe: recipeCodec.create({ registry: { port: 5000 }, env }),
      command: { inputs },
      change: ({ text }) => lab.onHost(number, text),
    });
    const open = (members: number[], masters: number[], inputs = {}, env = {}) => {
      const network = clusterNetworkCodec.create({
        members: lab.addresses(number, ...members),
        masters: lab.addresses(number, ...masters),
        secondAddresses: Object.fromEntries([number, PEER].map((each) => [lab.address(each), ipv6Of(each)])),
        podRanges: ["100.64.0.0/10", "fd00:100:64::/48"],
        serviceRanges: ["10.96.0.0/22", "fd00:10:96::/112"],
        nodePorts: "30000-32767",
      });
      return openFirewalls(stepWith({ network: JSON.stringify(network), ...inputs }, env));
    };
    const defences = async () => {
      const run = async (_, { script }) => ({ exitCode: 0, log: "", stdout: await lab.onHost(number, script) });
      return (await readFacts(run, "", host())).defences;
    };
    const expectOpen = async (ports: number[]) => {
      for (const address of [lab.address(number), ipv6Of(number)])
        expect(await openPorts(lab, PEER, address, PORTS), address).toEqual(ports);
    };
    const prepare = async () => {
      await lab.onHost(number, `ip address add ${ipv6Of(number)}/64 dev eth0 nodad`);
      await listenOn(lab, number, PORTS);
    };

    beforeAll(async () => {
      await lab.onHost(number, `systemctl is-system-running --wait; mkdir /var/lib/slipway; ${OWNERS_RULES[name]}`);
      await prepare();
      before = await readFirewall(lab, number);
    });
    inOrder();

    test("is found, and is left alone if KeepHostSettings names it", async () => {
      expect(await defences()).toMatchObject({ firewalls: [name], firewallRules: "", secondAddress: ipv6Of(number) });
      await open([PEER], [PEER], {}, { KeepHostSettings: name });
      expect(await readFirewall(lab, number)).toBe(before);
    });

    test("a peer reaches what its role needs, in both address families, and a second run changes nothing", async () => {
      await open([PEER], [PEER]);
      await expectOpen([2379, 6443, 8080, 10_250]);
      await open([PEER], []);
      await expectOpen([6443, 8080, 10_250]);
      await open([], []);
      await expectOpen([6443, 8080]);
      const once = await readFirewall(lab, number);
      await open([], []);
      expect(await readFirewall(lab, number)).toBe(once);
      expect((await defences()).firewallRules).toMatch(/^[0-9a-f]{16}$/);
    });

    test("pods' traffic is forwarded, but only members reach a pod, and a pod reaches little on its host", async () => {
      const podReaches = async (address: string, port: number) => {
        const call = `ip netns exec pod timeout 3 bash -c ': </dev/tcp/${address}/${port}' && echo yes || true`;
        return (await lab.onHost(number, call)) === "yes\n";
      };
      await lab.onHost(number, ADD_POD);
      await lab.onHost(PEER, `ip route replace 100.64.0.0/24 via ${lab.address(number)}`);
      await open([PEER], []);
      expect(await openPorts(lab, PEER, POD, [80])).toEqual([80]);
      expect(await podReaches(lab.address(PEER), 80)).toBe(true);
      const onItsHost = [10_250, 2379, 9999].map((port) => podReaches(lab.address(number), port));
      expect(await Promise.all(onItsHost)).toEqual([true, false, false]);
      await open([], []);
      expect(await openPorts(lab, PEER, POD, [80])).toEqual([]);
    });

    test("closing leaves the owner's rules as they were, those of the running firewall too", async () => {
      for (const _ of [1, 2]) await restoreDefences(stepWith({}));
      expect(await readFirewall(lab, number)).toBe(before);
      await expectOpen([8080]);
      if (name === "firewalld") expect(await lab.onHost(number, "iptables -t nat -S")).toContain("100.64.0.9:80");
    });

    test("lost rules are noticed and put back, and so is a firewall that an image turned off", async () => {
      await open([PEER], [PEER]);
      await lab.onHost(number, `${loseRules}; ${turnOff}`);
      expect(await defences()).toMatchObject({ firewallRules: "damaged", runningFirewalls: [] });
      await open([PEER], [PEER], { "firewalls-to-turn-on": name });
      const ownersPort = name === "ufw" ? [8080] : [];
      await expectOpen([2379, 6443, ...ownersPort, 10_250]);
      await reboot(lab, number);
      await prepare();
      await expectOpen([2379, 6443, ...ownersPort, 10_250]);
    });

    test("closing works when the owner has deleted Slipway's files", async () => {
      await lab.onHost(number, "rm -f /etc/ufw/applications.d/slipway /etc/firewalld/*/slipway-*");
      await restoreDefences(stepWith({}));
      expect(await readFirewall(lab, number)).not.toContain("slipway");
    });

    if (name !== "firewalld") return;
    test("the pods' range stays in a zone of the owner's, and what the owner opens to pods stays open", async () => {
      const change = (options: string) => lab.onHost(number, `firewall-cmd --permanent ${options}`);
      const zoneOfPods = () => lab.onHost(number, "firewall-cmd --get-zone-of-source=100.64.0.0/10");
      await change("--zone=trusted --add-source=100.64.0.0/10");
      await open([], []);
      expect(await zoneOfPods()).toBe("trusted\n");
      await change("--zone=trusted --remove-source=100.64.0.0/10 && firewall-cmd --reload");
      expect((await defences()).firewallRules).toBe("damaged");
      await open([], []);
      expect(await zoneOfPods()).toBe("slipway-pods\n");
      await change("--zone=slipway-pods --add-port=9100/tcp");
      expect((await defences()).firewallRules).not.toBe("damaged");
      await open([PEER], []);
      expect(await change("--zone=slipway-pods --list-ports")).toBe("9100/tcp\n");
      await restoreDefences(stepWith({}));
      expect(await readFirewall(lab, number)).not.toContain("slipway");
    });
  });
});
