import { isSpare } from "../../../../lib/cluster/node-settings.js";
import { SPARE_HOSTS } from "../../../../lib/cluster/rollout-policy.js";
import type { CheckSurgeResponse, Problem } from "../../../../lib/contracts/types.js";
import { SlipwayError } from "../../../../lib/errors.js";
import { required } from "../../../../lib/format-version.js";
import { type Intent, policyFor } from "../../cluster/desired-cluster.js";
import { Findings } from "../../cluster/findings.js";
import { gatewaysOf, type Observed } from "../../cluster/observed.js";
import { rollBackHost } from "../../planning/add-hosts.js";
import {
  checkNoUpgrade,
  checkObservable,
  checkSettings,
  INSTALL_UNFINISHED,
  identifyCluster,
} from "../../planning/check-cluster.js";
import { addressesOf, type Draft, inTurn } from "../../planning/draft.js";
import { asPlanHost } from "../reconcile/sort-hosts.js";
import { providerOf, Surge } from "./extra-capacity.js";

function checkCluster(intent: Intent, observed: Observed, findings: Findings): void {
  const state = observed.live?.state;
  checkObservable(intent, observed, findings);
  if (observed.live && !state) findings.refuse(INSTALL_UNFINISHED);
  if (!intent.recipe || !state) return;
  checkSettings(intent.recipe, state, findings);
  if (intent.workflow === "surge-up" && providerOf(intent, observed) === SPARE_HOSTS) checkNoUpgrade(state, findings);
}

/** `surge up` and `surge down`. */
export function planSurge(intent: Intent, observed: Observed): Draft {
  const findings = new Findings(intent);
  const [reserves, isForeign] = [intent.workflow === "surge-up", policyFor(intent).surge.kubeconfig !== ""];
  const clusterId = identifyCluster(intent, observed, findings);
  if (!isForeign) checkCluster(intent, observed, findings);
  const provider = providerOf(intent, observed);
  if (reserves && (!provider || (isForeign && provider === SPARE_HOSTS))) {
    const next = isForeign
      ? "with a kubeconfig, the cluster must serve OpenShift's or Cluster API's machines"
      : "list a host with `roles: [spare]`, or set spec.surge.provider";
    findings.refuse({ code: "NO_SURGE_PROVIDER", message: "there is nowhere to get extra capacity from", next });
  }
  findings.throwIfAny();
  const surge = new Surge(intent, observed, { clusterId, reserves }, findings);
  findings.throwIfAny();

  const recipe = required(intent.recipe, "the recipe");
  const seen = [...observed.hosts.values()];
  const hosts = seen.map((host) => asPlanHost(host, false));
  const topology = {
    masters: addressesOf(observed.live?.nodes.filter(({ controlPlane }) => controlPlane) ?? []),
    gateways: addressesOf(gatewaysOf(recipe.cluster, observed)),
    registryHosts: observed.live?.state?.registryHosts ?? [],
    registrySources: [],
  };
  const { early, late, release } = surge.plan(recipe, topology);
  const plan = {
    ...(reserves ? inTurn(early, late) : release),
    ...{ clusterId, warnings: findings.warnings, leavingHosts: [], keepsRecord: isForeign },
    hosts: Object.fromEntries(hosts.map((host) => [host.address, host])),
    rollback: rollBackHost(recipe, topology, surge.bare),
    revertibleHosts: addressesOf(surge.bare),
  };
  return {
    plan,
    recipe,
    hostsToRecord: seen.filter((host) => host.known || host.node?.record).map(({ spec }) => spec),
  };
}

function problemsOfReserving(intent: Intent, observed: Observed): { errors: Problem[]; warnings: Problem[] } {
  try {
    return { errors: [], warnings: planSurge(intent, observed).plan.warnings };
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    return { errors: error.problems, warnings: [] };
  }
}

/** Pure. */
export function describeSurge(intent: Intent, observed: Observed): CheckSurgeResponse {
  const provider = providerOf(intent, observed);
  const { errors, warnings } = problemsOfReserving(intent, observed);
  const sources =
    provider === SPARE_HOSTS ? addressesOf(intent.spares ?? []) : provider ? (observed.machines?.sources ?? []) : [];
  const spares = (observed.live?.nodes ?? []).filter(({ record }) => record && isSpare(record));
  return {
    provider,
    available: errors.length === 0 && sources.length > 0,
    sources,
    extras: [
      ...spares.map(({ name, address, ready }) => ({ name, source: address, ready, detail: "a spare host" })),
      ...(observed.machines?.extras ?? []),
    ],
    problems: [...errors, ...warnings],
  };
}
