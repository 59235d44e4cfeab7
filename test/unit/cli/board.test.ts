import { expect, test } from "vitest";
import { Board } from "../../../cli/output/progress.js";
import { codec } from "../../../lib/contracts/codec.js";
import { operationCodec, operationEventCodec } from "../../../lib/contracts/codecs.js";
import type { EventType, PlanSummary } from "../../../lib/contracts/types.js";

const at = (seconds: number) => new Date(seconds * 1000).toISOString();
const roomy = { columns: 80, rows: 24 };

function boardOf(hostCount: number, phases = ["rootfs", "join-worker"]) {
  const hosts = Array.from({ length: hostCount }, (_, index) => `2001:db8::${index + 1}`);
  const steps = phases.flatMap((phase) => hosts.map((host) => ({ phase, host })));
  const plan = codec<PlanSummary>("PlanSummary").create({ steps });
  const board = new Board(operationCodec.create({ workflow: "apply", cluster: "dock", startedAt: at(0), plan }));
  const record = (type: EventType, phase = "", host = "", seconds = 0, rollback = false) =>
    board.record(
      operationEventCodec.create({ type, phase, host, step: `${phase}/${host}`, time: at(seconds), rollback }),
    );
  return { board, hosts, record };
}

test("shows each running host under its phase, with bytes and time left for a transfer", () => {
  const { board, hosts, record } = boardOf(2);
  for (const host of hosts) record("EVENT_TYPE_STEP_STARTED", "rootfs", host);
  record("EVENT_TYPE_STEP_SUCCEEDED", "rootfs", hosts[0], 60);
  record("EVENT_TYPE_STEP_STARTED", "join-worker", hosts[0], 60);
  board.recordTransfer({
    phase: "rootfs",
    host: "2001:db8::2",
    sentBytes: 2 ** 28,
    totalBytes: 2 ** 30,
    secondsLeft: 95,
  });
  expect(board.render(roomy, 65_000)).toEqual([
    "1/4 steps, 1m05s: apply dock",
    "  rootfs: 1/2 done, 1 running",
    "    2001:db8::2  256 MiB of 1.0 GiB, 1m35s left",
    "  join-worker: 0/2 done, 1 running",
    "    2001:db8::1  5s",
  ]);
});

test("a phase is ticked off only when every host is through it", () => {
  const { hosts, record } = boardOf(2);
  for (const host of hosts) record("EVENT_TYPE_STEP_STARTED", "rootfs", host);
  expect(record("EVENT_TYPE_STEP_SUCCEEDED", "rootfs", hosts[0], 3)).toEqual([]);
  expect(record("EVENT_TYPE_STEP_FAILED", "rootfs", hosts[1], 4)[0]).toContain("2001:db8::2 rootfs: failed");
  expect(record("EVENT_TYPE_STEP_SUCCEEDED", "rootfs", hosts[1], 9)).toEqual(["✓ rootfs (2 steps, 9s)"]);
});

test("a rollback is not counted as progress, and a resume drops the steps that were cut off", () => {
  const { board, hosts, record } = boardOf(1);
  record("EVENT_TYPE_STEP_STARTED", "join-worker", hosts[0]);
  record("EVENT_TYPE_STEP_SUCCEEDED", "rootfs", hosts[0], 1, true);
  record("EVENT_TYPE_RESUMED");
  expect(board.render(roomy, 0)).toEqual(["0/2 steps, 0s: apply dock"]);
});

test.each([roomy, { columns: 20, rows: 9 }, { columns: 5, rows: 3 }])(
  "500 hosts fit $columns columns and $rows rows",
  (window) => {
    const phases = ["rootfs", "container-runtime", "join-worker"];
    const { board, hosts, record } = boardOf(500, phases);
    for (const [index, host] of hosts.entries()) record("EVENT_TYPE_STEP_STARTED", phases[index % 3], host);
    const lines = board.render(window, 0);
    expect(lines.length).toBeLessThan(window.rows);
    expect(Math.max(...lines.map((line) => line.length))).toBeLessThan(window.columns);
    if (window === roomy) expect(lines.filter((line) => /and 16\d more/.test(line))).toHaveLength(3);
  },
);
