import type { V1Node } from "@kubernetes/client-node";
import { FORMAT_VERSION } from "../../../lib/contracts/format-version.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import { NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";

export const DRAIN_CLOCK = "slipway.io/drain";
const SAVE_EVERY_SECONDS = 5;

/**
 * How long one drain has been at work, kept on the Node. Time in which nobody drained does not count, so neither an
 * old cordon nor an outage of Slipway gets a pod forced.
 */
export class DrainClock {
  private readonly startedAt: number = performance.now();
  private readonly earlierSeconds: number;
  private savedSeconds: number;

  constructor(
    private readonly api: KubernetesApi,
    private readonly node: V1Node,
    private readonly attempt: string,
  ) {
    const [version, owner, seconds] = node.metadata?.annotations?.[DRAIN_CLOCK]?.split(" ") ?? [];
    this.earlierSeconds = (Number(version) === FORMAT_VERSION && owner === attempt && Number(seconds)) || 0;
    this.savedSeconds = this.earlierSeconds;
  }

  async read(): Promise<number> {
    const seconds = this.earlierSeconds + (performance.now() - this.startedAt) / 1000;
    if (seconds - this.savedSeconds < SAVE_EVERY_SECONDS) return seconds;
    this.savedSeconds = seconds;
    const body = {
      metadata: { annotations: { [DRAIN_CLOCK]: `${FORMAT_VERSION} ${this.attempt} ${Math.floor(seconds)}` } },
    };
    await unlessStatus(
      NOT_FOUND,
      this.api.core.patchNode({ name: this.node.metadata?.name ?? "", body }, this.api.mergePatch),
    );
    return seconds;
  }
}
