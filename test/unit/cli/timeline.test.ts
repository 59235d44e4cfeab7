import { expect, test } from "vitest";
import { criticalPath, timelineOf } from "../../../cli/console/page/timeline.js";
import { renderTimeline } from "../../../cli/timeline/render-timeline.js";

const event = (second, type, host = "", phase = "", message = "") => ({
  ...{ type: `EVENT_TYPE_${type}`, time: new Date(second * 1000).toISOString(), host, phase },
  ...{ step: phase && `${phase} ${host}`, subject: "", rollback: false, problems: message ? [{ message }] : [] },
});
const step = (host, phase, start, end) => [
  event(start, "STEP_STARTED", host, phase),
  event(end, "STEP_SUCCEEDED", host, phase),
];
const inOrder = (...events) => events.flat().sort((a, b) => a.time.localeCompare(b.time));
const brief = (bars) =>
  bars.map(({ host, phase, start, end, outcome }) => [host, phase, start / 1000, end / 1000, outcome]);

test("each try is a bar, and the time for which an operation stood still is cut out", () => {
  const { bars, lengthMs, resumptions } = timelineOf([
    event(0, "STEP_STARTED", "a", "rootfs"),
    event(2, "STEP_RETRIED", "a", "rootfs", "lost"),
    event(3, "STEP_STARTED", "b", "rootfs"),
    event(603, "RESUMED"),
    event(603, "STEP_STARTED", "a", "rootfs"),
    event(604, "STEP_STARTED", "b", "rootfs"),
    event(607, "STEP_FAILED", "a", "rootfs", "full"),
  ]);
  expect(brief(bars)).toEqual([
    ["a", "rootfs", 0, 2, "retried"],
    ["a", "rootfs", 2, 3, "interrupted"],
    ["b", "rootfs", 3, 3, "interrupted"],
    ["a", "rootfs", 3, 7, "failed"],
    ["b", "rootfs", 4, 7, "running"],
  ]);
  expect([lengthMs, resumptions, bars[3].problem]).toEqual([7_000, [{ at: 3_000, idleMs: 600_000 }], "full"]);
});

test("the critical path crosses to the host that another waited for", () => {
  const { bars } = timelineOf(
    inOrder(
      step("master", "rootfs", 0, 4),
      step("worker", "rootfs", 0, 2),
      step("master", "init", 4, 10),
      step("worker", "join-worker", 10, 15),
      step("master", "node-settings", 10, 11),
    ),
  );
  expect(criticalPath(bars).map(({ host, phase }) => `${host} ${phase}`)).toEqual([
    "master rootfs",
    "master init",
    "worker join-worker",
  ]);
});

test("what a host or a user said stays text, and the page loads nothing", () => {
  const hostile = `"><img src=//x onerror='1'></title><script>`;
  const operation = { id: "1", cluster: hostile, workflow: "apply", state: "OPERATION_STATE_FAILED", startedAt: "" };
  const events = [event(0, "STEP_STARTED", hostile, hostile), event(1, "STEP_FAILED", hostile, hostile, hostile)];
  const page = renderTimeline(operation, timelineOf(events.map((each) => ({ ...each, subject: hostile }))));
  expect(page).toContain("&#34;&#62;&#60;img src=//x");
  expect([page.match(/<img|<link/g), page.match(/<script/g), page.match(/<\/title/g)]).toEqual([
    null,
    ["<script"],
    ["</title"],
  ]);
  expect(page).toContain("default-src 'none'");
  expect(renderTimeline(operation, timelineOf([]))).not.toContain("NaN");
});

const pageOf = (...events) =>
  renderTimeline(
    { id: "1", cluster: "c", workflow: "apply", state: "", startedAt: "" },
    timelineOf(inOrder(...events)),
  );

test.each([
  [[2, 4], "3s"],
  [[2, 4, 9], "4s"],
])("steps of %j seconds have a median of %s", (lengths, median) => {
  const page = pageOf(...lengths.map((seconds, host) => step(`host${host}`, "rootfs", 0, seconds)));
  expect(page.match(/rootfs<td>[^<]*<td>([^<]*)/)[1]).toBe(median);
});

test("thirty phases have thirty hues", () => {
  const page = pageOf(
    ...Array.from({ length: 30 }, (_, index) => step("a", `phase${index}`, 2 * index, 2 * index + 1)),
  );
  expect(new Set(page.match(/--hue:\d+/g)).size).toBe(30);
});
