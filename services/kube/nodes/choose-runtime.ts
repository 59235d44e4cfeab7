import { type Distribution, distributionOf } from "../../../lib/cluster/distribution.js";
import type { Recipe } from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors.js";
import { renderCode } from "../../../lib/hosts/render-script.js";
import { readFromHost } from "../../../lib/steps/step.js";
import type { Gateway } from "../access/gateway.js";
import type { ClusterRuntime, EtcdMembership } from "../cluster/cluster-runtime.js";
import { k0s } from "../k0s/k0s.js";
import { kubeadm } from "../kubeadm/kubeadm.js";

const RUNTIMES: Record<Distribution["name"], ClusterRuntime> = { kubeadm, k0s };

export const runtimeOf = (recipe: Recipe): ClusterRuntime => RUNTIMES[distributionOf(recipe).name];

/** A cluster can be observed without its image, so the master itself is asked which distribution it runs. */
async function runtimeOn(gateway: Gateway): Promise<ClusterRuntime> {
  return (await readFromHost(gateway, { title: "looking for k0s", text: renderCode("k0s_role") })) ? k0s : kubeadm;
}

/** An external etcd has no member that joins or leaves with a master. */
const NO_MEMBERS: EtcdMembership = { members: async () => [], remove: async () => undefined };

export async function etcdThrough(gateway: Gateway): Promise<EtcdMembership> {
  const text = renderCode("if runs_etcd; then k0s_role; else echo external; fi");
  const kind = (await readFromHost(gateway, { title: "looking for etcd", text })).trim();
  return kind === "external" ? NO_MEMBERS : (kind ? k0s : kubeadm).etcd(gateway);
}

export async function refuseBackupOfK0s(gateway: Gateway): Promise<void> {
  if ((await runtimeOn(gateway)) !== k0s) return;
  throw badInput({
    code: "NOT_FOR_K0S",
    message: "backup is not supported on k0s",
    next: "use `k0s backup` on a controller",
  });
}
