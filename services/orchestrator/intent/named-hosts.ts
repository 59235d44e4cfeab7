import { parseAddresses } from "../../../lib/clusterfile/addresses.js";
import type { HostSpec, Login, Problem } from "../../../lib/contracts/types.js";
import { problem } from "../../../lib/errors.js";

export interface NamedHost {
  address: string;
  master: boolean;
}

export function namedHosts(request: { masters: string[]; nodes: string[] }): {
  hosts: NamedHost[];
  problems: Problem[];
} {
  const masters = new Set(parseAddresses(request.masters).addresses);
  const { addresses, problems } = parseAddresses([...request.masters, ...request.nodes]);
  if (addresses.length + problems.length === 0) {
    problems.push(problem({ code: "NO_HOSTS", message: "no host is named", next: "give --masters or --nodes" }));
  }
  return { hosts: addresses.map((address) => ({ address, master: masters.has(address) })), problems };
}

export function plainHost(
  { address, master }: NamedHost,
  ssh: Login | undefined,
  env: Record<string, string>,
): HostSpec {
  return { address, roles: [master ? "master" : "node"], labels: {}, taints: [], hostname: "", env, ssh };
}

/** A host with a private address may also be named by the one for SSH, unless it shares that. */
export function ownAddressOf(named: string, hosts: Pick<HostSpec, "address" | "ssh">[]): string {
  const [host, another] = hosts.filter(({ address, ssh }) => address === named || ssh?.address === named);
  return host && !another ? host.address : named;
}
