import { addAbortSignal, type Duplex, Readable } from "node:stream";
import { publishAudit } from "../../../../lib/bus/audit.js";
import { API_SERVER_PORT } from "../../../../lib/cluster/endpoints.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import { tunnelRequestCodec } from "../../../../lib/contracts/codecs.js";
import type * as v1 from "../../../../lib/contracts/types.js";
import { failed, toFailure } from "../../../../lib/errors.js";
import { tunnel } from "../../../../lib/service/calls.js";
import { openLink } from "../../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { withAccess } from "../../cluster/observer.js";
import { readTarget } from "../../cluster/read-target.js";
import { splitUpload } from "../add-service.js";

async function dialApiServer(
  context: ServiceContext,
  spec: v1.ClusterSpec,
  first: string,
): Promise<{ link: Duplex; master: string }> {
  const rank = ({ address }: v1.HostSpec): number => Number(address !== first);
  const causes: string[] = [];
  for (const master of spec.hosts.filter(isMaster).sort((a, b) => rank(a) - rank(b))) {
    const { address } = master;
    const request = { host: await withAccess(context, spec, master), address, port: API_SERVER_PORT };
    try {
      return {
        link: await openLink(context, spec.agentPool, tunnel, tunnelRequestCodec.encode(request)),
        master: address,
      };
    } catch (error) {
      causes.push(`${address}: ${toFailure(error).problems[0]?.message}`);
    }
  }
  const message = "no master's API server can be reached";
  throw failed({ code: "API_UNREACHABLE", message, output: causes.join("\n"), next: "see `slipway status`" });
}

/** TLS runs from the caller to the API server, so Slipway sees none of what it carries. */
export async function* proxyConnection(
  context: ServiceContext,
  pieces: AsyncIterable<v1.ProxyRequest>,
  caller: string,
  signal: AbortSignal | undefined,
): AsyncGenerator<v1.ProxyResponse> {
  const { first, content } = await splitUpload(pieces, ({ data }) => data);
  const { spec } = await readTarget(context, first);
  const { link, master } = await dialApiServer(context, spec, first.master);
  try {
    await publishAudit(context.bus, "proxy-opened", { cluster: spec.name, pool: spec.agentPool, caller, host: master });
    if (signal) addAbortSignal(signal, link);
    Readable.from(content)
      .on("error", () => link.destroy())
      .pipe(link);
    yield { master, data: new Uint8Array() };
    for await (const data of link) yield { master: "", data };
  } finally {
    link.destroy();
  }
}
