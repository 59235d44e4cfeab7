import type { OperationEvent, Transfer } from "../../lib/contracts/types.js";
import { enumWord, formatBytes, formatDuration } from "../output/text.js";

export function describeEvent(event: OperationEvent): string {
  const step = [event.host || event.subject || "cluster", event.rollback && "rollback", event.phase]
    .filter(Boolean)
    .join(" ");
  const cause = event.problems.map(({ message }) => message).join("; ");
  const took = formatDuration(event.durationMs);
  switch (event.type) {
    case "EVENT_TYPE_STEP_STARTED":
      return `${step}: started`;
    case "EVENT_TYPE_STEP_RETRIED":
      return `${step}: trying again${cause && `: ${cause}`}`;
    case "EVENT_TYPE_STEP_SUCCEEDED":
      return `${step}: done in ${took}`;
    case "EVENT_TYPE_STEP_FAILED":
      return `${step}: failed after ${took}${cause && `: ${cause}`}`;
    case "EVENT_TYPE_STEP_CANCELLED":
      return `${step}: cancelled after ${took}`;
    case "EVENT_TYPE_ROLLED_BACK":
      return `${event.host || "cluster"}: rolled back`;
    case "EVENT_TYPE_ENDED":
      return `operation ${enumWord(event.state)}`;
    default:
      return `operation ${enumWord(event.type)}${event.caller && ` by ${event.caller}`}`;
  }
}

export function timeStamp(time: string): string {
  return time.replace(/\.\d+/, "");
}

export function eventLine(event: OperationEvent): string {
  return `${timeStamp(event.time)} ${describeEvent(event)}`;
}

export function describeTransfer({ sentBytes, totalBytes, secondsLeft, status }: Transfer): string {
  if (status) return status;
  const left = secondsLeft > 0 ? `, ${formatDuration(secondsLeft * 1000)} left` : "";
  return `${formatBytes(sentBytes)} of ${formatBytes(totalBytes)}${left}`;
}
