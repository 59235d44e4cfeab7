import type { V1Pod, V1Volume } from "@kubernetes/client-node";
import { storageAccessCodec, storageGoalCodec } from "../../../lib/contracts/codecs.js";
import type { Evacuation, LocalVolume, Problem, VolumeQuery, VolumeSurvey } from "../../../lib/contracts/types.js";
import { problem, toFailure } from "../../../lib/errors/slipway-error.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import { explain, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { mustLeave, placeOf, podsOn } from "../drain/pods.js";
import { selectsNode } from "../nodes/selects-node.js";
import { DATABASES, withDatabase } from "./databases.js";
import { isSpent } from "./steps/claims.js";
import { describeStorage } from "./survey-storage.js";
import { ordinalIn, ordinalsBelow, Workload } from "./workload.js";

// Pods mount these to look at the host, not to keep data.
const SYSTEM_PATHS =
  /^\/($|(proc|sys|dev|run|etc|boot|usr|lib|lib64|tmp|opt\/cni|var\/(run|log|lib\/(kubelet|docker|containerd)))(\/|$))/;

interface Replica {
  workload: Workload;
  ordinal: number;
}

interface Found extends LocalVolume {
  replica: Replica | undefined;
}

function writesTo({ spec }: V1Pod, { name, hostPath }: V1Volume): boolean {
  const mounts = spec?.containers.flatMap(({ volumeMounts = [] }) => volumeMounts) ?? [];
  const isFolder = hostPath !== undefined && /^(Directory|$)/.test(hostPath.type ?? "");
  return isFolder && !SYSTEM_PATHS.test(hostPath.path) && mounts.some((each) => each.name === name && !each.readOnly);
}

const claimsOf = ({ metadata, spec }: V1Pod): string[] =>
  (spec?.volumes ?? []).flatMap(({ persistentVolumeClaim: claim }) =>
    claim ? `${metadata?.namespace}/${claim.claimName}` : [],
  );

async function findVolumes(api: KubernetesApi, names: string[]): Promise<Found[]> {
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
  const found: Found[] = [];
  const add = (node: string, description: string, replica: Replica | undefined, spent = false): number =>
    found.push({ node, description, replica, isSpent: spent, workload: replica?.workload.title ?? "" });

  for (const { metadata, spec } of volumes) {
    const { namespace = "", name = "" } = spec?.claimRef ?? {};
    const pod = pods.find((each) => claimsOf(each).includes(`${namespace}/${name}`));
    const affinity = spec?.nodeAffinity?.required;
    const within = nodes.filter((node) => affinity && selectsNode(affinity, node)).map((node) => placeOf(node).name);
    const isStranded = within.length > 0 && within.every((node) => names.includes(node));
    // A folder on a host is local whatever its volume says about where it can be reached.
    const node = isStranded ? within[0] : (spec?.hostPath || spec?.local) && pod?.spec?.nodeName;
    if (!node || !name) continue;
    const claim = await unlessStatus(NOT_FOUND, api.core.readNamespacedPersistentVolumeClaim({ namespace, name }));
    if (!claim || claim.spec?.volumeName !== metadata?.name) continue;
    const replica = replicaBy(namespace, (workload) => workload.ordinalOfClaim(name));
    const isRetired = replica !== undefined && replica.ordinal >= replica.workload.replicas && isSpent(claim);
    add(
      node,
      `the volume ${metadata?.name} (claim ${namespace}/${name}${pod ? `, pod ${placeOf(pod).name}` : ""})`,
      replica,
      isRetired,
    );
  }
  for (const pod of pods.filter(mustLeave)) {
    const { namespace, name } = placeOf(pod);
    const replica = replicaBy(namespace, (workload) => ordinalIn(name, `${workload.name}-`));
    for (const volume of pod.spec?.volumes ?? []) {
      // Data in an emptyDir is meant to be lost, unless it is a database's.
      const isData = replica && volume.emptyDir && !replica.workload.set.spec?.volumeClaimTemplates?.length;
      if (isData || writesTo(pod, volume))
        add(
          pod.spec?.nodeName ?? "",
          `the folder ${volume.hostPath?.path ?? volume.name} (pod ${namespace}/${name})`,
          replica,
        );
    }
  }
  return found;
}

/** Only the highest ordinals can leave a StatefulSet, and no more of them are removed than must be. */
async function evacuate(
  api: KubernetesApi,
  workload: Workload,
  ordinals: number[],
  holder: string,
): Promise<Evacuation> {
  const { title } = workload;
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

/** The data that would go with these nodes, and how the databases among it can be moved first. */
export async function describeVolumes(api: KubernetesApi, { nodes, holder }: VolumeQuery): Promise<VolumeSurvey> {
  const found = await findVolumes(api, nodes);
  const replicas = found.flatMap(({ replica, isSpent: spent }) => (replica && !spent ? replica : []));
  const evacuations = [...new Set(replicas.map(({ workload }) => workload))].map((workload) =>
    evacuate(
      api,
      workload,
      replicas.filter((each) => each.workload === workload).map(({ ordinal }) => ordinal),
      holder,
    ),
  );
  return { volumes: found.map(({ replica: _, ...volume }) => volume), evacuations: await Promise.all(evacuations) };
}
