import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import type { ProxyRequest } from "../../lib/contracts/types.js";
import { badInput, messageOf, toFailure } from "../../lib/errors/slipway-error.js";
import type { Session } from "../session/session.js";

/** Listens on loopback, and carries each connection to an API server through the session's server. */
export async function carryConnections(
  session: Session,
  port: number,
  route: Omit<ProxyRequest, "data">,
): Promise<Server> {
  let { master } = route;
  const carry = async (socket: Socket): Promise<void> => {
    const closed = new AbortController();
    socket.once("close", () => closed.abort());
    async function* requests(): AsyncGenerator<ProxyRequest> {
      yield { ...route, master, data: new Uint8Array() };
      for await (const data of socket.iterator({ destroyOnReturn: false }))
        yield { cluster: "", clusterfile: undefined, master: "", data };
    }
    for await (const answer of session.api.clusters.proxy(requests(), closed.signal)) {
      master = answer.master || master;
      if (!socket.write(answer.data)) await once(socket, "drain", { signal: closed.signal });
    }
    socket.end();
  };
  const server = createServer({ noDelay: true }, (socket) => {
    socket.on("error", () => undefined);
    carry(socket).catch((error: unknown) => {
      if (!socket.destroyed) session.output.problems(toFailure(error).problems, "warning");
      socket.destroy();
    });
  });
  await once(server.listen(port, "127.0.0.1"), "listening").catch((error: unknown) => {
    throw badInput({ code: "CANNOT_LISTEN", message: messageOf(error), next: "choose another --port" });
  });
  return server;
}
