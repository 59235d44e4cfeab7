import type { V1Job, V1ObjectMeta, V1Pod, V1PodSpec } from "@kubernetes/client-node";
import { sha256 } from "../../../lib/digest.js";
import { transient } from "../../../lib/errors.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import { CONFLICT, type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { attemptOf } from "../cluster/nodes.js";

const namespace = "kube-system";
const name = "slipway-probe";
const SET_LABEL = "slipway.io/probe";
const NODE_LABEL = "slipway.io/probe-on";
const USER_PREFIX = "slipway.io/used-by-";
const NOBODY = 65_535;
const SPARE_SECONDS = 60;
const REMOVAL_TIMEOUT_MS = 15_000;

// A Node's name may be too long for a label, or for a part of a pod's name.
const shortDigest = (text: string): string => sha256(text).slice(0, 10);

/** The probe passes the Pod Security level `restricted`, needs no scheduler, and fits on a node with no CPU left. */
const podSpec = (image: string): V1PodSpec => ({
  tolerations: [{ operator: "Exists" }],
  automountServiceAccountToken: false,
  enableServiceLinks: false,
  terminationGracePeriodSeconds: 1,
  securityContext: { runAsNonRoot: true, runAsUser: NOBODY, seccompProfile: { type: "RuntimeDefault" } },
  containers: [
    {
      name: "pause",
      image,
      imagePullPolicy: "IfNotPresent",
      resources: { requests: { cpu: "0", memory: "0" }, limits: { memory: "64Mi" } },
      securityContext: {
        allowPrivilegeEscalation: false,
        readOnlyRootFilesystem: true,
        capabilities: { drop: ["ALL"] },
      },
    },
  ],
});

/**
 * The probe pods, at most one on a node, which the steps of one operation share.
 *
 * A Job that runs no pod owns them. Each step notes itself on the Job, and the last to leave removes everything. If
 * Slipway is killed, the Job's deadline passes, and Kubernetes removes the Job and all that it owns.
 */
export class Probes {
  /** The Job's UID is part of the pods' names, so new pods need not wait for an earlier Job's to be deleted. */
  private owner = "";
  private readonly annotation: string;
  /** Steps of any other attempt have been killed, so nothing waits for them. */
  private readonly attempt: string;

  constructor(
    private readonly api: KubernetesApi,
    step: Step,
  ) {
    this.annotation = USER_PREFIX + shortDigest(step.host.address);
    this.attempt = attemptOf(step);
  }

  /** Returns the probes on these nodes, and starts the missing ones, which last for about `seconds` at most. */
  async ensure(nodes: string[], image: string, seconds: number): Promise<V1Pod[]> {
    if (this.owner) {
      const found = await this.list(nodes);
      if (found.length === nodes.length) return found;
    }
    await this.join(image, seconds);
    const found = await this.list(nodes);
    const missing = nodes.filter((node) => !found.some(({ spec }) => spec?.nodeName === node));
    const start = (nodeName: string): Promise<unknown> => {
      const metadata = this.owned(`-${shortDigest(nodeName)}`, { [NODE_LABEL]: shortDigest(nodeName) });
      const body = { metadata, spec: { ...podSpec(image), nodeName } };
      return unlessStatus(CONFLICT, this.api.core.createNamespacedPod({ namespace, body }));
    };
    await Promise.all(missing.map(start));
    return this.list(nodes);
  }

  /** The last user to leave returns only when nothing is left. */
  async leave(): Promise<void> {
    const { batch, core, networking } = this.api;
    const job = await this.annotate(null);
    if (!job?.metadata) return;
    const { annotations = {}, uid = "", resourceVersion = "" } = job.metadata;
    if (Object.entries(annotations).some(([key, value]) => key.startsWith(USER_PREFIX) && value === this.attempt))
      return;
    // A step that has joined meanwhile has changed the Job, so the deletion's precondition fails.
    const body = { preconditions: { uid, resourceVersion }, propagationPolicy: "Background" };
    const deletion = unlessStatus(NOT_FOUND, batch.deleteNamespacedJob({ name, namespace, body }));
    if (!(await unlessStatus(CONFLICT, deletion))) return this.leave();

    // The garbage collector would do the rest, but only some time after the operation has ended.
    const all = { namespace, labelSelector: `${SET_LABEL}=${uid}` };
    await networking.deleteCollectionNamespacedNetworkPolicy(all);
    await core.deleteCollectionNamespacedPod(all);
    const haveStopped = async (): Promise<boolean> =>
      !(await core.listNamespacedPod(all)).items.some(({ status }) => status?.startTime);
    await waitFor(haveStopped, { timeoutMs: REMOVAL_TIMEOUT_MS });
    // A node that is down never confirms that its pod has gone.
    await core.deleteCollectionNamespacedPod({ ...all, gracePeriodSeconds: 0 });
  }

  private async list(nodes: string[]): Promise<V1Pod[]> {
    const labelSelector = `${SET_LABEL}=${this.owner},${NODE_LABEL} in (${nodes.map(shortDigest).join()})`;
    return (await this.api.core.listNamespacedPod({ namespace, labelSelector })).items;
  }

  private annotate(value: string | null): Promise<V1Job | undefined> {
    const { batch, mergePatch } = this.api;
    const body = { metadata: { annotations: { [this.annotation]: value } } };
    return unlessStatus(NOT_FOUND, batch.patchNamespacedJob({ name, namespace, body }, mergePatch));
  }

  private async join(image: string, seconds: number): Promise<void> {
    const { batch, networking } = this.api;
    const { attempt } = this;
    const body: V1Job = {
      metadata: { name, annotations: { [this.annotation]: attempt } },
      spec: {
        parallelism: 0,
        activeDeadlineSeconds: seconds + SPARE_SECONDS,
        ttlSecondsAfterFinished: 0,
        template: { spec: { ...podSpec(image), restartPolicy: "Never" } },
      },
    };
    const job =
      (await unlessStatus(CONFLICT, batch.createNamespacedJob({ namespace, body }))) ?? (await this.annotate(attempt));
    if (!job?.metadata?.uid)
      throw transient({ code: "PROBE_NOT_READY", message: `the Job ${name} was removed meanwhile` });
    if (this.owner === job.metadata.uid) return;
    this.owner = job.metadata.uid;
    // NetworkPolicies are additive, so this one exempts the probes from a default deny and affects no other pod.
    const spec = { podSelector: { matchLabels: { [SET_LABEL]: this.owner } }, ingress: [{}], egress: [{}] };
    const policy = { metadata: this.owned(""), spec };
    await unlessStatus(CONFLICT, networking.createNamespacedNetworkPolicy({ namespace, body: policy }));
  }

  private owned(suffix: string, labels: Record<string, string> = {}): V1ObjectMeta {
    return {
      name: `${name}-${this.owner.slice(0, 8)}${suffix}`,
      labels: { ...labels, [SET_LABEL]: this.owner },
      ownerReferences: [{ apiVersion: "batch/v1", kind: "Job", name, uid: this.owner }],
    };
  }
}
