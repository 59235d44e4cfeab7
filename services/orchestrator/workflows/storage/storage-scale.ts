import { X509Certificate } from "node:crypto";
import { createSecureContext } from "node:tls";
import { MOST_REPLICAS, parseMetadAddress, parseWorkload } from "../../../../lib/cluster/storage-goal.js";
import { storageAccessCodec, storageGoalCodec } from "../../../../lib/contracts/codecs.js";
import type { MetadTls, ScaleStorageRequest, StorageAccess, StorageGoal } from "../../../../lib/contracts/types.js";
import { badInput, messageOf, type ProblemFields, required } from "../../../../lib/errors.js";
import { show } from "../../../../lib/messages.js";
import { surveyStorage } from "../../../../lib/service/calls.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { type DesiredCluster, keepingMembers } from "../../cluster/desired-cluster.js";
import { Findings } from "../../cluster/findings.js";
import { addressesOf, gatewaysOf, type Observed } from "../../cluster/observed.js";
import type { Observer } from "../../cluster/observer.js";
import { byKubeconfig, wholeCluster } from "../../cluster/read-cluster.js";
import { lockHolderOf } from "../../cluster/read-target.js";
import { checkObservable, identifyCluster } from "../../planning/check-cluster.js";
import { type Draft, everyHostAsItIs, managedHosts, SAME_MEMBERS } from "../../planning/draft.js";
import { NO_CLUSTER } from "../../planning/stage.js";
import { controlPlanes, type Workflow } from "../../planning/workflow.js";
import { storageWork } from "./storage-work.js";

interface StorageTerms extends DesiredCluster {
  storage: { goal: StorageGoal; access: StorageAccess };
}

/** Changes the number of a database's storage replicas, and moves its data so that none is lost. */
export const scaleStorage: Workflow<"scaleStorage", StorageTerms> = {
  call: "scaleStorage",
  name: "storage-scale",
  role: "operate",
  read,
  observes: { api: true, hosts: controlPlanes, replicas: true, surveys: surveyDatabase },
  plan: planStorage,
};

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

async function read(context: ServiceContext, request: ScaleStorageRequest): Promise<StorageTerms> {
  const [goal, access] = [storageGoalCodec.create(request.goal), storageAccessCodec.create(request.access)];
  const faults = faultsOf(goal, access);
  if (faults.length > 0) throw badInput(...faults);
  const desired = access.kubeconfig
    ? await byKubeconfig(context, request.cluster, access.kubeconfig)
    : keepingMembers(await wholeCluster(context, request));
  return { ...desired, storage: { goal, access } };
}

async function surveyDatabase({ spec, storage, problems }: StorageTerms, observer: Observer): Promise<void> {
  const { context, observed, gateways } = observer;
  if (problems.length > 0 || !(observed.live || storage.access.kubeconfig)) return;
  const holder = await lockHolderOf(context, spec.name);
  observed.storage = await observer.ask(surveyStorage, { ...storage, gateways, holder });
}

function planStorage(terms: StorageTerms, observed: Observed): Draft {
  const { access } = terms.storage;
  const findings = new Findings(terms);
  const clusterId = identifyCluster(terms, observed, findings);
  if (!access.kubeconfig) checkObservable(terms, observed, findings);
  for (const each of observed.storage?.obstacles ?? []) findings.refuse(each);
  for (const each of observed.storage?.warnings ?? []) findings.warn(each);
  findings.throwIfAny();

  const recipe = required(terms.recipe, "the recipe");
  const topology = { ...NO_CLUSTER, gateways: addressesOf(gatewaysOf(recipe.cluster, observed)) };
  const plan = {
    ...storageWork(recipe, topology, required(observed.storage, "the survey")),
    ...SAME_MEMBERS,
    clusterId,
    warnings: findings.warnings,
    hosts: everyHostAsItIs(observed),
    keepsRecord: true,
  };
  return { plan, recipe, hostsToRecord: managedHosts(observed), sealedInputs: { storageAccess: access } };
}
