import { type Agent, request as httpRequest, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import { request as httpsRequest } from "node:https";
import type { LookupFunction } from "node:net";
import { pipeline } from "node:stream/promises";
import { HttpProxyAgent } from "http-proxy-agent";
import { HttpsProxyAgent } from "https-proxy-agent";
import { getProxyForUrl } from "proxy-from-env";
import { isLoopback } from "./network.js";
import { SLIPWAY_VERSION } from "./package-path.js";

export interface HttpRequest {
  method?: string;
  headers?: OutgoingHttpHeaders;
  body?: () => AsyncIterable<Uint8Array>;
  signal?: AbortSignal;
  /** Accepts any certificate. */
  insecure?: boolean;
  /** The CAs in PEM to trust, instead of the system's. */
  ca?: string | undefined;
  /** Resolves the host's name, unless a proxy does. */
  lookup?: LookupFunction;
  /** Supplies an agent to use instead of this machine's network and the proxy that its environment names. */
  agentFor?: (url: URL) => Agent;
}

const SILENCE_MS: number = 5 * 60_000;
const MOST_REDIRECTS = 10;
// Many sites, proxies and firewalls refuse a request that names no client, and Node names none by itself.
const CLIENT_HEADERS: OutgoingHttpHeaders = { "user-agent": `slipway/${SLIPWAY_VERSION}` };

/** Returns a URL for messages, without its login and its query, which may hold a token. */
export const showUrl = ({ origin, pathname }: URL): string => origin + pathname;

function proxyFor(url: URL): Agent | false {
  const proxy = isLoopback(url.hostname) ? "" : getProxyForUrl(url.href);
  if (!proxy) return false;
  return url.protocol === "https:"
    ? new HttpsProxyAgent(proxy, { headers: CLIENT_HEADERS })
    : new HttpProxyAgent(proxy);
}

/** Follows no redirect. */
export function sendOnce(url: URL, request: HttpRequest): Promise<IncomingMessage> {
  const { method = "GET", body, signal, insecure, ca, lookup, agentFor } = request;
  const headers = { ...CLIENT_HEADERS, ...request.headers };
  const route = agentFor ? { agent: agentFor(url) } : { agent: proxyFor(url), timeout: SILENCE_MS };
  const options = { method, headers, signal, ca, lookup, ...route, ...(insecure && { rejectUnauthorized: false }) };
  return new Promise((resolve, reject) => {
    const outgoing = (url.protocol === "https:" ? httpsRequest : httpRequest)(url, options, resolve);
    outgoing.on("error", reject).on("timeout", () => outgoing.destroy(new Error("the server stopped responding")));
    if (body) pipeline(body(), outgoing).catch(reject);
    else outgoing.end();
  });
}

/** A GET follows redirects, but never from HTTPS to HTTP, and sends its credentials only to the first site. */
export async function send(url: URL, request: HttpRequest = {}): Promise<IncomingMessage> {
  const { authorization: _login, ...harmless } = request.headers ?? {};
  for (let target = url, hops = 0; ; hops++) {
    const response = await sendOnce(target, target.origin === url.origin ? request : { ...request, headers: harmless });
    const { location } = response.headers;
    if ((request.method ?? "GET") !== "GET" || !/^30[12378]$/.test(String(response.statusCode)) || !location) {
      return response;
    }
    response.destroy();
    const next = new URL(location, target);
    if (hops === MOST_REDIRECTS) throw new Error("the server redirects too many times");
    if (next.protocol !== "https:" && next.protocol !== target.protocol) {
      throw new Error(`the server redirects to ${showUrl(next)}, which is not secure`);
    }
    target = next;
  }
}
