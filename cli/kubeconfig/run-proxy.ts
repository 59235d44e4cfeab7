import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, type Server, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { GetClusterRequest, GetKubeconfigRequest, ProxyRequest } from "../../lib/contracts/types.js";
import { toFailure } from "../../lib/errors.js";
import { quote } from "../../lib/shell.js";
import { listenOnLoopback, runChild, untilInterrupted } from "../session/local-endpoint.js";
import type { Session } from "../session/session.js";
import { mergeKubeconfig, readOwnKubeconfig } from "./merge-kubeconfig.js";

/** Creates a server that forwards each connection to a Kubernetes API server through the Slipway server. */
function createForwarder(session: Session, route: Omit<ProxyRequest, "data">): Server {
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
  return createServer({ noDelay: true }, (socket) => {
    socket.on("error", () => undefined);
    carry(socket).catch((error: unknown) => {
      if (!socket.destroyed) session.output.problems(toFailure(error).problems, "warning");
      socket.destroy();
    });
  });
}

interface ProxyTerms {
  target: GetClusterRequest;
  port: number;
  credential: Pick<GetKubeconfigRequest, "ttlSeconds" | "role" | "namespace">;
  /** The kubeconfig to merge into. Without one, a temporary file is used until the command ends. */
  file: string | undefined;
  command: string[];
}

function temporaryFile(): string {
  const folder = mkdtempSync(join(tmpdir(), "slipway-proxy-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  return join(folder, "kubeconfig");
}

export async function runProxy(
  session: Session,
  { target, port, credential, file, command }: ProxyTerms,
): Promise<void> {
  const { output, api } = session;
  const issued = await api.clusters.getKubeconfig({ ...target, ...credential, endpoint: "127.0.0.1" });
  const server = createForwarder(session, { ...target, cluster: issued.name, master: issued.master });
  const address = await listenOnLoopback(server, port);
  try {
    const own = readOwnKubeconfig(issued.kubeconfig);
    own.clusters[0].cluster = { ...own.clusters[0].cluster, server: `https://${address}` };
    const kubeconfig = file ?? temporaryFile();
    const context = await mergeKubeconfig(kubeconfig, own, "-proxy");
    if (command.length > 0) return await runChild(session, command, { KUBECONFIG: kubeconfig });
    output.result({ address, kubeconfig, context, expiresAt: issued.expiresAt }, [
      `Forwarding ${address} to the cluster ${issued.name}, until Ctrl-C. The credential expires ${issued.expiresAt}.`,
      `  kubectl --kubeconfig ${quote(kubeconfig)} --context ${context} get nodes`,
    ]);
    await untilInterrupted(session);
  } finally {
    server.close();
  }
}
