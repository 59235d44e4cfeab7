import { distributionOf } from "../../../lib/cluster/distribution.js";
import { externalEtcdIn } from "../../../lib/cluster/external-etcd.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { namesMaster, unpinArguments, usesOtherEtcd, usesOwnEtcd } from "../../../lib/cluster/pinned-arguments.js";
import type { ApiServer, Host, LiveCluster, Node, Recipe, Topology } from "../../../lib/contracts/types.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Findings } from "../cluster/findings.js";
import { addressesOf, factsAt, liveSettingsOf, type Observed } from "../cluster/observed.js";
import { change, inOrder, type Membership, type Work } from "./draft.js";
import { ALONE, around, stagesFor } from "./stage.js";

// Another installer can leave harmful things in a cluster: arguments that name the first masters, and SSH passwords.

const mastersOf = (live: LiveCluster): Node[] => live.nodes.filter(({ controlPlane }) => controlPlane);

const apiServerOn = (live: LiveCluster, { name }: Node): ApiServer | undefined =>
  live.apiServers.find(({ node }) => node === name);

const nodesOf = (live: LiveCluster, hosts: Host[]): Node[] =>
  mastersOf(live).filter(({ address }) => addressesOf(hosts).includes(address));

/** Whether the master's API server would be broken, or would send clients to the wrong host, once the others have left. */
function dependsOnOthers(live: LiveCluster, master: Node): boolean {
  const server = apiServerOn(live, master);
  // The endpoints of an external etcd stay what they are, whichever masters leave.
  if (!server || externalEtcdIn(liveSettingsOf(live))) return false;
  const advertisesOther = mastersOf(live).some(
    (other) => other !== master && other.address === server.advertiseAddress,
  );
  return advertisesOther || (server.etcdServers !== "" && !usesOwnEtcd(server, master));
}

/** Refuses to remove a master that the cluster would go on calling, where Slipway cannot point it elsewhere. */
export function checkPinnedMasters(observed: Observed, hosts: Membership, findings: Findings): void {
  const { live } = observed;
  if (!live) return;
  const departing = nodesOf(live, [...hosts.leaving, ...hosts.dead]);
  const endpoint = String(liveSettingsOf(live).controlPlaneEndpoint ?? "");
  const staying = nodesOf(live, hosts.staying);
  for (const master of departing) {
    const report = (message: string, next: string): void => {
      const fields = { code: "MASTER_PINNED", host: master.address, message, next };
      // A dead master has done the harm already, and removing it is the first step of the repair.
      if (addressesOf(hosts.dead).includes(master.address)) findings.warn(fields);
      else findings.refuse(fields);
    };
    if (namesMaster(endpoint, master))
      report(
        `the cluster's controlPlaneEndpoint is ${endpoint}, so the nodes reach the API through this master alone`,
        "first set controlPlaneEndpoint in the Clusterfile to a load balancer or a name for all masters, and apply it",
      );
    if (staying.some((other) => namesMaster(apiServerOn(live, other)?.etcdServersOverrides ?? "", master)))
      report(
        "another API server's etcd-servers-overrides names this master",
        "first take this master out of that argument, in kubeadm-config and in each master's kube-apiserver.yaml",
      );
  }
  if (departing.length === 0) return;
  for (const master of staying.filter((each) => dependsOnOthers(live, each) && !factsAt(observed, each.address))) {
    const { etcdServers = "", advertiseAddress = "" } = apiServerOn(live, master) ?? {};
    const keepsMember =
      staying.some((other) => namesMaster(etcdServers, other)) || usesOwnEtcd({ etcdServers }, master);
    if (keepsMember && !addressesOf(departing).includes(advertiseAddress)) continue;
    findings.refuse({
      code: "MASTER_PINNED",
      host: master.address,
      message:
        "this master's API server depends on a master that is to leave, and SSH does not reach it to change that",
      next: "bring its SSH back, or remove this master too",
    });
  }
}

/** Edits only kubeadm's ConfigMap, so nothing restarts. `wanted` are the masters that the settings must suit. */
export function unpinSettings(recipe: Recipe, live: LiveCluster, topology: Topology, wanted: string[]): Work {
  const { dropped } = unpinArguments(liveSettingsOf(live), mastersOf(live), wanted);
  if (dropped.length === 0) return inOrder();
  const detail = `take ${dropped.join(", ")} out of kubeadm-config: a new master must get its own`;
  return {
    stages: stagesFor(recipe, { ...topology, masters: wanted }).once("unpin-settings", { barrier: true }),
    changes: [change("unpin-settings", undefined, detail)],
  };
}

/**
 * Makes each API server independent of the other masters, before any master joins or leaves. With `repairs`, it does
 * so even if the masters stay the same. `masters` are the masters once the new ones have joined.
 */
export function unpinMasters(
  recipe: Recipe,
  observed: Observed,
  { hosts, topology, masters, repairs }: { hosts: Membership; topology: Topology; masters: string[]; repairs: boolean },
): Work {
  const { live } = observed;
  const mastersLeave = [...hosts.leaving, ...hosts.dead].some(isMaster);
  const isWanted = repairs || mastersLeave || hosts.joining.some(isMaster);
  if (!live?.state || !distributionOf(recipe).usesKubeadmConfig || !isWanted) return inOrder();
  const isDue = (master: Node): boolean => {
    const server = apiServerOn(live, master);
    const namesOthers = server !== undefined && usesOtherEtcd(server, master);
    // While its own etcd member is unhealthy, an API server keeps using the other members, unless they are leaving.
    const hasMember = live.etcdMembers.some(({ address, healthy }) => address === master.address && healthy);
    return dependsOnOthers(live, master) ? hasMember || mastersLeave : namesOthers && hasMember && mastersLeave;
  };
  const due = nodesOf(live, hosts.staying).filter((master) => factsAt(observed, master.address) && isDue(master));
  const restarting = hosts.staying.filter(({ address }) => addressesOf(due).includes(address));
  const rules = { ...ALONE, inputs: INPUT.formerMasters.write(addressesOf(mastersOf(live))) };
  return inOrder(unpinSettings(recipe, live, topology, masters), {
    stages: restarting.flatMap((host) =>
      stagesFor(recipe, around(topology, [host])).each("unpin-api-server", [host], rules),
    ),
    changes: restarting.map((host) => change("unpin-api-server", host, "restart it, to depend on no other master")),
  });
}

export function removeSealerClusterfile(recipe: Recipe, live: LiveCluster | undefined, topology: Topology): Work {
  if (!live?.hasSealerClusterfile) return inOrder();
  const detail = "kube-system/sealer-clusterfile, in which sealer keeps the hosts' SSH passwords";
  return {
    stages: stagesFor(recipe, topology).once("remove-sealer-clusterfile", { barrier: true, needsCleanRun: true }),
    changes: [change("remove-configmap", undefined, detail)],
  };
}
