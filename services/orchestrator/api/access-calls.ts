import { isIP } from "node:net";
import { addAbortSignal, type Duplex, Readable } from "node:stream";
import { publishAudit } from "../../../lib/audit/publish-audit.js";
import { API_SERVER_PORT } from "../../../lib/cluster/endpoints.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { isCertificateName } from "../../../lib/clusterfile/names.js";
import { tunnelRequestCodec } from "../../../lib/contracts/codecs.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { badInput, failed, toFailure } from "../../../lib/errors/slipway-error.js";
import { issueKubeconfig, tunnel } from "../../../lib/link/calls.js";
import { callService } from "../../../lib/link/link-call.js";
import { openLink } from "../../../lib/link/open-link.js";
import { hostPort, splitHostPort } from "../../../lib/network/host-port.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { withAccess } from "../hosts/with-access.js";
import { readTarget } from "../intent/read-intent.js";
import { Observer } from "../observe/observer.js";
import { requireLive } from "../observe/require-live.js";
import { splitUpload } from "./split-upload.js";

const USUAL_TTL_SECONDS = 86_400;
const LONGEST_TTL_SECONDS: number = 365 * 86_400;

function readEndpoint(text: string): string {
  const bare = text.replace(/^https:\/\//, "").replace(/\/$/, "");
  const { host, port } = isIP(bare) ? { host: bare, port: 0 } : splitHostPort(bare);
  if (isCertificateName(host) && !host.includes("*") && port <= 65_535) return hostPort(host, port || API_SERVER_PORT);
  const next = "write HOST or HOST:PORT, such as api.example.com:6443";
  throw badInput({ code: "INVALID_ENDPOINT", message: "the endpoint is not an address", next });
}

export async function getKubeconfig(
  context: ServiceContext,
  request: v1.GetKubeconfigRequest,
  caller: string,
): Promise<v1.GetKubeconfigResponse> {
  const endpoint = request.endpoint && readEndpoint(request.endpoint);
  const ttlSeconds = request.ttlSeconds || USUAL_TTL_SECONDS;
  if (ttlSeconds > LONGEST_TTL_SECONDS)
    throw badInput({
      code: "INVALID_LIFETIME",
      message: "the credential would last too long",
      next: "give at most 1y",
    });
  const { spec } = await readTarget(context, request);
  const { name: cluster, agentPool: pool } = spec;
  const observer = new Observer(context, spec);
  await observer.findCluster();
  requireLive(cluster, observer.observed);
  const query = { gateways: observer.gateways, cluster, caller, ttlSeconds, endpoint };
  const { text, expiresAt, master } = await callService(context, pool, issueKubeconfig, query);
  await publishAudit(context.bus, "kubeconfig-read", { cluster, pool, caller, expiresAt });
  return { kubeconfig: text, expiresAt, master, name: cluster };
}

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
