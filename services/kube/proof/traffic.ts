import ipaddr from "ipaddr.js";
import { renderScript, type ScriptVariables } from "../../../lib/hosts/render-script.js";
import type { Script } from "../../../lib/steps/step.js";

/** The probe's status names a container that has no process on the host, as after a reboot. */
export const ABSENT = "absent";

export interface Unreached {
  address: string;
  /** The host's route to the address, as `ip route get` prints it. */
  route: string;
  /** The host's tunnels, as `ip -details link` prints them. */
  links: string[];
}

export interface PacketSizes {
  address: string;
  /** The sending pod's MTU towards `address`, after any path MTU discovery. */
  mtu: number;
  /** The largest packet that was answered. 0 if even a small one was not, as behind a firewall that drops ICMP. */
  largestBytes: number;
}

export interface Lookup {
  server: string;
  /** Empty if the pod has no search domain for Services. */
  name: string;
  isAnswered: boolean;
  /** Empty if the reply has the expected address. */
  fault: string;
}

const LONGEST_TIMEOUT_SECONDS = 5;
const DNS_HEADER_BYTES = 12;
const RECORD_TYPES = { ipv4: 1, ipv6: 28 };
const DNS_ERRORS = ["no record", "FORMERR", "SERVFAIL", "NXDOMAIN", "NOTIMP", "REFUSED"];
// Only `wg` shows a WireGuard link's port, and few hosts have it. These are the defaults of Flannel, Calico and Cilium.
const WIREGUARD_PORTS: Record<string, number> = { "flannel-wg-v6": 51_821, "wg-v6.cali": 51_821, cilium_wg0: 51_871 };
const USUAL_WIREGUARD_PORT = 51_820;

/** Sends packets from one pod, through scripts on its host. With no `containerId`, the host itself sends them. */
export class Traffic {
  // Rules and routes often appear a moment after a pod, so the first attempts time out quickly.
  private timeoutSeconds = 1;

  constructor(private readonly run: (script: Script) => Promise<string>) {}

  /** Returns the first address from which no TCP answer comes back. */
  async findUnreached(
    containerId: string,
    addresses: string[],
    port: number,
  ): Promise<Unreached | typeof ABSENT | undefined> {
    const lines = await this.inPod("reach-pods.sh", "calling other pods", containerId, { addresses, port });
    const [verdict, address = "", route = "", ...links] = lines;
    if (verdict === "reached") return undefined;
    this.waitLonger();
    return verdict === ABSENT ? ABSENT : { address, route, links: links.filter(Boolean) };
  }

  /** Sends a packet of the pod's full MTU to each address, and where that is lost, finds the largest size that is not. */
  async measurePackets(containerId: string, addresses: string[], port: number): Promise<PacketSizes[] | typeof ABSENT> {
    const variables = { addresses, port };
    const [verdict, ...lines] = await this.inPod("send-full-size.sh", "sending large packets", containerId, variables);
    if (verdict === ABSENT) return ABSENT;
    return addresses.map((address) => {
      const [, mtu = 0, largest = 0] = lines.find((line) => line.startsWith(`${address} `))?.split(" ") ?? [];
      return { address, mtu: Number(mtu), largestBytes: Number(largest) };
    });
  }

  /** Asks `at`, or else the pod's own name server, for the API's Service, whose address is `expected`. */
  async lookUp(containerId: string, expected: string, at = ""): Promise<Lookup | typeof ABSENT> {
    const variables = { server: at, record_type: RECORD_TYPES[ipaddr.parse(expected).kind()] };
    const lines = await this.inPod("ask-dns.sh", "asking the cluster's DNS", containerId, variables);
    const [verdict, server = "", name = "", reply = ""] = lines;
    if (verdict === ABSENT) return ABSENT;
    const fault = faultOfReply(Buffer.from(reply, "base64"), expected);
    if (fault) this.waitLonger();
    return { server, name, isAnswered: reply !== "", fault };
  }

  private waitLonger(): void {
    this.timeoutSeconds = Math.min(this.timeoutSeconds + 1, LONGEST_TIMEOUT_SECONDS);
  }

  private async inPod(file: string, title: string, containerId: string, variables: ScriptVariables): Promise<string[]> {
    const files = ["enter-pod.sh", file].map((name) => `services/kube/proof/${name}`);
    const text = renderScript(files, { ...variables, container_id: containerId, timeout_seconds: this.timeoutSeconds });
    return (await this.run({ title, text })).split("\n");
  }
}

/** An address record ends in its length and the address, so the names before it need no decoding. */
export function faultOfReply(reply: Buffer, expected: string): string {
  if (reply.length < DNS_HEADER_BYTES) return "no answer";
  const [code, answers] = [reply.readUInt8(3) & 0xf, reply.readUInt16BE(6)];
  if (code !== 0 || answers === 0) return DNS_ERRORS[code] ?? `error ${code}`;
  const address = ipaddr.parse(expected).toByteArray();
  return reply.includes(Buffer.from([0, address.length, ...address]), DNS_HEADER_BYTES) ? "" : "another address";
}

function describeTunnel(link: string): { name: string; carrier: string } {
  const name = /^\d+: ([^:@]+)/.exec(link)?.[1] ?? "";
  const [, kind, port] = / (vxlan|geneve) .*?dstport (\d+)/.exec(link) ?? [];
  if (port) return { name, carrier: `UDP port ${port} (${kind === "vxlan" ? "VXLAN" : "Geneve"}, on ${name})` };
  if (link.includes(" wireguard "))
    return { name, carrier: `UDP port ${WIREGUARD_PORTS[name] ?? USUAL_WIREGUARD_PORT} (WireGuard, on ${name})` };
  return { name, carrier: link.includes(" ipip ") ? `IP protocol 4 (IP-in-IP, on ${name})` : "" };
}

/** Guesses what blocks the packets from how this host routes them. `between` names the two nodes. */
export function likelyCause({ route, links }: Unreached, between: string): { cause: string; next: string } {
  const device = / dev (\S+)/.exec(route)?.[1];
  const tunnels = links.map(describeTunnel).filter(({ carrier }) => carrier);
  // Cilium's route names a link of its own, from which its programs pass packets to the tunnel.
  const tunnel =
    tunnels.find(({ name }) => name === device) ??
    tunnels.find(({ name }) => name.startsWith("cilium") && device?.startsWith("cilium"));
  if (tunnel) {
    return {
      cause: `${tunnel.carrier} is probably blocked between ${between}`,
      next: "allow it in both directions, in the hosts' firewalls and in the network between them",
    };
  }
  if (!device)
    return { cause: "the host has no route to that pod", next: "read the log of the pod network's pod on this node" };
  return {
    cause: `the host routes it through ${device} with no tunnel, so packets with pods' addresses are probably dropped between ${between}`,
    next: "let both hosts forward them (see `iptables -S FORWARD` and `ip route`), and the network between them carry them",
  };
}
