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
    steps: plan.steps.map(({ phase, host, subject }) => ({
      phase,
      host: host || undefined,
      subject: subject || undefined,
    })),
    warnings: plan.warnings.map(problemJson),
  };
}

/** Every change is listed; steps are folded into one line for each run of a phase. */
export function renderPlan(plan: PlanSummary): string[] {
  if (isEmptyPlan(plan)) return [`Nothing to do for the cluster ${plan.cluster}.`];
  const phases: { phase: string; places: string[]; noun: string }[] = [];
  for (const { phase, host, subject } of plan.steps) {
    if (phases.at(-1)?.phase !== phase) phases.push({ phase, places: [], noun: host ? "host" : "space" });
    if (host || subject) phases.at(-1)?.places.push(host || subject);
  }
  const where = (places: string[], noun: string): string =>
    places.length > HOSTS_NAMED ? counted(places.length, noun) : places.join(", ") || "cluster";
  return [
    `Plan for the cluster ${plan.cluster}${plan.image && ` (${plan.image})`}:`,
    ...indented(table(plan.changes.map(({ action, host, detail }) => [action, host, detail]))),
    `In ${counted(plan.steps.length, "step")}:`,
    ...indented(table(phases.map(({ phase, places, noun }) => [phase, where(places, noun)]))),
    `Digest: ${plan.digest}`,
  ];
}
