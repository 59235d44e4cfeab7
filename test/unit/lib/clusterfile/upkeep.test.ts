import fc from "fast-check";
import { expect, test } from "vitest";
import { DAYS, isWindowOpen } from "../../../../lib/cluster/maintenance-window.js";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { renderClusterfile } from "../../../../services/orchestrator/cluster/export/render-clusterfile.js";
import { seeded } from "../../../support/seeded.js";

const HEAD = "apiVersion: sealer.io/v2\nkind: Cluster\nmetadata: {name: c}\nspec:\n  image: k:1\n";
const parsed = (text) => parseClusterfile("f", Buffer.from(text));
const withUpkeep = (upkeep) => parsed(`${HEAD}  hosts: [{ips: [192.0.2.1], roles: [master]}]\n  upkeep: ${upkeep}\n`);
const windowOf = (text) => withUpkeep(`{repair: true, window: ${text}}`).spec.upkeep.window;

const timeOfDay = fc.nat(24 * 60 - 1).map((minutes) => new Date(minutes * 60_000).toISOString().slice(11, 16));
const windows = fc.record({
  days: fc.subarray([...DAYS], { minLength: 1 }),
  from: timeOfDay,
  to: timeOfDay,
  timeZone: fc.constantFrom("", "Europe/Berlin", "Asia/Kathmandu"),
});
const runs = { seed: seeded("upkeep").below(2 ** 31), numRuns: 30 };

test("a file that turns no task on has no upkeep", () => {
  expect(withUpkeep("{repair: false, window: {from: 2:00, to: 3:00}}")).toMatchObject({
    problems: [],
    spec: { upkeep: undefined },
  });
});

test.each([
  ["{repair: true}", "MISSING_FIELD", "spec.upkeep.window is missing"],
  ["{renewCertificate: true}", "UNKNOWN_FIELD", "renewCertificate"],
  ["{repair: true, window: {from: 02:00}}", "MISSING_FIELD", "window.to is missing"],
  ["{repair: true, window: {from: 2am, to: 03:00}}", "INVALID_UPKEEP", "window.from cannot be"],
  ["{repair: true, window: {from: 02:00, to: 24:00}}", "INVALID_UPKEEP", "window.to cannot be"],
  ["{repair: true, window: {from: 02:00, to: 03:00, days: []}}", "INVALID_UPKEEP", "days is empty"],
  ["{repair: true, window: {from: 02:00, to: 03:00, days: [mon-fri]}}", "INVALID_UPKEEP", "days[0] cannot be"],
  ["{repair: true, window: {from: 02:00, to: 03:00, timeZone: Mars/Base}}", "INVALID_UPKEEP", "not a time zone"],
])("%s is refused", (upkeep, code, message) => {
  expect(withUpkeep(upkeep).problems).toMatchObject([{ code, line: 7, message: expect.stringContaining(message) }]);
});

test("any window is read as it was written, and survives an export", () => {
  const survives = (window) => {
    const upkeep = { renewCertificates: true, repair: false, window };
    const { spec } = withUpkeep(JSON.stringify(upkeep));
    expect([spec.upkeep, parsed(renderClusterfile(spec, [])).spec.upkeep]).toEqual([upkeep, upkeep]);
  };
  fc.assert(fc.property(windows, survives), runs);
});

// 2030-01-06 is a Sunday, and Berlin's clocks go forward on 2030-03-31.
test.each([
  ["{from: 2:00, to: 5:00}", "2030-01-06T02:00Z", true],
  ["{from: 2:00, to: 5:00}", "2030-01-06T05:00Z", false],
  ["{from: 2:00, to: 5:00}", "2030-01-06T20:00Z", false],
  ["{days: Sun, from: 22:00, to: 02:00}", "2030-01-06T01:00Z", false],
  ["{days: Sun, from: 22:00, to: 02:00}", "2030-01-06T23:00Z", true],
  ["{days: Sun, from: 22:00, to: 02:00}", "2030-01-07T00:30Z", true],
  ["{days: Sun, from: 22:00, to: 02:00}", "2030-01-07T23:00Z", false],
  ["{days: sun, from: 00:00, to: 00:00}", "2030-01-06T23:59Z", true],
  ["{days: sun, from: 00:00, to: 00:00}", "2030-01-07T00:00Z", false],
  ["{days: mon, from: 00:00, to: 01:00, timeZone: Europe/Berlin}", "2030-01-06T23:30Z", true],
  ["{from: 04:00, to: 05:00, timeZone: Europe/Berlin}", "2030-03-30T02:30Z", false],
  ["{from: 04:00, to: 05:00, timeZone: Europe/Berlin}", "2030-03-31T02:30Z", true],
])("whether the window %s is open at %s is %s", (window, time, expected) => {
  expect(isWindowOpen(windowOf(window), new Date(time))).toBe(expected);
});
