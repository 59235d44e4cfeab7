import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { loadSettings } from "../../../../lib/config/settings.js";
import { getClusterResponseCodec } from "../../../../lib/contracts/codecs.js";
import { asError, asWarning } from "../../../../lib/errors.js";
import { packStatus, unpackStatus } from "../../../../services/orchestrator/api/fleet/stored-checks.js";
import { problemChanges } from "../../../../services/orchestrator/watch/problem-events.js";
import { nextTurn } from "../../../../services/orchestrator/watch/scheduled-checks.js";

const disk = (free) => asWarning({ code: "DISK_LOW", host: "h", message: `the disk has ${free} free` });
const drift = (message) => asWarning({ code: "DRIFT", host: "h", message });
const DOWN = asError({ code: "MEMBER_UNREACHABLE", host: "h", message: "no answer" });
const NO_API = asError({ code: "API_UNREACHABLE", message: "no answer" });
const PARTIAL = asWarning({ code: "CHECK_FAILED", message: "some of the checks could not be made" });

/** The events of each check in turn. A check that finds NO_API has not observed the cluster. */
function eventsOf(...checks) {
  let open = [];
  return checks.map((problems) => {
    const changes = problemChanges(open, { problems, status: problems.includes(NO_API) ? undefined : {} });
    open = changes.openProblems;
    return changes.events.map(({ cleared, problem }) => `${cleared ? "-" : "+"}${problem.code}`).join(" ");
  });
}

test("a problem whose figures change is the same problem, and a second drift is another", () => {
  expect(eventsOf([disk("2 GiB")], [disk("900 MiB")], [])).toEqual(["+DISK_LOW", "", "-DISK_LOW"]);
  expect(eventsOf([drift("stopped: a")], [drift("stopped: a, b"), drift("other")])).toEqual(["+DRIFT", "+DRIFT"]);
});

test.each([DOWN, NO_API, PARTIAL])("$code clears none of the problems that it hides", (hiding) => {
  const { code } = hiding;
  expect(eventsOf([disk("1 GiB")], [hiding], [disk("1 GiB")])).toEqual(["+DISK_LOW", `+${code}`, `-${code}`]);
});

test("the turns of many clusters are spread over the interval, and repeat with it", () => {
  const turns = Array.from({ length: 500 }, (_, index) => nextTurn(`c${index}`, 1e12, 300_000));
  const inTenth = (tenth) => turns.filter((turn) => Math.floor((turn - 1e12) / 30_000) === tenth).length;
  for (let tenth = 0; tenth < 10; tenth++) expect(inTenth(tenth)).toBeGreaterThan(25);
  expect(nextTurn("c0", turns[0], 300_000)).toBe(turns[0] + 300_000);
});

test("a status that is too large for NATS is stored with its first problems", () => {
  const problems = Array.from({ length: 600 }, (_, index) =>
    asError({ code: "X", message: String(index), output: randomBytes(2_000).toString("base64") }),
  );
  const status = packStatus(getClusterResponseCodec.create({ name: "c", problems }));
  const kept = unpackStatus({ status }).problems;
  expect([status.length < 2 ** 19, kept.length > 100]).toEqual([true, true]);
  expect(kept).toEqual(problems.slice(0, kept.length));
});

test.each(["5", "5 minutes", "-1m", "2d", ""])("%j is no interval of checks", (checkEvery) => {
  expect(() => loadSettings({ checkEvery })).toThrow("such as 5m");
});
