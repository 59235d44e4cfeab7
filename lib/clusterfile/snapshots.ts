import type { SnapshotSettings } from "../contracts/types.js";
import { parseDuration } from "../time/duration.js";
import type { Field } from "./field.js";
import { show } from "./report.js";

const USUAL_KEPT = 7;
const YEAR_SECONDS: number = 365 * 86_400;
const INTERVAL_ADVICE = "write a time from 1m to 1y, such as 6h";

export function readSnapshots(field: Field): SnapshotSettings | undefined {
  // A mistyped key must not pass for a cluster that has backups.
  const { every, keep, folder } = field.section(["every", "keep", "folder"], { strict: true });
  if (!field.given) return undefined;
  const [interval, count, path] = [every.requiredText(INTERVAL_ADVICE), keep.text(), folder.text()];
  const everySeconds = parseDuration(interval) ?? 0;
  if (interval && (everySeconds < 60 || everySeconds > YEAR_SECONDS))
    every.error("INVALID_SNAPSHOTS", `cannot be ${show(interval)}`, INTERVAL_ADVICE);
  if (count && !/^[1-9]\d{0,3}$/.test(count))
    keep.error("INVALID_SNAPSHOTS", `cannot be ${show(count)}`, "write a number from 1 to 9999");
  if (path && (!path.startsWith("/") || /\p{Cc}/u.test(path)))
    folder.error("INVALID_PATH", `${show(path)} is not an absolute path`, "write one such as /var/backups/etcd");
  return { everySeconds, keep: Number(count) || USUAL_KEPT, folder: path };
}
