import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { PassThrough } from "node:stream";
import type { Host, ImageLayer } from "../../../lib/contracts/types.js";
import { hexOf } from "../../../lib/digest/verify.js";
import { messageOf } from "../../../lib/errors/slipway-error.js";
import { hostPort } from "../../../lib/network/host-port.js";
import type { Step } from "../../../lib/steps/step.js";
import { runScriptOverSsh } from "../run-script.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import { filesScript, shortName } from "../steps/layers.js";

// Above the node ports, and above those that Linux picks for outgoing connections.
const PORTS = [61_000, 65_536] as const;

/** Has the step's host fetch a layer from another, under a key that serves this one transfer. */
export async function passLayer(
  step: Step,
  connections: ConnectionPool,
  layer: ImageLayer,
  from: Host,
): Promise<boolean> {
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
  const request = { host: from, deadlineSeconds: step.remainingSeconds, marker: undefined, secrets: [] };
  const script = filesScript(step, title, "serve-layer.sh", terms).text;
  const serving = runScriptOverSsh(
    connections,
    step.command.pool,
    { ...request, script },
    { input: async () => lifeline, output: announcement },
  );
  const hangUp = (): void => void lifeline.end();
  step.signal.addEventListener("abort", hangUp);
  try {
    const ended = serving.then(({ log }) => Promise.reject(new Error(log.trim() || "it serves nothing")));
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
