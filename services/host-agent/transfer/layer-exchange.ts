import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { PassThrough } from "node:stream";
import type { Host, ImageLayer } from "../../../lib/contracts/types.js";
import { hexOf } from "../../../lib/digest.js";
import { messageOf } from "../../../lib/errors.js";
import { hostPort } from "../../../lib/network.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import { runScriptOverSsh } from "../ssh/run-script.js";
import { filesScript, sendLayer, shortName, sizeOf, transferMeter } from "./layers.js";
import { Swarm } from "./swarm.js";

// Sending a smaller layer over SSH takes less time than arranging a transfer between hosts.
const WORTH_SHARING_BYTES: number = 1024 * 1024;

/** Puts a layer in the host's `incoming` folder, and returns whether other hosts still need to fetch it from there. */
export type FetchLayer = (layer: ImageLayer) => Promise<boolean>;

/** Delivers image layers to this agent's hosts, from host to host where possible. */
export class LayerExchange {
  private readonly swarms = new Map<string, Swarm<Host>>();

  constructor(private readonly connections: ConnectionPool) {}

  /** Other hosts of the operation may fetch from the step's host until `work` ends. */
  async takePart(step: Step, layers: ImageLayer[], work: (fetch: FetchLayer) => Promise<void>): Promise<void> {
    const { operation } = step.command;
    const swarm = this.swarms.get(operation) ?? new Swarm<Host>();
    this.swarms.set(operation, swarm);
    const worthSharing = layers.filter(({ sizeBytes }) => sizeBytes >= WORTH_SHARING_BYTES);
    const shared = step.context.settings.shareLayers ? worthSharing.map(({ digest }) => digest) : [];
    const member = swarm.join(step.host, shared);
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

// This range lies above the NodePorts and above Linux's ephemeral ports.
const PORTS = [61_000, 65_536] as const;

/** Makes the step's host fetch a layer from another host, with a key that is valid for this transfer only. */
async function passLayer(step: Step, connections: ConnectionPool, layer: ImageLayer, from: Host): Promise<boolean> {
  const digest = hexOf(layer.digest);
  const terms = {
    digest,
    size: layer.sizeBytes,
    address: from.address,
    name: `${digest}.layer`,
    key: randomBytes(32).toString("hex"),
    place: hostPort(from.address, randomInt(...PORTS)),
  };
  const title = `fetching layer ${shortName(layer)} from ${from.address}`;
  const [lifeline, announcement] = [new PassThrough(), new PassThrough()];
  const script = filesScript(step, title, "serve-layer.sh", terms).text;
  const request = { host: from, script, deadlineSeconds: step.remainingSeconds, marker: undefined, secrets: [] };
  const streams = { input: async (): Promise<PassThrough> => lifeline, output: announcement };
  const serving = runScriptOverSsh(connections, step.command.pool, request, streams);
  const hangUp = (): void => void lifeline.end();
  step.signal.addEventListener("abort", hangUp);
  try {
    const ended = serving.then(({ log }) =>
      Promise.reject(new Error(log.trim() || "the other host did not start serving the layer")),
    );
    await Promise.race([once(announcement, "data"), ended]);
    await step.read(filesScript(step, title, ["fetch-layer.sh", "receive-file.sh"], terms));
    return true;
  } catch (error) {
    step.signal.throwIfAborted();
    step.note(`${title} did not work, so it is sent over SSH: ${messageOf(error)}`);
    return false;
  } finally {
    step.signal.removeEventListener("abort", hangUp);
    hangUp();
  }
}
