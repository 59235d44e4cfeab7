import type { V1ObjectMeta, V1Pod, V1PodSpec, V1StatefulSet, V1Volume } from "@kubernetes/client-node";
import { storageAccessCodec, storageGoalCodec } from "../../../lib/contracts/codecs.js";
import type { Evacuation, LocalVolume, Problem, VolumeQuery, VolumeSurvey } from "../../../lib/contracts/types.js";
import { failed, problem, toFailure } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { explain, type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { findNode } from "../cluster/nodes.js";
import { daemonSetOf, isFinished, isStatic, mustLeave, nameOf, placeOf, podsOn } from "../cluster/pods.js";
import { selectsNode } from "../cluster/selectors.js";
import { isSpent, ordinalIn, ordinalsBelow, Workload } from "./database/workload.js";
import { DATABASES, withDatabase } from "./open-database.js";
import { describeStorage } from "./survey-storage.js";

// Pods mount these folders to inspect the host, not to keep data. Only the first list applies to a database.
const NEVER_DATA = /^\/($|(proc|sys|dev|run|etc|boot|var\/(run|log))(\/|$))/;
const RARELY_DATA = /^\/((usr\/)?(bin|sbin|lib|lib64|src)|tmp|opt\/cni|var\/lib\/(kubelet|docker|containerd))(\/|$)/;

interface Replica {
  workload: Workload;
  ordinal: number;
}

export interface FoundVolume extends LocalVolume {
  replica: Replica | undefined;
}

/** A folder that may hold data on any node, since nothing in the API ties it to one. */
interface Candidate {
  path: string;
  description: string;
}

function keepsData({ spec }: V1Pod, { name, hostPath, emptyDir }: V1Volume, replica: Replica | undefined): boolean {
  // Data in an emptyDir is meant to be lost, unless it is all that a database has.
  if (emptyDir) return replica !== undefined && !replica.workload.set.spec?.volumeClaimTemplates?.length;
  if (!hostPath || !/^(Directory|$)/.test(hostPath.type ?? "")) return false;
  if (NEVER_DATA.test(hostPath.path) || (!replica && RARELY_DATA.test(hostPath.path))) return false;
  const mounts = spec?.containers.flatMap(({ volumeMounts = [] }) => volumeMounts) ?? [];
  return mounts.some((each) => each.name === name && !each.readOnly);
}

const claimsOf = ({ metadata, spec }: V1Pod): string[] =>
  (spec?.volumes ?? []).flatMap(({ persistentVolumeClaim: claim }) =>
    claim ? `${metadata?.namespace}/${claim.claimName}` : [],
  );

/** Lists the hostPath folders of workloads that may have no running pod just now. */
async function idleFolders(api: KubernetesApi, sets: V1StatefulSet[], pods: V1Pod[]): Promise<Candidate[]> {
  const [{ items: deployments }, { items: schedules }] = await Promise.all([
    api.apps.listDeploymentForAllNamespaces(),
    api.batch.listCronJobForAllNamespaces(),
  ]);
  const foldersOf = (kind: string, owner: { metadata?: V1ObjectMeta }, spec: V1PodSpec | undefined): Candidate[] =>
    (spec?.volumes ?? []).flatMap((volume) => {
      const path = volume.hostPath?.path;
      if (!path || !keepsData({ spec }, volume, undefined)) return [];
      return { path, description: `the folder ${path} (${kind} ${nameOf(owner)})` };
    });
  const isScaledToZero = ({ spec }: { spec?: { replicas?: number } }): boolean => spec?.replicas === 0;
  return [
    ...sets.filter(isScaledToZero).flatMap((each) => foldersOf("StatefulSet", each, each.spec?.template.spec)),
    ...deployments.filter(isScaledToZero).flatMap((each) => foldersOf("Deployment", each, each.spec?.template.spec)),
    ...schedules.flatMap((each) => foldersOf("CronJob", each, each.spec?.jobTemplate.spec?.template.spec)),
    ...pods
      .filter((pod) => isFinished(pod) && !isStatic(pod) && !daemonSetOf(pod))
      .flatMap((pod) => foldersOf("pod", pod, pod.spec)),
  ];
}

/** Finds the volumes that would be lost with these nodes. A `pathToCheck` counts only if its node has files there. */
export async function findVolumes(api: KubernetesApi, names: string[]): Promise<FoundVolume[]> {
  const [{ items: nodes }, { items: volumes }, { items: sets }, pods] = await Promise.all([
    api.core.listNode(),
    api.core.listPersistentVolume(),
    api.apps.listStatefulSetForAllNamespaces(),
    Promise.all(names.map((name) => podsOn(api, name))).then((all) => all.flat()),
  ]);
  const workloads = sets
    .filter((set) => DATABASES.some((each) => each.runsIn(set)))
    .map((set) => new Workload(api, set));
  const replicaBy = (namespace: string, ordinalOf: (workload: Workload) => number | undefined): Replica | undefined =>
    workloads.flatMap((workload) => {
      const ordinal = workload.namespace === namespace ? ordinalOf(workload) : undefined;
      return ordinal === undefined ? [] : { workload, ordinal };
    })[0];
  const found: FoundVolume[] = [];
  const add = (node: string, description: string, replica?: Replica, more: Partial<LocalVolume> = {}): void => {
    const workload = replica?.workload.title ?? "";
    found.push({ node, description, replica, workload, isSpent: false, pathToCheck: "", ...more });
  };
  // Holds the node and path of each folder that a pod on that node accounts for, whether or not it counts as data.
  const accountedFor = new Set<string>();
  const candidates: Candidate[] = [];

  for (const { metadata, spec, status } of volumes) {
    const { namespace = "", name = "" } = spec?.claimRef ?? {};
    const pod = pods.find((each) => claimsOf(each).includes(`${namespace}/${name}`));
    const affinity = spec?.nodeAffinity?.required;
    const within = nodes.filter((node) => affinity && selectsNode(affinity, node)).map((node) => placeOf(node).name);
    const isStranded = within.length > 0 && within.every((node) => names.includes(node));
    // A folder on a host is local whatever its volume says about where it can be reached.
    const node = isStranded ? within[0] : (spec?.hostPath || spec?.local) && pod?.spec?.nodeName;
    const path = (spec?.hostPath ?? spec?.local)?.path;
    if (node) accountedFor.add(`${node} ${path}`);
    const mayBeHere = !affinity || within.some((each) => names.includes(each));
    if (path && status?.phase === "Bound" && mayBeHere && !isStranded && !NEVER_DATA.test(path))
      candidates.push({
        path,
        description: `the volume ${metadata?.name} (claim ${namespace}/${name}, folder ${path})`,
      });
    if (!node || !name || (pod && (isStatic(pod) || daemonSetOf(pod)))) continue;
    const claim = await unlessStatus(NOT_FOUND, api.core.readNamespacedPersistentVolumeClaim({ namespace, name }));
    const replica = replicaBy(namespace, (workload) => workload.ordinalOfClaim(name));
    const isEphemeral = !replica && claim?.metadata?.ownerReferences?.some(({ kind }) => kind === "Pod");
    if (!claim || claim.spec?.volumeName !== metadata?.name || isEphemeral) continue;
    const isRetired = replica !== undefined && replica.ordinal >= replica.workload.replicas && isSpent(claim);
    const users = `claim ${namespace}/${name}${pod ? `, pod ${placeOf(pod).name}` : ""}`;
    add(node, `the volume ${metadata?.name} (${users})`, replica, { isSpent: isRetired });
  }
  for (const pod of pods.filter(mustLeave)) {
    const { namespace, name } = placeOf(pod);
    const replica = replicaBy(namespace, (workload) => ordinalIn(name, `${workload.name}-`));
    for (const volume of pod.spec?.volumes ?? []) {
      const description = `the folder ${volume.hostPath?.path ?? volume.name} (pod ${namespace}/${name})`;
      if (keepsData(pod, volume, replica)) add(pod.spec?.nodeName ?? "", description, replica);
    }
  }
  for (const { spec } of pods.filter((pod) => !isFinished(pod)))
    for (const { hostPath } of spec?.volumes ?? []) accountedFor.add(`${spec?.nodeName} ${hostPath?.path}`);
  candidates.push(...(await idleFolders(api, sets, pods)));
  for (const node of names) {
    for (const { path, description } of candidates.filter((each) => !accountedFor.has(`${node} ${each.path}`)))
      add(node, description, undefined, { pathToCheck: path });
  }
  return found;
}

/** A replica may have arrived since the plan was made, which may be long ago if the operation was resumed. */
export async function requireNoReplica(step: Step, api: ClusterApi): Promise<void> {
  const node = INPUT.leavesForGood.read(step) && (await findNode(step, api));
  if (!node) return;
  for (const { replica, description } of await findVolumes(api, [placeOf(node).name])) {
    if (!replica || replica.ordinal >= replica.workload.replicas) continue;
    const message = `${description} holds a replica of ${replica.workload.title}`;
    throw failed({ code: "HOST_HOLDS_DATA", message, next: "run the command again for a new plan" });
  }
}

/** Only the highest ordinals can leave a StatefulSet, and no more of them are removed than must be. */
async function evacuate(workload: Workload, leaving: Replica[], holder: string): Promise<Evacuation> {
  const { api, title } = workload;
  const ordinals = leaving.filter((each) => each.workload === workload).map(({ ordinal }) => ordinal);
  const replicas = Math.min(...ordinals, workload.replicas);
  const bystanders = ordinalsBelow(workload.replicas).filter(
    (ordinal) => ordinal > replicas && !ordinals.includes(ordinal),
  );
  const blocked = (obstacles: Problem[]): Evacuation => ({ workload: title, survey: undefined, obstacles });
  if (replicas === 0 || bystanders.length > 0) {
    const others =
      replicas === 0 ? "no replica would be left" : `${workload.podNames(bystanders)} would have to go too`;
    const next =
      replicas === 0
        ? "keep this host"
        : `keep this host, or run \`slipway storage scale ${title} --replicas ${replicas}\` first`;
    return blocked([
      problem({ code: "NOT_HIGHEST_ORDINAL", message: `only the highest ordinals can leave, so ${others}`, next }),
    ]);
  }
  const goal = storageGoalCodec.create({ workload: title, replicas });
  try {
    const survey = await withDatabase(api, title, storageAccessCodec.create(), (opened) =>
      describeStorage(opened, goal, holder),
    );
    return survey.obstacles.length > 0 ? blocked(survey.obstacles) : { workload: title, survey, obstacles: [] };
  } catch (error) {
    return blocked(toFailure(explain(error)).problems);
  }
}

/** Describes the data that would be lost with these nodes, and how the databases among it can be moved first. */
export async function describeVolumes(api: KubernetesApi, { nodes, holder }: VolumeQuery): Promise<VolumeSurvey> {
  const found = await findVolumes(api, nodes);
  const replicas = found.flatMap(({ replica, isSpent: spent }) => (replica && !spent ? replica : []));
  const workloads = [...new Set(replicas.map(({ workload }) => workload))];
  const evacuations = await Promise.all(workloads.map((workload) => evacuate(workload, replicas, holder)));
  // An unmarked claim that an earlier replica left behind holds nothing that a scale-in would move.
  const isLeftOver = ({ workload, ordinal }: Replica): boolean =>
    ordinal >= workload.replicas &&
    evacuations.some((each) => each.workload === workload.title && each.survey?.leaving.includes(ordinal) === false);
  const volumes = found.map(({ replica, ...volume }) =>
    replica && isLeftOver(replica) ? { ...volume, workload: "" } : volume,
  );
  return { volumes, evacuations };
}
