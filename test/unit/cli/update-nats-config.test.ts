import fc from "fast-check";
import { expect, test } from "vitest";
import { accountsFor } from "../../../cli/credentials/nats-config.js";
import { updateNatsConfig } from "../../../cli/credentials/update-nats-config.js";

const configOf = ({ pools, routes, host }) => ({
  host,
  port: 4222,
  accounts: accountsFor(pools, (user) => `hash of ${user}`),
  ...(routes.length > 1 && { cluster: { host, routes: routes.map((name) => `tls://route:secret@${name}:6222`) } }),
});
const deployments = fc.record({
  pools: fc.subarray(["a", "b", "c"], { minLength: 1 }),
  routes: fc.subarray(["one", "two", "three"]),
  host: fc.constantFrom(undefined, "127.0.0.1"),
});
const inAnyOrder = (text) =>
  JSON.parse(text, (_key, value) =>
    Array.isArray(value) ? value.sort((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b))) : value,
  );

test("an updated file has what a new one would, beside the owner's entries, and a second update changes nothing", () => {
  const owners = fc.dictionary(fc.stringMatching(/^own_[a-z]{1,5}$/), fc.jsonValue({ maxDepth: 2 }), { maxKeys: 3 });
  fc.assert(
    fc.property(deployments, deployments, owners, fc.constantFrom(0, 2), (before, after, own, indent) => {
      const [former, wanted] = [configOf(before), configOf(after)];
      const updated = updateNatsConfig(
        "nats.conf",
        JSON.stringify({ ...former, ...own }, undefined, indent),
        former,
        wanted,
      );
      expect(inAnyOrder(updated)).toEqual(inAnyOrder(JSON.stringify({ ...wanted, ...own })));
      expect(updateNatsConfig("nats.conf", updated, wanted, wanted)).toBe(updated);
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("an entry that the owner deleted stays out, and the owner's `listen` is not contradicted", () => {
  const text = "listen: 192.0.2.1:4222 # ours\njetstream {}\n";
  const former = { port: 4222, jetstream: { sync_interval: "always" } };
  expect(updateNatsConfig("nats.conf", text, former, { ...former, host: "127.0.0.1" })).toBe(text);
});
