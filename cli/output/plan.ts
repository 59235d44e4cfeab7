import type { Change, PlanSummary } from "../../lib/contracts/types.js";
import { problemJson } from "./problems.js";
import { counted, indented, table } from "./text.js";

const HOSTS_NAMED = 3;

export const isEmptyPlan = (plan: PlanSummary): boolean => plan.changes.length + plan.steps.length === 0;

export const planChangesJson = (changes: Change[]): object[] =>
  changes.map(({ action, host, detail }) => ({ action, host: host || undefined, detail: detail || undefined }));

export function planJson(plan: PlanSummary): object {
  return {
    ...plan,
    changes: planChangesJson(plan.changes),
    steps: plan.steps.map(({ phase, host }) => ({ phase, host: host || undefined })),
    warnings: plan.warnings.map(problemJson),
  };
}

/** Every change is listed; steps are folded into one line for each run of a phase. */
export function renderPlan(plan: PlanSummary): string[] {
  if (isEmptyPlan(plan)) return [`Nothing to do for the cluster ${plan.cluster}.`];
  const phases: { phase: string; hosts: string[] }[] = [];
  for (const { phase, host } of plan.steps) {
    if (phases.at(-1)?.phase !== phase) phases.push({ phase, hosts: [] });
    if (host) phases.at(-1)?.hosts.push(host);
  }
  const where = (hosts: string[]): string =>
    hosts.length > HOSTS_NAMED ? counted(hosts.length, "host") : hosts.join(", ") || "cluster";
  return [
    `Plan for the cluster ${plan.cluster}${plan.image && ` (${plan.image})`}:`,
    ...indented(table(plan.changes.map(({ action, host, detail }) => [action, host, detail]))),
    `In ${counted(plan.steps.length, "step")}:`,
    ...indented(table(phases.map(({ phase, hosts }) => [phase, where(hosts)]))),
    `Digest: ${plan.digest}`,
  ];
}
