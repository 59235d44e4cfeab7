import fc from "fast-check";
import ipaddr from "ipaddr.js";
import { expect, test } from "vitest";
import { parseNetworkUses } from "../../../../services/host-agent/observe/probe-host.js";

const LINES = [
  "resolver fe80::1%eth0",
  "address 3: tun0    inet 10.8.0.6 peer 10.8.0.5/32 scope global tun0\\       valid_lft forever",
  "route 100.100.100.100 dev tailscale0 table 52 ",
  "route 10.1.0.0/16 via 192.0.2.1 dev eth0 proto static ",
  "route 192.0.2.0/24 dev eth0 proto kernel scope link src 192.0.2.7 ",
  "route default via 192.0.2.1 dev eth0 ",
  "route blackhole 100.64.0.0/10 ",
  "route local 192.0.2.7 dev eth0 table local proto kernel scope host src 192.0.2.7 ",
];

test("addresses, name servers and the routes that lead somewhere are read", () => {
  expect(parseNetworkUses(LINES.join("\n")).map((use) => Object.values(use).join(" ").trim())).toEqual([
    "resolver fe80::1/128",
    "address 10.8.0.6/32 tun0",
    "route 100.100.100.100/32 tailscale0",
    "route 10.1.0.0/16 eth0 192.0.2.1",
    "network 192.0.2.0/24 eth0",
  ]);
});

test("whatever a host prints, each use has a valid range", () => {
  const word = fc.oneof(
    fc.constantFrom(...LINES.flatMap((line) => line.split(" "))),
    fc.ipV4(),
    fc.ipV6(),
    fc.string(),
  );
  const line = fc.tuple(fc.constantFrom("resolver", "address", "route"), fc.array(word));
  fc.assert(
    fc.property(line, (words) =>
      parseNetworkUses(words.flat().join(" ")).every(({ range }) => ipaddr.isValidCIDR(range)),
    ),
    { seed: 1, numRuns: 500 },
  );
});
