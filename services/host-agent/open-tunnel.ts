import type { Duplex } from "node:stream";
import type { ClientChannel } from "ssh2";
import { required } from "../../lib/contracts/format-version.js";
import type { TunnelRequest } from "../../lib/contracts/types.js";
import { messageOf, transient } from "../../lib/errors/slipway-error.js";
import { hostPort } from "../../lib/network/host-port.js";
import type { Connection, ConnectionPool } from "./ssh/connection-pool.js";

const OPEN_TIMEOUT_MS = 10_000;

function forward(connection: Connection, { address, port }: TunnelRequest): Promise<ClientChannel> {
  return new Promise<ClientChannel>((resolve, reject) => {
    let late = false;
    const timer = setTimeout(() => {
      late = true;
      reject(new Error("no answer"));
    }, OPEN_TIMEOUT_MS).unref();
    connection.client.forwardOut("127.0.0.1", 0, address, port, (error, channel) => {
      clearTimeout(timer);
      if (error) reject(error);
      else if (late) channel.close();
      else resolve(channel);
    });
  }).catch((error: unknown) => {
    throw transient({
      code: "TUNNEL_FAILED",
      host: connection.address,
      message: `cannot connect from the host to ${hostPort(address, port)}: ${messageOf(error)}`,
      next: "check that the service on that port is running, and that sshd has AllowTcpForwarding on",
    });
  });
}

/** Resolves once the link is joined to a TCP connection made from the host. */
export function openTunnel(
  connections: ConnectionPool,
  pool: string,
  request: TunnelRequest,
  link: Duplex,
): Promise<void> {
  return new Promise((opened, reject) => {
    const carry = async (connection: Connection): Promise<void> => {
      const channel = await forward(connection, request);
      const cut = (): void => void link.destroy();
      connection.client.once("error", cut).once("close", cut);
      channel.on("error", cut);
      link.pipe(channel).pipe(link);
      opened();
      if (!link.destroyed) await new Promise((closed) => link.once("close", closed));
      connection.client.off("error", cut).off("close", cut);
      channel.close();
    };
    connections.use(pool, required(request.host, "a tunnel's host"), carry).catch(reject);
  });
}
