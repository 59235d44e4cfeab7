import { type Duplex, PassThrough } from "node:stream";
import type { TunnelRequest } from "../../../lib/contracts/types.js";
import { messageOf, required, type SlipwayError, transient } from "../../../lib/errors.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { hostPort } from "../../../lib/network.js";
import type { Connection } from "./connection.js";
import type { ConnectionPool } from "./connection-pool.js";
import { forward, isProhibited } from "./dial.js";
import { execScript } from "./exec-script.js";

const RELAY_OPEN_MS = 20_000;

interface Tunnel {
  request: TunnelRequest;
  link: Duplex;
  opened(): void;
}

function tunnelFailed({ address }: Connection, request: TunnelRequest, cause: string): SlipwayError {
  return transient({
    code: "TUNNEL_FAILED",
    host: address,
    message: `cannot connect from the host to ${hostPort(request.address, request.port)}: ${cause}`,
    next: "check that the service on that port is running",
  });
}

/** Relays the tunnel through a shell script, for a host whose sshd has `AllowTcpForwarding no`. */
async function relay(connection: Connection, { request, link, opened }: Tunnel): Promise<void> {
  const [input, output] = [new PassThrough(), new PassThrough()];
  const timer = setTimeout(() => output.destroy(), RELAY_OPEN_MS).unref();
  let isOpen = false;
  output.once("data", (first: Buffer) => {
    clearTimeout(timer);
    isOpen = true;
    opened();
    output.pause().unshift(first.subarray(1));
    link.pipe(input);
    output.pipe(link);
  });
  link.once("close", () => output.destroy());
  const script = renderScript("services/host-agent/scripts/relay.sh", { address: request.address, port: request.port });
  const cause = await execScript(connection, script, { input: async () => input, output }).then(
    ({ stderr }) => stderr.trim().split(": ").at(-1) ?? "",
    messageOf,
  );
  output.end();
  if (!isOpen) throw tunnelFailed(connection, request, cause);
}

async function carry(connection: Connection, tunnel: Tunnel): Promise<void> {
  const { request, link, opened } = tunnel;
  const client = await connection.client();
  const channel = await forward(client, request.address, request.port).catch((error: unknown) => {
    if (isProhibited(error)) return "prohibited" as const;
    throw tunnelFailed(connection, request, messageOf(error));
  });
  if (channel === "prohibited") return relay(connection, tunnel);
  if (!channel) throw tunnelFailed(connection, request, "no answer");
  const cut = (): void => void link.destroy();
  client.once("error", cut).once("close", cut);
  channel.on("error", cut);
  link.pipe(channel).pipe(link);
  opened();
  if (!link.destroyed) await new Promise((closed) => link.once("close", closed));
  client.off("error", cut).off("close", cut);
  channel.close();
}

/** Resolves once the link is joined to a TCP connection made from the host. */
export function openTunnel(
  connections: ConnectionPool,
  pool: string,
  request: TunnelRequest,
  link: Duplex,
): Promise<void> {
  return new Promise((opened, reject) => {
    const host = required(request.host, "a tunnel's host");
    connections.use(pool, host, (connection) => carry(connection, { request, link, opened })).catch(reject);
  });
}
