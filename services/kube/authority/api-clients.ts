// Kubernetes' client libraries read a pod's ca.crt only when they start, so a pod that uses the API has to be replaced
// before the API servers show certificates of another CA.
import type {
  RbacV1Subject,
  V1DaemonSet,
  V1Deployment,
  V1ObjectMeta,
  V1Pod,
  V1StatefulSet,
} from "@kubernetes/client-node";
import pLimit from "p-limit";
import type { ApiClient } from "../../../lib/contracts/types.js";
import { failed, required } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { allItems, everyItem, type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import {
  isFinished,
  isPodReady,
  isTerminating,
  podsLabelled,
  podsOnUnreadyNodes,
  replacePods,
} from "../cluster/pods.js";
import { readAuthorityFiles } from "../kubeadm/authority-files.js";
import { installsCni } from "../proof/network-parts.js";

/** `kubectl rollout restart` sets the same annotation, and operators and GitOps tools know to leave it alone. */
const RESTARTED_AT = "kubectl.kubernetes.io/restartedAt";
const ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount";
const WORKLOADS_AT_ONCE = 4;
const PATIENCE_MS: number = 10 * 60_000;

interface Owner {
  kind: string;
  namespace: string;
  name: string;
}

type Workload = V1Deployment & V1StatefulSet & V1DaemonSet;
type Client = ApiClient & { owner: Owner; selector: Record<string, string> | undefined };

const titleOf = ({ kind, namespace, name }: Owner): string => `${kind} ${namespace}/${name}`;

function ownerOf({ metadata }: V1Pod): Owner {
  const { namespace = "", name: own = "", labels, ownerReferences } = metadata ?? {};
  const { apiVersion = "v1", kind = "Pod", name = own } = ownerReferences?.find(({ controller }) => controller) ?? {};
  // Other projects have controllers of their own under the same names.
  if (!["v1", "apps/v1", "batch/v1"].includes(apiVersion))
    return { kind: `${kind}.${apiVersion.split("/")[0]}`, namespace, name };
  const suffix = `-${labels?.["pod-template-hash"]}`;
  const isOfDeployment = kind === "ReplicaSet" && name.endsWith(suffix);
  return isOfDeployment
    ? { kind: "Deployment", namespace, name: name.slice(0, -suffix.length) }
    : { kind, namespace, name };
}

/** The names of the users and groups that some binding gives rights, beyond those that every account has. */
async function subjectsWithRights({ rbac }: KubernetesApi): Promise<Set<string>> {
  type Binding = { metadata?: V1ObjectMeta; subjects?: RbacV1Subject[] };
  const bindings: Binding[] = [
    ...(await allItems((page) => rbac.listClusterRoleBinding(page))),
    ...(await allItems((page) => rbac.listRoleBindingForAllNamespaces(page))),
  ];
  const namesIn = ({ metadata, subjects = [] }: Binding): string[] =>
    subjects
      .filter(({ kind }) => kind !== "Group" || !metadata?.labels?.["kubernetes.io/bootstrapping"])
      .map(({ kind, name, namespace }) =>
        kind === "ServiceAccount" ? `system:serviceaccount:${namespace ?? metadata?.namespace}:${name}` : name,
      );
  return new Set(bindings.flatMap(namesIn));
}

/** Nearly every pod mounts an account's token, but only one whose account has rights can do anything with it. */
function usesApi({ metadata, spec }: V1Pod, subjects: Set<string>): boolean {
  const mountsCa =
    spec?.containers.some(({ volumeMounts }) => volumeMounts?.some(({ mountPath }) => mountPath === ACCOUNT_FOLDER)) ||
    spec?.volumes?.some(({ configMap, projected }) =>
      [configMap, ...(projected?.sources ?? []).map((each) => each.configMap)].some(
        (each) => each?.name === "kube-root-ca.crt",
      ),
    );
  const names = [
    `system:serviceaccount:${metadata?.namespace}:${spec?.serviceAccountName ?? "default"}`,
    `system:serviceaccounts:${metadata?.namespace}`,
    "system:serviceaccounts",
  ];
  return Boolean(mountsCa) && names.some((name) => subjects.has(name));
}

async function readWorkload({ apps }: KubernetesApi, { kind, ...place }: Owner): Promise<Workload | undefined> {
  const read: Record<string, (() => Promise<object>) | undefined> = {
    Deployment: () => apps.readNamespacedDeployment(place),
    StatefulSet: () => apps.readNamespacedStatefulSet(place),
    DaemonSet: () => apps.readNamespacedDaemonSet(place),
  };
  const reading = read[kind]?.();
  return reading && ((await unlessStatus(NOT_FOUND, reading)) as Workload | undefined);
}

/** Whether a change of the workload's template replaces all of its pods. */
const rollsItsPods = ({ spec }: Workload): boolean =>
  !spec?.paused && spec?.updateStrategy?.type !== "OnDelete" && !spec?.updateStrategy?.rollingUpdate?.partition;

/** Whether the workload's own strategy leaves it without a pod for a while. */
const stopsToRestart = ({ kind }: Owner, { spec }: Workload): boolean =>
  spec?.strategy?.type === "Recreate" || (kind === "StatefulSet" && spec?.replicas === 1);

async function findClients(api: KubernetesApi): Promise<Client[]> {
  const subjects = await subjectsWithRights(api);
  const owners = new Map<string, { owner: Owner; oldestPodAt: number }>();
  for await (const pod of everyItem((page) => api.core.listPodForAllNamespaces(page), 500)) {
    if (isFinished(pod) || isTerminating(pod) || !usesApi(pod, subjects)) continue;
    const [owner, createdAt] = [ownerOf(pod), new Date(pod.metadata?.creationTimestamp ?? 0).getTime()];
    const oldestPodAt = Math.min(createdAt, owners.get(titleOf(owner))?.oldestPodAt ?? createdAt);
    owners.set(titleOf(owner), { owner, oldestPodAt });
  }
  const clients: Client[] = [];
  for (const [title, { owner, oldestPodAt }] of [...owners].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const workload = await readWorkload(api, owner);
    clients.push({
      title,
      owner,
      oldestPodAt,
      selector: workload?.spec?.selector.matchLabels,
      canRestart: workload !== undefined && rollsItsPods(workload),
      stopsToRestart: stopsToRestart(owner, workload ?? {}),
      isSystem: owner.namespace === "kube-system" || (owner.kind === "DaemonSet" && installsCni(workload ?? {})),
    });
  }
  return clients;
}

/** Lists the workloads and the lone pods that use the API, for a plan. */
export async function describeApiClients(api: KubernetesApi): Promise<{ clients: ApiClient[] }> {
  const clients = await findClients(api);
  return { clients: clients.map(({ owner: _owner, selector: _selector, ...client }) => client) };
}

function markTemplate({ apps, mergePatch }: KubernetesApi, { kind, ...place }: Owner, mark: string): Promise<object> {
  const patch = { ...place, body: { spec: { template: { metadata: { annotations: { [RESTARTED_AT]: mark } } } } } };
  if (kind === "Deployment") return apps.patchNamespacedDeployment(patch, mergePatch);
  if (kind === "StatefulSet") return apps.patchNamespacedStatefulSet(patch, mergePatch);
  return apps.patchNamespacedDaemonSet(patch, mergePatch);
}

/** Rolls the workload by its own strategy, and waits until as many new pods are ready as old ones were. */
export async function restartWorkload(
  step: Step,
  api: KubernetesApi,
  { owner, title, selector }: Client,
  mark: string,
): Promise<void> {
  const look = async (): Promise<{ pods: V1Pod[]; stranded: V1Pod[] }> => {
    const labelled = await podsLabelled(api, owner.namespace, selector);
    const own = labelled.filter((pod) => titleOf(ownerOf(pod)) === title && !isFinished(pod));
    const stranded = await podsOnUnreadyNodes(
      api,
      own.filter((pod) => !isPodReady(pod)),
    );
    return { pods: own.filter((pod) => !stranded.includes(pod)), stranded };
  };
  const isOld = ({ metadata }: V1Pod): boolean => metadata?.annotations?.[RESTARTED_AT] !== mark;
  const readyBefore = (await look()).pods.filter(isPodReady);
  await step.confirm();
  if (!(await unlessStatus(NOT_FOUND, markTemplate(api, owner, mark)))) return;
  step.note(`Restarting the ${title}.`);

  let [progress, progressAt] = ["", 0];
  const outcome = async (): Promise<"done" | "stuck" | undefined> => {
    const [{ pods, stranded }, workload] = [await look(), await readWorkload(api, owner)];
    const ready = pods.filter(isPodReady);
    const old = ready.filter(isOld);
    // A node that has just died still counts as Ready for a while, and so do its pods.
    const downNodes = new Set(stranded.map(({ spec }) => spec?.nodeName));
    const replaceable = readyBefore.filter(({ spec }) => !downNodes.has(spec?.nodeName)).length;
    const wanted = Math.min(replaceable, workload?.spec?.replicas ?? workload?.status?.desiredNumberScheduled ?? 0);
    if (old.length === 0 && ready.length >= wanted) return "done";
    // A DaemonSet waits for its pod on a node that is down, and replaces no other meanwhile.
    if (owner.kind === "DaemonSet" && stranded.length > 0 && ready.length === pods.length && ready.length >= wanted)
      await replacePods(step, api, old.slice(0, 1), "since it does not trust the new CA");
    const counts = `${old.length} old and ${ready.length - old.length} new pods are ready`;
    if (counts !== progress) [progress, progressAt] = [counts, performance.now()];
    return performance.now() - progressAt > PATIENCE_MS ? "stuck" : undefined;
  };
  if ((await waitFor(outcome, { timeoutMs: step.remainingMs * 0.9, signal: step.signal })) === "done") return;
  throw failed({
    code: "WORKLOAD_NOT_RESTARTED",
    message: `the ${title} has not replaced its pods, which do not trust the new CA: ${progress}`,
    next: "fix the cause, then run the same command again; with --keep-pods, you restart your own workloads yourself",
  });
}

export async function restartApiClients(step: Step, api: ClusterApi): Promise<void> {
  // The mark is the same for every attempt, so no workload restarts twice.
  const mark = required((await readAuthorityFiles(step)).rotation, "the rotation's files on the master").started;
  const keepsPods = INPUT.keepsPods.read(step);
  const clients = (await findClients(api)).filter(({ canRestart, isSystem }) => canRestart && (isSystem || !keepsPods));
  const isDaemon = ({ owner }: Client): boolean => owner.kind === "DaemonSet";
  // While a node's kube-proxy or pod network restarts, it does not follow other pods that come and go.
  for (const client of clients.filter(isDaemon)) await restartWorkload(step, api, client, mark);
  const limited = pLimit(WORKLOADS_AT_ONCE);
  const restarts = clients
    .filter((each) => !isDaemon(each))
    .map((each) => limited(restartWorkload, step, api, each, mark));
  await Promise.all(restarts).finally(() => limited.clearQueue());
}
