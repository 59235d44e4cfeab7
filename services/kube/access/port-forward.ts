import { once } from "node:events";
import type { RequestOptions } from "node:https";
import { Duplex } from "node:stream";
import type { ClientOptions } from "ws";
import { messageOf } from "../../../lib/errors.js";

const PROTOCOL = "v4.channel.k8s.io";
const DATA_CHANNEL = 0;
const PORT_BYTES = 2;
const HANDSHAKE_TIMEOUT_MS = 10_000;

/** The Kubernetes client has port forwarding too, but it cannot use a tunnel and does not report a lost connection. */
export async function forwardPort(
  server: string,
  options: RequestOptions,
  { namespace, pod, port }: { namespace: string; pod: string; port: number },
): Promise<Duplex> {
  const { WebSocket } = await import("ws");
  const path = `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${encodeURIComponent(pod)}/portforward`;
  const url = `${server.replace(/\/$/, "")}${path}?ports=${port}`;
  const socket = new WebSocket(url, PROTOCOL, {
    ...(options as ClientOptions),
    handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
  });
  const stream = new Duplex({
    read: () => undefined,
    write: (chunk: Buffer, _encoding, done) => socket.send(Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]), done),
    destroy(error, done): void {
      socket.terminate();
      done(error);
    },
  });
  // Each channel begins with the port's number.
  const begun = new Set<number | undefined>();
  socket.on("message", (message: Buffer) => {
    const [channel] = message;
    const data = message.subarray(begun.has(channel) ? 1 : 1 + PORT_BYTES);
    begun.add(channel);
    if (data.length === 0) return;
    if (channel === DATA_CHANNEL) stream.push(data);
    else stream.destroy(new Error(data.toString()));
  });
  socket.on("close", () => stream.push(null));
  socket.on("error", (error) => stream.destroy(error));
  // The stream may fail before its user adds a listener, and the user then finds it destroyed.
  stream.on("error", () => undefined);
  await once(socket, "open").catch((error: unknown) => {
    throw new Error(`cannot forward a port of this pod (${messageOf(error)}); that needs the right pods/portforward`);
  });
  return stream;
}
