import {
  LONGEST_WAIT_SECONDS,
  type PolicyFault,
  policyFaults,
  policyOf,
  WAIT_ADVICE,
} from "../cluster/rollout-policy.js";
import type { RolloutPolicy } from "../contracts/types.js";
import { parseDuration } from "../duration.js";
import { show } from "../messages.js";
import type { Field } from "./field.js";

function readWait(field: Field, shortest = 1): number | undefined {
  const text = field.text(WAIT_ADVICE);
  const seconds = parseDuration(text) ?? -1;
  if (seconds >= shortest && seconds <= LONGEST_WAIT_SECONDS) return seconds;
  if (text) field.error("INVALID_POLICY", `cannot be ${show(text)}`, WAIT_ADVICE);
  return undefined;
}

const readWords = (field: Field): string[] => field.list().map((item) => item.text());

export function readRolloutPolicy(fields: Record<"upgrade" | "drain" | "surge", Field>): RolloutPolicy {
  const { maxUnavailable } = fields.upgrade.section(["maxUnavailable"]);
  const drain = fields.drain.section(["timeout", "force", "budgetTimeout", "expectedTime", "ignoredNamespaces"], {
    strict: true,
  });
  const surge = fields.surge.section(["provider", "timeout", "onTimeout", "extraMachinePools", "cluster"]);
  const policy = policyOf({
    maxUnavailable: maxUnavailable.text(),
    drain: {
      timeoutSeconds: readWait(drain.timeout) ?? 0,
      force: readWords(drain.force),
      budgetTimeoutSeconds: readWait(drain.budgetTimeout, 0),
      expectedSeconds: readWait(drain.expectedTime) ?? 0,
      ignoredNamespaces: readWords(drain.ignoredNamespaces),
    },
    surge: {
      provider: surge.provider.text(),
      timeoutSeconds: readWait(surge.timeout) ?? 0,
      onTimeout: surge.onTimeout.text(),
      extraPools: readWords(surge.extraMachinePools),
      machineCluster: surge.cluster.text(),
      kubeconfig: "",
    },
  });
  const places = { maxUnavailable, ...surge, ...drain };
  const isReported = ({ field }: PolicyFault): boolean =>
    field === "force" && drain.timeout.given && !policy.drain.timeoutSeconds;
  for (const { field, what, next } of policyFaults(policy).filter((fault) => !isReported(fault)))
    places[field].error("INVALID_POLICY", what, next);
  return policy;
}
