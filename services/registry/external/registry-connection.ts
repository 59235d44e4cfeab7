import { type IncomingMessage, request } from "node:http";
import { isIP } from "node:net";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { rootCertificates } from "node:tls";
import { registryAddress } from "../../../lib/cluster/endpoints.js";
import { codeOf, failed, messageOf, SlipwayError, transient } from "../../../lib/errors/slipway-error.js";
import { TunnelAgent } from "../../../lib/link/tunnel-agent.js";
import { hostPort } from "../../../lib/network/host-port.js";
import type { Step } from "../../../lib/steps/step.js";

export interface Reply {
  status: number;
  headers: IncomingMessage["headers"];
  body: string;
}

export interface Content {
  type: string;
  size: number;
  open(): Readable;
}

const MANIFEST_TYPES: string = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join(", ");

/** The Distribution API of the user's registry, reached from the step's host, with the names and CAs that it has. */
export class RegistryConnection {
  readonly base: URL;
  private readonly agents = new Map<string, TunnelAgent>();
  private readonly basic: string;
  private authorization: string;

  constructor(
    private readonly step: Step,
    private readonly hostAuthorities: string,
  ) {
    const { domain, port, insecure, username, password } = step.registry;
    this.base = new URL(`${insecure ? "http" : "https"}://${hostPort(domain, port || (insecure ? 80 : 443))}/v2/`);
    this.basic = username ? `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}` : "";
    this.authorization = this.basic;
  }

  /** Throws unless the status is one of those expected. */
  async call(method: string, target: string | URL, expected: number[], content?: Content): Promise<Reply> {
    const url = new URL(target, this.base);
    // An upload may be sent on to a storage service, which must not see the login.
    const isOwn = url.origin === this.base.origin;
    const attempt = (): Promise<Reply> => this.send(method, url, isOwn ? this.authorization : "", content);
    let reply = await attempt();
    if (reply.status === 401 && isOwn && (await this.fetchToken(reply))) reply = await attempt();
    if (expected.includes(reply.status)) return reply;
    const isDenied = reply.status === 401 || reply.status === 403;
    throw (reply.status >= 500 || reply.status === 429 ? transient : failed)({
      code: isDenied ? "REGISTRY_LOGIN_REFUSED" : "REGISTRY_ERROR",
      message: `${registryAddress(this.step.registry)} answered ${method} ${url.pathname} with status ${reply.status}`,
      output: reply.body.slice(0, 1_000),
      next: isDenied
        ? "give externalRegistry a username and password that may push, or put the images there first"
        : "read the registry's log, then run the same command again",
    });
  }

  close(): void {
    for (const agent of this.agents.values()) agent.destroy();
  }

  /** False if the registry asks for no token, or gives none. */
  private async fetchToken({ headers }: Reply): Promise<boolean> {
    const challenge = headers["www-authenticate"] ?? "";
    const {
      realm = "",
      service,
      scope,
    } = Object.fromEntries([...challenge.matchAll(/(\w+)="([^"]*)"/g)].map(([, name, value]) => [name, value]));
    if (!/^bearer /i.test(challenge) || !URL.canParse(realm)) return false;
    const url = new URL(realm);
    if (url.protocol !== "https:" && !this.step.registry.insecure) return false;
    if (service) url.searchParams.set("service", service);
    for (const each of scope?.split(" ") ?? []) url.searchParams.append("scope", each);
    const { status, body } = await this.send("GET", url, this.basic, undefined);
    if (status !== 200) return false;
    const { token, access_token } = JSON.parse(body) as { token?: string; access_token?: string };
    this.authorization = `Bearer ${token ?? access_token}`;
    return true;
  }

  private async send(method: string, url: URL, authorization: string, content: Content | undefined): Promise<Reply> {
    const headers = {
      host: url.host,
      accept: MANIFEST_TYPES,
      ...(authorization && { authorization }),
      ...(content && { "content-type": content.type, "content-length": content.size }),
    };
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        const agent = this.agentFor(url);
        // The agent decides between plain and TLS.
        const options = { agent, method, headers, signal: this.step.signal, protocol: url.protocol };
        const outgoing = request({ ...options, path: url.pathname + url.search }, resolve).on("error", reject);
        if (content) pipeline(content.open(), outgoing).catch(reject);
        else outgoing.end();
      });
      return { status: response.statusCode ?? 0, headers: response.headers, body: await text(response) };
    } catch (error) {
      if (error instanceof SlipwayError) throw error;
      const isUntrusted = /CERT|ISSUER|SIGNATURE|SSL|EPROTO/.test(String(codeOf(error)));
      throw (isUntrusted ? failed : transient)({
        code: isUntrusted ? "REGISTRY_UNTRUSTED" : "REGISTRY_ERROR",
        message: `cannot talk to ${url.origin}: ${messageOf(error).trim()}`,
        next: isUntrusted
          ? "give its CA as externalRegistry.ca or, for plain HTTP, set externalRegistry.insecure"
          : "check the registry, then run the same command again",
      });
    }
  }

  private agentFor(url: URL): TunnelAgent {
    const { context, command, host, registry } = this.step;
    const address = url.hostname.replace(/^\[|\]$/g, "");
    const isPlain = url.protocol === "http:";
    const ca = [...rootCertificates, this.hostAuthorities, registry.ca].filter(Boolean);
    const tls = { ca, host: address, servername: isIP(address) ? undefined : address };
    const target = { host, address, port: Number(url.port) || (isPlain ? 80 : 443) };
    const agent =
      this.agents.get(url.origin) ?? new TunnelAgent(context, command.pool, target, isPlain ? undefined : tls);
    this.agents.set(url.origin, agent);
    return agent;
  }
}
