import type { LiveCluster } from "../../lib/contracts/types.js";
import type { ClusterApi } from "./access/cluster-api.js";
import { readInstalledApps } from "./apps/records.js";
import { listBars } from "./cluster/barred-nodes.js";
import { readClusterState, readInstallTime, readSavedClusterfile } from "./cluster/cluster-state.js";
import { listNodes } from "./cluster/nodes.js";
import { hasSealerClusterfile } from "./kubeadm/adopt.js";
import { savedNamesIn } from "./kubeadm/certificates.js";
import { clusterSettings, kubeletSettings } from "./kubeadm/live-settings.js";
import { listApiServers } from "./kubeadm/unpin-masters.js";
import { etcdThrough } from "./nodes/choose-runtime.js";
import { findLostParts } from "./objects/lost-parts.js";
import { readCopies, savedClusterSettings } from "./objects/saved-copies.js";
import { listOidcBindings } from "./roles/oidc-roles.js";

/** Reads what every planner may need of a cluster. No call is made for a single node. */
export async function observeCluster(api: ClusterApi): Promise<LiveCluster> {
  const [nodes, state, barredNodes, kubeadm, kubelet, etcdMembers, apps, clusterfile, copies] = await Promise.all([
    listNodes(api),
    readClusterState(api),
    listBars(api),
    clusterSettings(api),
    kubeletSettings(api),
    etcdThrough(api.gateway).then((etcd) => etcd.members()),
    readInstalledApps(api),
    readSavedClusterfile(api),
    readCopies(api),
  ]);
  // A plan that puts kubeadm-config back goes on with the settings that it will then hold.
  const settings = kubeadm?.document ?? savedClusterSettings(copies);
  return {
    ...{ nodes, state, barredNodes, etcdMembers, apps, clusterfile },
    installedAt: await readInstallTime(api),
    apiServers: await listApiServers(api),
    hasSealerClusterfile: await hasSealerClusterfile(api),
    oidcBindings: await listOidcBindings(api),
    apiServerNames: savedNamesIn(settings ?? {}),
    clusterConfiguration: settings ? JSON.stringify(settings) : "",
    lostParts: state && (await findLostParts(api, state, nodes, copies)),
    cgroupDriver: String(kubelet?.document.cgroupDriver ?? ""),
  };
}
