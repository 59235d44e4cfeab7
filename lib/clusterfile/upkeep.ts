import { DAYS, wallClockIn } from "../cluster/maintenance-window.js";
import type { MaintenanceWindow, UpkeepSettings } from "../contracts/types.js";
import { findIgnoringCase, show } from "../messages.js";
import type { Field } from "./field.js";

const TIME_ADVICE = 'write a time of day from "00:00" to "23:59"';
const ZONE_ADVICE = "write a name such as Europe/Berlin, or leave it out for UTC";

function readTimeOfDay(field: Field): string {
  const text = field.requiredText(TIME_ADVICE, TIME_ADVICE);
  if (text && !/^([01]?\d|2[0-3]):[0-5]\d$/.test(text))
    field.error("INVALID_UPKEEP", `cannot be ${show(text)}`, TIME_ADVICE);
  return text.padStart("HH:MM".length, "0");
}

function readDays(field: Field): string[] {
  const advice = `use ${DAYS.join(", ")}, or leave the field out for every day`;
  const named = field.list().map((item) => {
    const text = item.text(advice);
    const day = findIgnoringCase(text, DAYS);
    if (!day) item.error("INVALID_UPKEEP", `cannot be ${show(text)}`, advice);
    return day;
  });
  // An empty list is stored as every day, which is the opposite of what it says.
  if (field.node?.kind === "list" && named.length === 0) field.error("INVALID_UPKEEP", "is empty", advice);
  return DAYS.filter((day) => named.includes(day));
}

function readTimeZone(field: Field): string {
  const text = field.text(ZONE_ADVICE);
  try {
    if (text) wallClockIn(text);
  } catch {
    field.error("INVALID_UPKEEP", `${show(text)} is not a time zone`, ZONE_ADVICE);
  }
  return text;
}

function readWindow(field: Field): MaintenanceWindow | undefined {
  const { days, from, to, timeZone } = field.section(["days", "from", "to", "timeZone"], { strict: true });
  if (!field.given) return undefined;
  return { days: readDays(days), from: readTimeOfDay(from), to: readTimeOfDay(to), timeZone: readTimeZone(timeZone) };
}

/** Returns undefined unless the file turns a task on. */
export function readUpkeep(field: Field): UpkeepSettings | undefined {
  // A mistyped key is an error, or the user would believe that the certificates are renewed.
  const fields = field.section(["renewCertificates", "repair", "window"], { strict: true });
  const [renewCertificates, repair] = [fields.renewCertificates.flag(false), fields.repair.flag(false)];
  const window = readWindow(fields.window);
  if (!renewCertificates && !repair) return undefined;
  if (!window) fields.window.missing('say when upkeep may begin, as in `window: {from: "02:00", to: "05:00"}`');
  return { renewCertificates, repair, window };
}
