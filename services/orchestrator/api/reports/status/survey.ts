import { distributionOf } from "../../../../../lib/cluster/distribution.js";
import { toFailure } from "../../../../../lib/errors.js";
import { surveyEtcd, surveyHealth } from "../../../../../lib/service/calls.js";
import { callService } from "../../../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../../../lib/service/service-context.js";
import { keyProblems } from "../../../cluster/key-problems.js";
import { factsOf, gatewaysOf, healthOf, type Observed } from "../../../cluster/observed.js";
import { asHost } from "../../../cluster/observer.js";
import type { Task } from "../../../planning/workflow.js";
import { etcdProblems } from "./cluster-problems.js";

/** Adds the looks that `status` needs and no plan does. A look that fails is reported, and hides no other problem. */
export async function surveyForStatus(context: ServiceContext, { terms }: Task, observed: Observed): Promise<void> {
  const { name, agentPool: pool } = terms.spec;
  const { live } = observed;
  const masters = gatewaysOf(name, observed);
  const [first] = masters;
  if (!first) return;
  const [gateways, clockOffsetMs] = [masters.map(asHost), factsOf(first)?.clockOffsetMs ?? 0];
  const clusterRuntime = live?.state?.settings.clusterRuntime ?? terms.recipe?.clusterRuntime ?? "";
  const lookAtEtcd = async (): Promise<void> => {
    // k0s's etcd serves its clients on loopback only.
    if (!distributionOf({ clusterRuntime }).hasStaticPodControlPlane) return;
    // The look for drift has seen an external etcd already.
    if (factsOf(first)?.usesExternalEtcd) return;
    // Without the API, etcd is only asked for its alarms, and only if it may be running.
    if (!live && healthOf(first)?.stoppedComponents.includes("etcd")) return;
    observed.etcd = (await callService(context, pool, surveyEtcd, { gateways })).members;
  };
  const lookAtPods = async (): Promise<void> => {
    if (live) observed.health = await callService(context, pool, surveyHealth, { gateways, clockOffsetMs });
  };
  const outcomes = await Promise.allSettled([lookAtEtcd(), lookAtPods()]);
  observed.surveyProblems = outcomes.flatMap((each) =>
    each.status === "rejected" ? toFailure(each.reason).problems : [],
  );
  if (!live) observed.apiProblems.push(...etcdProblems(observed), ...keyProblems(name, observed));
}
