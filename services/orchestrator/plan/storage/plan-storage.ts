import { required } from "../../../../lib/format-version.js";
import type { Intent } from "../../intent/intent.js";
import { gatewaysOf, type Observed } from "../../observe/observed.js";
import { NO_CLUSTER } from "../../runbooks/stage.js";
import type { Draft } from "../draft.js";
import { Findings } from "../findings.js";
import { identifyCluster } from "../identify-cluster.js";
import { checkObservable } from "../safety.js";
import { asPlanHost } from "../sort-hosts.js";
import { addressesOf } from "../work.js";
import { storageWork } from "./storage-work.js";

/** `storage scale`. */
export function planStorage(intent: Intent, observed: Observed): Draft {
  const findings = new Findings(intent);
  const clusterId = identifyCluster(intent, observed, findings);
  if (!intent.storage?.access.kubeconfig) checkObservable(intent, observed, findings);
  for (const each of observed.storage?.obstacles ?? []) findings.refuse(each);
  for (const each of observed.storage?.warnings ?? []) findings.warn(each);
  findings.throwIfAny();

  const recipe = required(intent.recipe, "the recipe");
  const seen = [...observed.hosts.values()];
  const topology = { ...NO_CLUSTER, gateways: addressesOf(gatewaysOf(recipe.cluster, observed)) };
  const plan = {
    ...storageWork(recipe, topology, required(observed.storage, "the survey")),
    ...{
      clusterId,
      warnings: findings.warnings,
      rollback: [],
      revertibleHosts: [],
      leavingHosts: [],
      keepsRecord: true,
    },
    hosts: Object.fromEntries(seen.map((host) => [host.address, asPlanHost(host, false)])),
  };
  return {
    plan,
    recipe,
    hostsToRecord: seen.filter((host) => host.known || host.node?.record).map(({ spec }) => spec),
  };
}
