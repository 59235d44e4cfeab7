import { X509Certificate } from "node:crypto";
import { createSecureContext } from "node:tls";
import { MOST_REPLICAS, parseMetadAddress, parseWorkload } from "../../../../lib/cluster/storage-goal.js";
import { storageAccessCodec, storageGoalCodec } from "../../../../lib/contracts/codecs.js";
import type { MetadTls, ScaleStorageRequest, StorageAccess, StorageGoal } from "../../../../lib/contracts/types.js";
import { badInput, messageOf, type ProblemFields } from "../../../../lib/errors.js";
import { required } from "../../../../lib/format-version.js";
import { show } from "../../../../lib/messages.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import type { Intent } from "../../cluster/desired-cluster.js";
import { Findings } from "../../cluster/findings.js";
import { gatewaysOf, type Observed } from "../../cluster/observed.js";
import { asItStands, byKubeconfig, wholeCluster } from "../../cluster/read-cluster.js";
import { checkObservable, identifyCluster } from "../../planning/check-cluster.js";
import { addressesOf, type Draft } from "../../planning/draft.js";
import { NO_CLUSTER } from "../../planning/stage.js";
import { asPlanHost } from "../reconcile/sort-hosts.js";
import { storageWork } from "./storage-work.js";

function tlsFault({ ca, certificate, key }: MetadTls): string | undefined {
  if (Boolean(certificate) !== Boolean(key)) return "a client certificate and its key go together";
  try {
    if (ca) new X509Certificate(ca);
    if (certificate) createSecureContext({ cert: certificate, key });
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

function faultsOf({ workload, replicas }: StorageGoal, { metad, metadTls }: StorageAccess): ProblemFields[] {
  const faults: ProblemFields[] = [];
  if (!parseWorkload(workload))
    faults.push({
      code: "INVALID_WORKLOAD",
      message: `${show(workload)} is not NAMESPACE/NAME`,
      next: "write it as nebula/nebula-storaged",
    });
  if (replicas < 1 || replicas > MOST_REPLICAS)
    faults.push({
      code: "INVALID_REPLICAS",
      message: `${replicas} replicas are out of range`,
      next: `give 1 to ${MOST_REPLICAS}`,
    });
  for (const address of metad.filter((each) => !parseMetadAddress(each)))
    faults.push({
      code: "INVALID_METAD",
      message: `${show(address)} is not an address of metad`,
      next: "write it as HOST or HOST:PORT",
    });
  const fault = metadTls && tlsFault(metadTls);
  if (fault)
    faults.push({
      code: "INVALID_TLS",
      message: `the TLS settings for metad cannot be used: ${fault}`,
      next: "give PEM files, and a key with no passphrase",
    });
  return faults;
}

export async function storageIntent(context: ServiceContext, request: ScaleStorageRequest): Promise<Intent> {
  const [goal, access] = [storageGoalCodec.create(request.goal), storageAccessCodec.create(request.access)];
  const faults = faultsOf(goal, access);
  if (faults.length > 0) throw badInput(...faults);
  const intent = access.kubeconfig
    ? await byKubeconfig(context, "storage-scale", request.cluster, access.kubeconfig)
    : asItStands(await wholeCluster(context, "storage-scale", request));
  return { ...intent, storage: { goal, access } };
}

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
