import type { Host, ImageLayer } from "../../../lib/contracts/types.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import { sendLayer, sizeOf } from "../steps/layers.js";
import { transferMeter } from "../steps/transfer.js";
import { passLayer } from "./pass-layer.js";
import { Swarm } from "./swarm.js";

// A smaller one is sent sooner than a transfer is arranged.
const WORTH_SHARING_BYTES: number = 1024 * 1024;

/** Puts a layer in the host's `incoming` folder, and gives whether others still need it from there. */
export type FetchLayer = (layer: ImageLayer) => Promise<boolean>;

/** Gets layers to this agent's hosts, from each other where it can. */
export class LayerExchange {
  private readonly swarms = new Map<string, Swarm<Host>>();

  constructor(private readonly connections: ConnectionPool) {}

  /** Other hosts of the operation may fetch from the step's host until `work` ends. */
  async takePart(step: Step, layers: ImageLayer[], work: (fetch: FetchLayer) => Promise<void>): Promise<void> {
    const { operation } = step.command;
    const swarm = this.swarms.get(operation) ?? new Swarm<Host>();
    this.swarms.set(operation, swarm);
    const shared = layers.filter(
      ({ sizeBytes }) => step.context.settings.shareLayers && sizeBytes >= WORTH_SHARING_BYTES,
    );
    const member = swarm.join(
      step.host,
      shared.map(({ digest }) => digest),
    );
    const meter = transferMeter(step, sizeOf(layers));
    const fetch: FetchLayer = (layer) => {
      const fromAgent = (): Promise<void> => sendLayer(step, this.connections, layer, meter);
      const fromPeer = async (peer: Host): Promise<boolean> => {
        const hasWorked = await passLayer(step, this.connections, layer, peer);
        if (hasWorked) meter.count(layer.sizeBytes);
        return hasWorked;
      };
      return swarm.obtain(member, layer.digest, { fromAgent, fromPeer }, step.signal);
    };
    await work(fetch).finally(() => {
      swarm.leave(member);
      if (swarm.isEmpty) this.swarms.delete(operation);
    });
  }
}
