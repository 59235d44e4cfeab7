import { Option } from "commander";
import { LONGEST_WAIT_SECONDS, PROVIDERS, STRATEGIES, WAIT_ADVICE } from "../../lib/cluster/rollout-policy.js";
import type { DrainSettings, RolloutPolicy } from "../../lib/contracts/types.js";
import { duration, notEmpty, type OptionGroup, repeated, splitAtCommas } from "./command.js";

export interface PolicyFlags {
  maxUnavailable?: string;
  drainTimeout?: number;
  drainForce?: string[];
  drainBudgetTimeout?: number;
  drainExpectedTime?: number;
  drainIgnoreNamespace?: string[];
  provider?: string;
  surgeTimeout?: number;
  onSurgeTimeout?: string;
  extraMachinePool?: string[];
  machineCluster?: string;
}

export const waitOfAtLeast = (shortestSeconds: number): ((text: string) => number) =>
  duration(shortestSeconds, LONGEST_WAIT_SECONDS, `Please ${WAIT_ADVICE}.`);

export const maxUnavailableOption: OptionGroup = (command) =>
  command.option(
    "--max-unavailable <count>",
    "how many workers may be out of service at once, such as 2 or 25%",
    notEmpty,
  );

export const drainOptions: OptionGroup = (command) =>
  command
    .option(
      "--drain-timeout <time>",
      "how long to evict pods before the drain fails or --drain-force starts",
      waitOfAtLeast(1),
    )
    .option(
      "--drain-force <strategies>",
      `how to remove pods after the timeout: any of ${STRATEGIES.join(", ")}`,
      repeated,
    )
    .option(
      "--drain-budget-timeout <time>",
      "also force pods that a PodDisruptionBudget protects, after this time plus --drain-expected-time",
      waitOfAtLeast(0),
    )
    .option(
      "--drain-expected-time <time>",
      "how long forced pods may take to terminate (default: 8m)",
      waitOfAtLeast(1),
    )
    .option(
      "--drain-ignore-namespace <pattern>",
      "never force pods in namespaces that match this regex; may be repeated",
      repeated,
    );

export const providerOptions: OptionGroup = (command) =>
  command
    .addOption(new Option("--provider <name>", "where temporary extra workers come from").choices(PROVIDERS))
    .option(
      "--extra-machine-pool <pattern>",
      "on OpenShift, also copy the machine pools that match; may be repeated",
      repeated,
    )
    .option("--machine-cluster <namespace/name>", "the Cluster API Cluster; not needed if there is only one", notEmpty);

export const surgeTimeoutOption: OptionGroup = (command) =>
  command.option("--surge-timeout <time>", "how long to wait for the extra workers (default: 30m)", waitOfAtLeast(1));

export function drainFrom(flags: PolicyFlags): DrainSettings {
  return {
    timeoutSeconds: flags.drainTimeout ?? 0,
    force: splitAtCommas(flags.drainForce),
    budgetTimeoutSeconds: flags.drainBudgetTimeout,
    expectedSeconds: flags.drainExpectedTime ?? 0,
    ignoredNamespaces: flags.drainIgnoreNamespace ?? [],
  };
}

export function policyFrom(flags: PolicyFlags, kubeconfig = ""): RolloutPolicy {
  const { maxUnavailable = "", provider = "", machineCluster = "" } = flags;
  const { surgeTimeout: timeoutSeconds = 0, onSurgeTimeout: onTimeout = "", extraMachinePool: extraPools = [] } = flags;
  return {
    maxUnavailable,
    drain: drainFrom(flags),
    surge: { provider, timeoutSeconds, onTimeout, extraPools, machineCluster, kubeconfig },
  };
}
