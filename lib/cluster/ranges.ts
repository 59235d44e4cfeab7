import ipaddr from "ipaddr.js";

export interface Range {
  text: string;
  ipv6: boolean;
  contains(address: string): boolean;
}

export const RANGES_ADVICE = "write one such as 100.64.0.0/10, or an IPv4 and an IPv6 one with a comma between them";

function parseRange(text: string): Range | undefined {
  if (!ipaddr.IPv4.isValidCIDRFourPartDecimal(text) && !ipaddr.IPv6.isValidCIDR(text)) return undefined;
  const range = ipaddr.parseCIDR(text);
  const ipv6 = text.includes(":");
  return { text, ipv6, contains: (address) => address.includes(":") === ipv6 && ipaddr.parse(address).match(range) };
}

/** Parses one CIDR range, or one of each address family, as kubeadm accepts them. */
export function parseRanges(text: string): Range[] | undefined {
  const parts = text.split(",", 3);
  const ranges = parts.flatMap((part) => parseRange(part.trim()) ?? []);
  return new Set(ranges.map(({ ipv6 }) => ipv6)).size === parts.length ? ranges : undefined;
}
