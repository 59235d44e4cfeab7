import type { InspectClusterRequest, InspectClusterResponse } from "../../../../lib/contracts/types.js";
import { badInput, failed } from "../../../../lib/errors.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { controlPlaneVersionOf, factsOf, gatewaysOf, loginProblemsOf } from "../../cluster/observed.js";
import { Observer } from "../../cluster/observer.js";
import { readClusterfile } from "../../cluster/read-target.js";

/** Reads a running kubeadm cluster, whoever installed it, through a master that the Clusterfile lists. */
export async function inspectCluster(
  context: ServiceContext,
  request: InspectClusterRequest,
): Promise<InspectClusterResponse> {
  const { spec, problems } = await readClusterfile(context, request.clusterfile, "");
  if (problems.length > 0) throw badInput(...problems);
  const observer = new Observer(context, spec);
  const { observed } = observer;
  observed.adopting = true;
  await observer.findCluster();
  const [master] = gatewaysOf(spec.name, observed);
  const [facts, { live }] = [master && factsOf(master), observed];
  if (!master || !facts || !live?.clusterConfiguration) {
    const causes = [...observed.apiProblems, ...loginProblemsOf(observed.hosts.values())];
    if (causes.length > 0) throw failed(...causes);
    const owner = [...observed.hosts.values()].map((host) => factsOf(host)?.owner?.cluster).find(Boolean);
    const isOthers = owner && owner !== spec.name;
    throw badInput({
      code: "NO_CLUSTER",
      message: isOthers
        ? `the host belongs to Slipway's cluster ${owner}`
        : "the host is not a master of a kubeadm cluster",
      next: isOthers ? "give that name with --cluster" : "name a host that has /etc/kubernetes/admin.conf",
    });
  }
  // The login may be at an outer address, by which no Node is known.
  const node = live.nodes.find(({ address, controlPlane }) => controlPlane && facts.addresses.includes(address));
  return {
    nodes: live.nodes,
    node: node?.name ?? "",
    kubernetesVersion: controlPlaneVersionOf(master),
    clusterConfiguration: live.clusterConfiguration,
    cgroupDriver: live.cgroupDriver || "cgroupfs",
    predecessor: facts.predecessor,
  };
}
