import { rolloutPolicyCodec } from "../contracts/codecs.js";
import type { DrainSettings, RolloutPolicy, SurgeSettings } from "../contracts/types.js";
import { required } from "../errors.js";
import { show, suggest } from "../messages.js";

export const STRATEGIES = ["delete-pods", "remove-finalizers", "stuck-terminating"] as const;
export type Strategy = (typeof STRATEGIES)[number];
export const SPARE_HOSTS = "spare-hosts";
const MACHINE_PROVIDERS: string[] = ["openshift", "cluster-api"];
export const PROVIDERS: string[] = [SPARE_HOSTS, ...MACHINE_PROVIDERS, "none"];
export const LONGEST_WAIT_SECONDS: number = 2 * 86_400;
export const WAIT_ADVICE = "write a time up to 48h, with its unit, such as 90s or 45m";
const DEFAULT_EXPECTED_SECONDS: number = 8 * 60;
const DEFAULT_SURGE_SECONDS: number = 30 * 60;

export interface Policy extends RolloutPolicy {
  drain: DrainSettings;
  surge: SurgeSettings;
}

export interface PolicyFault {
  /** The field's name in the Clusterfile. */
  field:
    | "maxUnavailable"
    | "force"
    | "budgetTimeout"
    | "ignoredNamespaces"
    | "provider"
    | "onTimeout"
    | "cluster"
    | "timeout";
  what: string;
  next: string;
}

const givenIn = (settings: object | undefined): object =>
  Object.fromEntries(
    Object.entries(settings ?? {}).filter(([name, value]) =>
      name === "budgetTimeoutSeconds" ? value !== undefined : Array.isArray(value) ? value.length > 0 : value,
    ),
  );

/** Merges policies. A later one's fields override an earlier one's, and defaults fill the rest. */
export function policyOf(...layers: (Partial<RolloutPolicy> | undefined)[]): Policy {
  const merged = (part: "drain" | "surge", defaults: object): DrainSettings & SurgeSettings =>
    Object.assign(defaults, ...layers.map((layer) => givenIn(layer?.[part])));
  const { maxUnavailable, drain, surge } = rolloutPolicyCodec.create({
    maxUnavailable: layers.findLast((layer) => layer?.maxUnavailable)?.maxUnavailable ?? "1",
    drain: merged("drain", { expectedSeconds: DEFAULT_EXPECTED_SECONDS }),
    surge: merged("surge", { timeoutSeconds: DEFAULT_SURGE_SECONDS, onTimeout: "stop" }),
  });
  return { maxUnavailable, drain: required(drain, "the drain's settings"), surge: required(surge, "surge's settings") };
}

function isPattern(text: string): boolean {
  try {
    return Boolean(text && new RegExp(text));
  } catch {
    return false;
  }
}

export function policyFaults({ maxUnavailable, drain, surge }: Policy): PolicyFault[] {
  const faults: PolicyFault[] = [];
  const add = (field: PolicyFault["field"], what: string, next: string): void =>
    void faults.push({ field, what, next });
  const oneOf = (field: PolicyFault["field"], word: string, words: readonly string[]): void => {
    if (!words.includes(word)) add(field, `cannot be ${show(word)}`, suggest(word, words));
  };
  if (!/^([1-9]\d{0,4}|([1-9]\d?|100)%)$/.test(maxUnavailable))
    add(
      "maxUnavailable",
      `cannot be ${show(maxUnavailable)}`,
      "write a number of workers such as 2, or a percentage such as 25%",
    );
  for (const name of drain.force) oneOf("force", name, STRATEGIES);
  if (drain.force.length > 0 && !drain.timeoutSeconds)
    add("force", "has no time to start at", "set the drain's timeout too");
  if (drain.force.length === 0 && drain.budgetTimeoutSeconds !== undefined)
    add("budgetTimeout", "has no strategy to force pods with", `set force too, to some of ${STRATEGIES.join(", ")}`);
  for (const text of drain.ignoredNamespaces.filter((each) => !isPattern(each)))
    add("ignoredNamespaces", `has ${show(text)}, which is not a regular expression`, "write one such as ^database-");
  if (surge.provider) oneOf("provider", surge.provider, PROVIDERS);
  oneOf("onTimeout", surge.onTimeout, ["stop", "continue"]);
  if (!/^([a-z0-9-]+\/[a-z0-9.-]+)?$/.test(surge.machineCluster))
    add("cluster", `cannot be ${show(surge.machineCluster)}`, "write NAMESPACE/NAME");
  const waits = [drain.timeoutSeconds, drain.budgetTimeoutSeconds ?? 0, drain.expectedSeconds, surge.timeoutSeconds];
  if (Math.max(...waits) > LONGEST_WAIT_SECONDS) add("timeout", "is too long", WAIT_ADVICE);
  return faults;
}

/** A percentage is rounded down, but never to zero. */
export function batchSize({ maxUnavailable }: Policy, workers: number): number {
  const count = Number.parseInt(maxUnavailable, 10);
  return maxUnavailable.endsWith("%") ? Math.max(1, Math.floor((workers * count) / 100)) : count;
}

/** Returns the seconds after which pods under a PodDisruptionBudget are forced out, or undefined for never. */
export const budgetWaitOf = ({ budgetTimeoutSeconds, expectedSeconds }: DrainSettings): number | undefined =>
  budgetTimeoutSeconds === undefined ? undefined : budgetTimeoutSeconds + expectedSeconds;

/** Returns the longest time that a drain's settings allow, or 0 if only the step's deadline limits it. */
export function longestDrainSeconds(drain: DrainSettings): number {
  if (drain.force.length === 0) return drain.timeoutSeconds;
  return Math.max(drain.timeoutSeconds, budgetWaitOf(drain) ?? 0) + drain.expectedSeconds;
}
