import fc from "fast-check";
import { expect, test } from "vitest";
import { parseAddresses } from "../../../../lib/clusterfile/addresses.js";

test.each([
  ["192.0.2.9, 192.0.2.1 - 192.0.2.2", ["192.0.2.9", "192.0.2.1", "192.0.2.2"]],
  ["192.0.2.1-192.0.2.1", ["192.0.2.1"]],
  ["2001:DB8:0::ffff-[2001:db8::1:0]", ["2001:db8::ffff", "2001:db8::1:0"]],
  ["::ffff:192.0.2.1", ["192.0.2.1"]],
])("%s is written out", (text, addresses) => {
  expect(parseAddresses([text])).toEqual({ addresses, problems: [] });
});

test.each([
  ...["192.0.2.010", "192.0.2", "node-1", "3", "192.0.2.1-9", "192.0.2.9-192.0.2.1", "192.0.2.0/24", "0.0.0.0"].map(
    (text) => [text, "INVALID_ADDRESS"],
  ),
  ["192.0.2.1-2001:db8::1", "INVALID_ADDRESS"],
  ["fe80::1%eth0", "INVALID_ADDRESS"],
  ["2001:db8::1,2001:DB8:0::1", "DUPLICATE_ADDRESS"],
  ["2001:db8::1-2001:db9::", "TOO_MANY_HOSTS"],
  ["10.0.0.1-10.0.30.0,10.1.0.1-10.1.30.0", "TOO_MANY_HOSTS"],
])("%s is refused as %s", (text, code) => {
  expect(parseAddresses([text]).problems).toMatchObject([{ code }]);
});

const nth = (number) => `10.${number >> 16}.${(number >> 8) & 255}.${number & 255}`;
const run = (start, count) => Array.from({ length: count }, (_, index) => start + index);

test("two ranges give each of their addresses once, and a problem only if they overlap", () => {
  const range = fc.tuple(fc.integer({ min: 65_200, max: 65_900 }), fc.integer({ min: 1, max: 300 }));
  const check = (ranges) => {
    const listed = ranges.flatMap(([start, count]) => run(start, count).map(nth));
    const { addresses, problems } = parseAddresses(
      ranges.map(([start, count]) => `${nth(start)}-${nth(start + count - 1)}`),
    );
    expect(addresses).toEqual([...new Set(listed)]);
    expect(problems.map(({ code }) => code)).toEqual(addresses.length < listed.length ? ["DUPLICATE_ADDRESS"] : []);
  };
  fc.assert(fc.property(fc.tuple(range, range), check), { seed: 1 });
});

test("an IPv6 address reads the same in any spelling, its own included", () => {
  const check = (text) => {
    const { addresses } = parseAddresses([text]);
    fc.pre(addresses.length > 0);
    expect(parseAddresses([text.toUpperCase(), ...addresses])).toMatchObject({
      addresses,
      problems: [{ code: "DUPLICATE_ADDRESS" }],
    });
  };
  fc.assert(fc.property(fc.ipV6(), check), { seed: 1 });
});
