import { runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { unpinArguments, usesOwnEtcd } from "../../../lib/cluster/pinned-arguments.js";
import type { ApiServer, Host } from "../../../lib/contracts/types.js";
import { failed, messageOf } from "../../../lib/errors.js";
import { renderCode, renderScript } from "../../../lib/hosts/render-script.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { readFromHost, type Step } from "../../../lib/steps/step.js";
import { awaitApiReady, type ClusterApi } from "../access/cluster-api.js";
import { EtcdClient } from "../access/etcd-client.js";
import { gatewayOf } from "../access/gateway.js";
import { listNodes } from "../cluster/nodes.js";
import { clusterSettings } from "./live-settings.js";

/** Reads the mirror pods, which also cover a master that refuses SSH. */
export async function listApiServers({ core }: ClusterApi): Promise<ApiServer[]> {
  const labelSelector = "tier=control-plane,component=kube-apiserver";
  const { items } = await core.listNamespacedPod({ namespace: "kube-system", labelSelector });
  return items.map(({ spec }) => {
    const words = spec?.containers.flatMap(({ command = [], args = [] }) => [...command, ...args]) ?? [];
    const flag = (name: string): string =>
      words.findLast((word) => word.startsWith(`--${name}=`))?.slice(`--${name}=`.length) ?? "";
    return {
      node: spec?.nodeName ?? "",
      etcdServers: flag("etcd-servers"),
      etcdServersOverrides: flag("etcd-servers-overrides"),
      advertiseAddress: flag("advertise-address"),
    };
  });
}

/** An API server that was moved to an etcd which nothing has used would serve an empty cluster. */
async function requireEtcdInUse(step: Step, host: Host): Promise<void> {
  if (await (await EtcdClient.open(gatewayOf(step, host))).hasKeys()) return;
  throw failed({
    code: "ETCD_UNUSED",
    host: host.address,
    message: "the etcd on the masters is empty, so the API servers keep the cluster's data in another one",
    next: "move the data to the masters' etcd; Slipway cannot adopt a cluster with an external etcd",
  });
}

/** Removes the arguments that name particular masters from kubeadm's settings, which each new master inherits. */
export async function unpinSettings(step: Step, api: ClusterApi): Promise<void> {
  const live = await clusterSettings(api);
  if (!live) return;
  const masters = (await listNodes(api)).filter(({ controlPlane }) => controlPlane);
  const { settings, dropped } = unpinArguments(live.document, masters, step.command.masters);
  if (dropped.length === 0) return;
  if (runsEtcd(step.recipe)) await requireEtcdInUse(step, api.gateway.host);
  await step.confirm();
  await live.replace(settings);
  step.note(`took ${dropped.join(", ")} out of the ConfigMap kubeadm-config`);
}

/** Restarts a master's API server with its own etcd member and address, unless it has them already. */
export async function unpinApiServer(step: Step, host: Host = step.host): Promise<void> {
  await requireEtcdInUse(step, host);
  const text = renderScript("services/kube/scripts/unpin-api-server.sh", {
    address: host.address,
    masters: [...step.command.masters, ...INPUT.formerMasters.read(step)].join(),
  });
  const next = "read `journalctl -u kubelet` on the host, fix the cause, then run the same command again";
  await step.change({ title: "pointing the API server at its own etcd member", text, next }, { host });
  await awaitApiReady(step, host);
}

/**
 * The last check before a member leaves etcd, made on the manifests themselves. A plan normally covers this, but one
 * that an earlier release made does not. A master that does not answer is left to the plan's check, so that it cannot
 * block every removal.
 */
export async function unpinDependentApiServers(step: Step): Promise<void> {
  const others = step.command.gateways.filter(({ address }) => address !== step.host.address);
  const text = renderCode("static_pod_flag kube-apiserver etcd-servers");
  const dependsOnOthers = async (host: Host): Promise<boolean> => {
    const etcdServers = await readFromHost(gatewayOf(step, host), {
      title: "reading the API server's arguments",
      text,
    }).catch((error: unknown) => step.note(`${host.address} was not checked: ${messageOf(error)}`));
    const master = { address: host.address, name: host.nodeName };
    return Boolean(etcdServers) && !usesOwnEtcd({ etcdServers: etcdServers ?? "" }, master);
  };
  const verdicts = await Promise.all(others.map(dependsOnOthers));
  for (const host of others.filter((_, index) => verdicts[index])) await unpinApiServer(step, host);
}
