import { type Command, InvalidArgumentError, Option } from "commander";
import { LONGEST_WAIT_SECONDS, PROVIDERS, STRATEGIES, WAIT_ADVICE } from "../../lib/cluster/rollout-policy.js";
import type { DrainSettings, RolloutPolicy } from "../../lib/contracts/types.js";
import { parseDuration } from "../../lib/duration.js";
import { notEmpty, repeated } from "./options.js";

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

export const waitOfAtLeast =
  (shortest: number) =>
  (text: string): number => {
    const seconds = parseDuration(text) ?? -1;
    if (seconds >= shortest && seconds <= LONGEST_WAIT_SECONDS) return seconds;
    throw new InvalidArgumentError(`Please ${WAIT_ADVICE}.`);
  };

export function addDrainOptions(command: Command): Command {
  return command
    .option("--drain-timeout <time>", "when a drain gives up or, with --drain-force, starts to force", waitOfAtLeast(1))
    .option("--drain-force <strategies>", `some of ${STRATEGIES.join(", ")}`, repeated)
    .option(
      "--drain-budget-timeout <time>",
      "force pods under a disruption budget too, after this and the expected time",
      waitOfAtLeast(0),
    )
    .option("--drain-expected-time <time>", "how long forced pods may take to go; by default 8m", waitOfAtLeast(1))
    .option("--drain-ignore-namespace <pattern>", "never force pods there; may be repeated", repeated);
}

export function addProviderOptions(command: Command): Command {
  return command
    .addOption(new Option("--provider <name>", "where extra capacity comes from").choices(PROVIDERS))
    .option("--extra-machine-pool <pattern>", "OpenShift: also copy these pools; may be repeated", repeated)
    .option("--machine-cluster <namespace/name>", "Cluster API: the Cluster; needless with only one", notEmpty);
}

export function addSurgeTimeoutOption(command: Command): Command {
  return command.option(
    "--surge-timeout <time>",
    "how long to wait for extra capacity; by default 30m",
    waitOfAtLeast(1),
  );
}

export function drainFrom(flags: PolicyFlags): DrainSettings {
  return {
    timeoutSeconds: flags.drainTimeout ?? 0,
    force: flags.drainForce?.flatMap((names) => names.split(",")) ?? [],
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
