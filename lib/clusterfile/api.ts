import ipaddr from "ipaddr.js";
import type { ApiSettings, HostSpec } from "../contracts/types.js";
import { show } from "../messages.js";
import { canBeHost, canonicalAddress, isIpv6 } from "./addresses.js";
import type { Field } from "./field.js";
import type { LocalSource } from "./local-source.js";
import { readOidc } from "./oidc.js";

const VIRTUAL_IP_ADVICE =
  "write one unused address of the masters' network, such as 192.0.2.100, with no port or /prefix";

function readVirtualIp(field: Field, hosts: HostSpec[]): string {
  const text = field.text(VIRTUAL_IP_ADVICE);
  if (!text) return "";
  const refuse = (what: string): string => {
    field.error("INVALID_VIRTUAL_IP", what, VIRTUAL_IP_ADVICE);
    return "";
  };
  const address = canonicalAddress(text);
  // What stands before an `@` may be a password.
  if (!address) return refuse(`${text.includes("@") ? "" : `${show(text)} `}is not an IP address`);
  if (!canBeHost(address) || ["loopback", "linkLocal"].includes(ipaddr.parse(address).range()))
    return refuse(`${address} is not an address at which other machines can reach a host`);
  if (hosts.some((host) => host.address === address || host.ssh?.address === address))
    return refuse(`${address} is the address of a host`);
  // A host that is given by name has no family until the name is resolved.
  if (hosts.some((host) => canonicalAddress(host.address) && isIpv6(host.address) !== isIpv6(address)))
    return refuse(`${address} is not of the hosts' address family`);
  return address;
}

/** Reads `spec.api`. A section that sets nothing counts as absent, so that the file keeps its fingerprint. */
export function readApi(field: Field, hosts: HostSpec[], local: LocalSource | undefined): ApiSettings | undefined {
  // A mistyped key is an error, or applying the file would take away what the cluster's clients rely on.
  const fields = field.section(["virtualIp", "oidc"], { strict: true });
  const oidc = readOidc(fields.oidc, local);
  const api: ApiSettings = { virtualIp: readVirtualIp(fields.virtualIp, hosts), ...(oidc && { oidc }) };
  return Object.values(api).some(Boolean) ? api : undefined;
}
