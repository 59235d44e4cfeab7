import type { Problem } from "../../lib/contracts/types.js";
import { waivableNames } from "../../lib/preflight/checks.js";
import { asSeen, outputLines } from "./problems.js";
import { counted, indented, table } from "./text.js";

/** Every host's problems in one table, then what to do about each kind. */
export function renderPreflight(problems: Problem[]): string[] {
  if (problems.length === 0) return [];
  const hosts = [...new Set(problems.map(({ host }) => host))];
  const order = new Map(hosts.map((host, index) => [host, index]));
  const sorted = problems
    .map(asSeen)
    .sort((a, b) => a.line - b.line || (order.get(a.host) ?? 0) - (order.get(b.host) ?? 0));
  const rows = sorted.flatMap(({ host, line, check, message, output }) => [
    [host, line ? String(line) : "", check, message],
    ...outputLines(output)
      .slice(-3)
      .map((text) => ["", "", "", text.trim()]),
  ]);
  const advice = new Set(sorted.filter(({ next }) => next).map(({ check, next }) => `next, for ${check}: ${next}`));
  const waivable = waivableNames.filter((name) => problems.some(({ check }) => check === name));
  return [
    `error: preflight found ${counted(problems.length, "problem")} on ${counted(hosts.length, "host")}`,
    ...indented(table([["HOST", "LINE", "CHECK", "PROBLEM"], ...rows])),
    ...indented([...advice]),
    ...indented(waivable.length > 0 ? [`to go on regardless, give --waive ${waivable.join()}`] : []),
  ];
}
