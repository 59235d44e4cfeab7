import type { V1Node, V1ObjectMeta, V1Pod, V1StatefulSet } from "@kubernetes/client-node";
import { type KubernetesApi, NOT_FOUND, unlessStatus } from "../../access/kubernetes-api.js";
import { nodeNamed } from "../../cluster/nodes.js";
import { nameOf, placeOf, podsLabelled } from "../../cluster/pods.js";

export const ordinalsBelow = (count: number): number[] => Array.from({ length: count }, (_, ordinal) => ordinal);

/** Returns undefined unless the name is the prefix followed by a number. */
export function ordinalIn(name: string, prefix: string): number | undefined {
  const rest = name.slice(prefix.length);
  return name.startsWith(prefix) && /^(0|[1-9]\d*)$/.test(rest) ? Number(rest) : undefined;
}

/** A StatefulSet, with its pods and volume claims. */
export class Workload {
  readonly namespace: string;
  readonly name: string;
  readonly title: string;

  constructor(
    readonly api: KubernetesApi,
    /** The StatefulSet as it was last read. */
    public set: V1StatefulSet,
  ) {
    ({ namespace: this.namespace, name: this.name } = placeOf(set));
    this.title = nameOf(set);
  }

  get replicas(): number {
    return this.set.spec?.replicas ?? 1;
  }

  podName(ordinal: number): string {
    return `${this.name}-${ordinal}`;
  }

  podNames(ordinals: number[]): string {
    return ordinals.map((ordinal) => this.podName(ordinal)).join(", ");
  }

  async refresh(): Promise<void> {
    this.set = await this.api.apps.readNamespacedStatefulSet(placeOf(this.set));
  }

  /** Fails with a conflict if the StatefulSet has changed since it was last read. */
  async resize(replicas: number): Promise<void> {
    const body = { metadata: { resourceVersion: this.set.metadata?.resourceVersion }, spec: { replicas } };
    await this.api.apps.patchNamespacedStatefulSetScale({ ...placeOf(this.set), body }, this.api.mergePatch);
  }

  /** Returns the pods by their ordinals. */
  async pods(): Promise<Map<number, V1Pod>> {
    const pods = await podsLabelled(this.api, this.namespace, this.set.spec?.selector.matchLabels);
    return new Map(
      pods.flatMap((pod) => {
        const ordinal = ordinalIn(placeOf(pod).name, `${this.name}-`);
        return ordinal === undefined ? [] : [[ordinal, pod]];
      }),
    );
  }

  async deletePod(pod: V1Pod): Promise<void> {
    const body = { preconditions: { uid: pod.metadata?.uid } };
    await unlessStatus(NOT_FOUND, this.api.core.deleteNamespacedPod({ ...placeOf(pod), body }));
  }

  async nodeOf({ spec }: V1Pod): Promise<V1Node | undefined> {
    return spec?.nodeName ? nodeNamed(this.api, spec.nodeName) : undefined;
  }

  /** Returns undefined for a claim that comes from none of the templates. */
  ordinalOfClaim(name: string): number | undefined {
    const templates = this.set.spec?.volumeClaimTemplates ?? [];
    return templates.flatMap(({ metadata }) => ordinalIn(name, `${metadata?.name}-${this.name}-`) ?? [])[0];
  }

  async claims(): Promise<Claim[]> {
    const { items } = await this.api.core.listNamespacedPersistentVolumeClaim({ namespace: this.namespace });
    return items.flatMap((claim) => {
      const { name } = placeOf(claim);
      const ordinal = this.ordinalOfClaim(name);
      return ordinal === undefined ? [] : { name, ordinal, metadata: claim.metadata ?? {} };
    });
  }
}

export interface Claim {
  name: string;
  ordinal: number;
  metadata: V1ObjectMeta;
}

export const SPENT = "slipway.io/storage-removed";

/** Whether the claim's replica was emptied and dropped, and has not come back. */
export const isSpent = ({ metadata }: { metadata?: V1ObjectMeta }): boolean =>
  metadata?.annotations?.[SPENT] !== undefined;
