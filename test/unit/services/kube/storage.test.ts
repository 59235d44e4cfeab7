import fc from "fast-check";
import { expect, test } from "vitest";
import { parseMetadAddress } from "../../../../lib/cluster/storage-goal.js";
import { sizeFaults } from "../../../../services/kube/storage/database/check-placement.js";
import { flagIn } from "../../../../services/kube/storage/nebula/index.js";
import { ACROSS_ZONES, MetaModel, WITHIN_ZONES } from "../../../support/nebula/meta-model.js";

test.each([
  ["exec nebula-storaged --flagfile=a.conf --addrs=m-0:9559,m-1:9559 --daemonize=false", "m-0:9559,m-1:9559"],
  ['nebula-storaged --addrs="m.$(NS).svc:9559";', "m.graph.svc:9559"],
  ["nebula-storaged -addrs m.${NS}:1,$UNSET", "m.graph:1,$UNSET"],
  ["--addrs=127.0.0.1:9559\n# --addrs=commented\nnebula-storaged --addrs=last", "last"],
  ["nebula-storaged --addrs --other", "true"],
  ["# --addrs=commented\n--addrs_more=x --no-addrs=y", undefined],
])("the flag in %j is %s", (text, value) => {
  expect(flagIn(text, "addrs", { NS: "graph" })).toBe(value);
});

test.each([
  ["metad", { address: "metad", port: 9559 }],
  [" m-0.m.svc:1 ", { address: "m-0.m.svc", port: 1 }],
  ["[fd00::1]:9560", { address: "fd00::1", port: 9560 }],
  ...["", "m:0", "m:65536", "m:x", "http://m", "$(M):9559"].map((text) => [text, undefined]),
])("the address %j", (text, address) => {
  expect(parseMetadAddress(text)).toEqual(address);
});

test("a scale-in is refused exactly when metad's balancer would refuse it", () => {
  const layouts = fc.record({
    zones: fc.oneof(
      fc.array(fc.constant(""), { minLength: 2, maxLength: 7 }),
      fc.array(fc.constantFrom("a", "b", "c"), { minLength: 2, maxLength: 7 }),
    ),
    replicaFactor: fc.integer({ min: 1, max: 3 }),
    target: fc.integer({ min: 1, max: 6 }),
  });
  const agrees = ({ zones, replicaFactor, target }) => {
    const [metad, hosts] = [new MetaModel(), zones.map((_, ordinal) => `s-${ordinal}:9779`)];
    for (const [ordinal, zone] of zones.entries())
      metad.addHosts([hosts[ordinal]], zone, zones.indexOf(zone) === ordinal);
    for (const host of hosts) metad.heartbeat(host);
    fc.pre(target < hosts.length && new Set(metad.hosts.values()).size >= replicaFactor);
    const job = {
      type: zones[0] ? WITHIN_ZONES : ACROSS_ZONES,
      paras: hosts.slice(target).map((host) => host.replace(/(.*):/, '"$1":')),
    };
    const moves = metad.planMoves(job, metad.createSpace("s", 6, replicaFactor));
    const eligible = zones.map((zone, ordinal) => ({ ordinal, zone, online: true }));
    expect(sizeFaults({ name: "s", replicaFactor, eligible, partitions: [] }, target).length === 0).toBe(
      moves !== undefined,
    );
  };
  fc.assert(fc.property(layouts, agrees), { seed: 8, numRuns: 300 });
});
