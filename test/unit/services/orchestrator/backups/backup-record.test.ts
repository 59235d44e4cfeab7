import { expect, test } from "vitest";
import { backupRecordCodec } from "../../../../../lib/contracts/codecs.js";
import { judgeBackups, nextAttemptAt } from "../../../../../services/orchestrator/backups/backup-record.js";

const START = Date.parse("2026-01-01T00:00:00Z");
const at = (minute) => new Date(START + minute * 60_000).toISOString();
const everySixHours = (fields) => ({ everySeconds: 21_600, stored: backupRecordCodec.create(fields) });

test.each([
  ["never tried", {}, undefined],
  ["succeeded", { lastAttemptAt: at(0) }, 360],
  ["failed once", { lastAttemptAt: at(0), attempts: 1 }, 1],
  ["failed three times", { lastAttemptAt: at(0), attempts: 3 }, 4],
  ["failed for weeks", { lastAttemptAt: at(0), attempts: 5_000 }, 15],
  ["run under a clock that was a year ahead", { lastAttemptAt: at(525_600) }, undefined],
])("a schedule that has %s is next due at the right minute, or at once", (_, fields, minute) => {
  expect(nextAttemptAt(everySixHours(fields), START)).toBe(minute ? Date.parse(at(minute)) : 0);
});

const good = { lastGood: { createdAt: at(0) }, since: at(-9_000) };
const failure = [{ code: "BUCKET_UNREACHABLE", message: "no answer" }];

test.each([
  [good, 420, []],
  [good, 421, ["BACKUP_OVERDUE"]],
  [{ ...good, failure }, 361, ["BACKUP_FAILED"]],
  [{ since: at(-61), failure }, 0, ["BACKUP_FAILED", "BACKUP_OVERDUE"]],
  [{}, 60, []],
  [{}, 61, ["BACKUP_OVERDUE"]],
])("with the record %j, status at minute %d reports %j", (fields, minute, codes) => {
  const problems = judgeBackups("c", everySixHours(fields), { appliedAt: at(0), now: Date.parse(at(minute)) });
  expect(problems.map(({ code }) => code)).toEqual(codes);
});
