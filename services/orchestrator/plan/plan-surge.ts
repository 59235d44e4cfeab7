import { SPARE_HOSTS } from "../../../lib/cluster/rollout-policy.js";
import { required } from "../../../lib/format-version.js";
import { type Intent, policyFor } from "../intent/intent.js";
import { gatewaysOf, type Observed } from "../observe/observed.js";
import { rollBackHost } from "../runbooks/roll-back-host.js";
import type { Draft } from "./draft.js";
import { Findings } from "./findings.js";
import { identifyCluster } from "./identify-cluster.js";
import { checkNoUpgrade, checkObservable, checkSettings, INSTALL_UNFINISHED } from "./safety.js";
import { asPlanHost } from "./sort-hosts.js";
import { providerOf } from "./surge/provider.js";
import { Surge } from "./surge/surge.js";
import { addressesOf, inTurn } from "./work.js";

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
