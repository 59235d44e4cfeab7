import { isIP } from "node:net";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import { formatTaint } from "../../../../lib/clusterfile/taints.js";
import type { HostSpec, Login } from "../../../../lib/contracts/types.js";
import { digestOf } from "../../../../lib/digest.js";
import { hostPort } from "../../../../lib/network.js";
import { envList, type Fields, given } from "./fields.js";

interface Group {
  ips: string[];
  privateIps: string[];
  settings: Fields;
}

const jumpOf = ({ user, address, port }: Login): string => `${user}@${hostPort(address, port)}`;

/** The way in, without the credentials. */
export function loginFields(login: Login | undefined, shared?: Login): Fields {
  const fieldsOf = (each: Login | undefined): Fields => ({
    user: each?.user,
    port: each?.port,
    bastion: each?.bastions.length ? each.bastions.map(jumpOf) : shared && "none",
    hostKeyPolicy: each?.strictHostKeys ? "strict" : shared && "trust-on-first-use",
  });
  const inherited = shared ? fieldsOf(shared) : {};
  const differs = ([name, value]: [string, unknown]): boolean =>
    JSON.stringify(value) !== JSON.stringify(inherited[name]);
  return given(Object.fromEntries(Object.entries(fieldsOf(login)).filter(differs)));
}

/** Hosts with the same settings share an entry. */
export function hostGroups(hosts: HostSpec[], shared: Login | undefined): Fields[] {
  const groups = new Map<string, Group>();
  const masterFirst = (host: HostSpec): number => Number(!isMaster(host));
  for (const { address, ssh, roles, labels, taints, env } of hosts.toSorted(
    (a, b) => masterFirst(a) - masterFirst(b),
  )) {
    const outer = ssh && isIP(ssh.address) ? ssh.address : address;
    const settings = {
      roles,
      ssh: loginFields(ssh ?? shared, shared),
      env: envList(env),
      labels,
      taints: taints.map(formatTaint),
    };
    const key = digestOf([settings, outer === address]);
    const group: Group = groups.get(key) ?? { ips: [], privateIps: [], settings };
    groups.set(key, group);
    group.ips.push(outer);
    if (outer !== address) group.privateIps.push(address);
  }
  return [...groups.values()].map(({ settings, ...addresses }) => given({ ...addresses, ...settings }));
}
