import type { MaintenanceWindow } from "../contracts/types.js";

export const DAYS: readonly string[] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/** Throws a RangeError for a time zone that Node does not know. */
export const wallClockIn = (timeZone: string): Intl.DateTimeFormat =>
  new Intl.DateTimeFormat("en-US", {
    timeZone: timeZone || "UTC",
    weekday: "short",
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  });

/** The window follows the wall clock of its time zone, also on the days on which that clock is changed. */
export function isWindowOpen({ days, from, to, timeZone }: MaintenanceWindow, time: Date): boolean {
  const parts = Object.fromEntries(
    wallClockIn(timeZone)
      .formatToParts(time)
      .map(({ type, value }) => [type, value.toLowerCase()]),
  );
  const [today, now] = [DAYS.indexOf(parts.weekday ?? ""), `${parts.hour}:${parts.minute}`];
  const opensOn = (day: number): boolean => days.length === 0 || days.includes(DAYS.at(day) ?? "");
  if (from < to) return opensOn(today) && from <= now && now < to;
  return (opensOn(today) && from <= now) || (opensOn(today - 1) && now < to);
}
