import { credentialsOf, externalEtcdOf, isEndpointOn } from "../../../lib/cluster/external-etcd.js";
import { externalEtcdViewCodec } from "../../../lib/contracts/codecs.js";
import type { ExternalEtcd, ExternalEtcdQuery, ExternalEtcdView } from "../../../lib/contracts/types.js";
import { failed, required } from "../../../lib/errors.js";
import { givenFiles } from "../../../lib/hosts/settings/wanted-settings.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Step } from "../../../lib/steps/step.js";
import { type Gateway, gatewayOf } from "../access/gateway.js";
import { attemptOf } from "../cluster/nodes.js";
import { kubeScript } from "../kubeadm/node-scripts.js";
import { EtcdAccess, etcdInUse } from "./etcd-access.js";
import { claimPrefix, readHoldings, removeMarker } from "./install-marker.js";

async function clusterIdInUse(gateway: Gateway, wanted: ExternalEtcd): Promise<string> {
  const { etcd: inUse, isExternal } = await etcdInUse(gateway);
  if (!isExternal || inUse.endpoints.join() === wanted.endpoints.join()) return "";
  const endpoints = await (await EtcdAccess.open(gateway, inUse)).endpoints();
  return endpoints.find(({ healthy }) => healthy)?.clusterId ?? "";
}

/** Answers what one master sees of an external etcd, and changes nothing. */
export async function viewExternalEtcd(
  context: ServiceContext,
  pool: string,
  query: ExternalEtcdQuery,
): Promise<ExternalEtcdView> {
  const [host, etcd] = [required(query.master, "the master"), required(query.etcd, "etcd's settings")];
  const gateway = { context, pool, host };
  const access = await EtcdAccess.open(gateway, etcd, query);
  const view = externalEtcdViewCodec.create({ master: host.address, missingFiles: access.missingFiles });
  if (view.missingFiles.length > 0) return view;
  const [endpoints, idInUse] = await Promise.all([access.endpoints(), clusterIdInUse(gateway, etcd)]);
  const { hasData = false, interruptedInstall = "" } =
    query.inspectsData && endpoints.some(({ healthy }) => healthy)
      ? await access.onAny((connection) => readHoldings(connection, etcd.prefix))
      : {};
  return { ...view, endpoints, clusterIdInUse: idInUse, hasData, interruptedInstall };
}

/** Runs `init` of the first master, with an external etcd only once that is known to hold no other cluster. */
export async function onEmptyEtcd(step: Step, init: (() => Promise<void>) | undefined): Promise<void> {
  const etcd = externalEtcdOf(step.recipe);
  if (!etcd) return init?.();
  const access = await EtcdAccess.open(gatewayOf(step, step.host), etcd);
  if (init) {
    const { clusterId, dispatch } = step.command;
    // An earlier attempt's API server would write its keys again.
    const stop = { title: "stopping an earlier attempt", text: kubeScript(step, "wipe-earlier-attempt.sh") };
    await step.change(stop, { name: `${stop.title} ${dispatch}` });
    const claim = { clusterId, attempt: `${attemptOf(step)}.${dispatch}` };
    await step.confirm();
    if (!(await access.onAny((connection) => claimPrefix(connection, etcd.prefix, claim)))) {
      const message = `the external etcd has keys under ${etcd.prefix} that are not this install's`;
      throw failed({ code: "ETCD_IN_USE", message, next: "run the same command again, whose plan says what to do" });
    }
    await init();
  }
  await step.confirm();
  await access.onAny((connection) => removeMarker(connection, etcd.prefix));
}

/** Lists the endpoints that do not serve this master. With `excusesOwn`, one on the step's own host may be down. */
export async function unhealthyEndpoints(
  step: Step,
  gateway: Gateway,
  etcd: ExternalEtcd,
  excusesOwn: boolean,
): Promise<string[]> {
  const given = givenFiles(step.recipe, gateway.host.address, credentialsOf(etcd));
  const endpoints = await (await EtcdAccess.open(gateway, etcd, { givenFiles: given })).endpoints();
  return endpoints
    .filter(({ url, healthy }) => !healthy && !(excusesOwn && isEndpointOn(url, step.host)))
    .map(({ url, error }) => `etcd at ${url} is unhealthy: ${error}`);
}
