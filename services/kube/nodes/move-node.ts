import type { FoundCertificate } from "../../../lib/cluster/certificates.js";
import { runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { failed } from "../../../lib/errors.js";
import { renderCode, renderScript } from "../../../lib/hosts/render-script.js";
import { INPUT, lifetimeOf, OUTPUTS } from "../../../lib/steps/inputs.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import { awaitApiReady, type ClusterApi, withStepApi } from "../access/cluster-api.js";
import { EtcdClient } from "../access/etcd-client.js";
import { NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { noteEndpointChange } from "../cluster/cluster-state.js";
import { describeNode } from "../cluster/nodes.js";
import { daemonSetOf, placeOf, podsOn } from "../cluster/pods.js";
import {
  authorityThatSigned,
  nodeNameIn,
  readAuthorities,
  readCertificates,
  reissue,
} from "../kubeadm/certificates.js";

const CERTIFICATES_WITH_ADDRESS: string[] = ["apiserver", "etcd/server", "etcd/peer"];
const TIMEOUT_MS: number = 3 * 60_000;

/** Reissues the master's certificates that must name its new address. Returns paths and certificates in alternation. */
async function withNewAddress(step: Step, found: FoundCertificate[]): Promise<string[]> {
  const authorities = await readAuthorities(step);
  const renewed: string[] = [];
  for (const { name, path, certificate } of found.filter((each) => CERTIFICATES_WITH_ADDRESS.includes(each.name))) {
    const authority = authorityThatSigned(certificate, authorities);
    if (!authority) {
      throw failed({
        code: "FOREIGN_CERTIFICATE",
        message: `${name} was not signed by one of the cluster's CAs, so Slipway cannot add the new address to it`,
        next: "give the host its former address back",
      });
    }
    const options = { lifetimeSeconds: lifetimeOf(step), moreNames: [step.host.address] };
    renewed.push(path, await reissue(certificate, authority, options));
  }
  return renewed;
}

async function awaitNewAddress(step: Step, { core }: ClusterApi, name: string): Promise<void> {
  const hasNewAddress = async (): Promise<boolean> =>
    describeNode(await core.readNode({ name })).address === step.host.address;
  if (await waitFor(hasNewAddress, { timeoutMs: Math.min(TIMEOUT_MS, step.remainingMs), signal: step.signal })) return;
  throw failed({
    code: "KUBELET_SILENT",
    message: `the kubelet was restarted, but the Node ${name} does not report the host's new address`,
    next: "read `journalctl -u kubelet` on the host, fix the cause, then run the same command again",
  });
}

/** kube-proxy and the pod network read the node's address and the masters' when they start. */
async function restartNetworkPods(api: ClusterApi, node: string): Promise<void> {
  for (const pod of await podsOn(api, node))
    if (pod.spec?.hostNetwork && daemonSetOf(pod))
      await unlessStatus(NOT_FOUND, api.core.deleteNamespacedPod(placeOf(pod)));
}

/** Moves a node to its host's new address, keeping the Node, its volumes and, on a master, etcd's data. */
export async function moveNode(step: Step): Promise<StepOutputs> {
  const { host } = step;
  const former = INPUT.formerAddresses.read(step)[host.address] ?? host.address;
  const found = await readCertificates(step);
  const name = nodeNameIn(found);
  const asMaster = isMaster(host);
  const text = renderScript(["lib/hosts/network/kubelet.sh", "services/kube/scripts/move-node.sh"], {
    ...{ former, address: host.address, node_name: name, as_master: asMaster },
    renewed: asMaster ? await withNewAddress(step, found) : [],
  });
  await step.change({ title: "moving the node to its new address", text });
  if (asMaster) await awaitApiReady(step);
  await withStepApi(step, async (api) => {
    await step.confirm();
    if (asMaster && runsEtcd(step.recipe)) await (await EtcdClient.open(api.gateway)).movePeer(former, host.address);
    // Once the move is over, only this note shows that the cluster's endpoint is an address which no host has.
    if (asMaster && INPUT.endpointChange.read(step).endpoint) await noteEndpointChange(step, api);
    await awaitNewAddress(step, api, name);
    await restartNetworkPods(api, name);
  });
  await step.change({ title: "noting the move", text: renderCode('rm -f "$state/moved-from"') });
  return { [OUTPUTS.nodeName]: name };
}
