import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { codeOf, failed, messageOf, notFound, SlipwayError, transient } from "../errors.js";
import { type HttpRequest, send } from "../http.js";
import { isLoopback } from "../network.js";
import { savedLogin } from "./docker-logins.js";
import { MEDIA_TYPES } from "./documents.js";
import { readDocumentBytes } from "./read-image.js";
import { canonicalRegistry, DOCKER_HUB } from "./reference.js";
import { bytesEntry, type StreamEntry } from "./tar.js";

export interface Login {
  username: string;
  password: string;
}

export interface RegistryAccess extends Pick<HttpRequest, "signal" | "insecure" | "agentFor"> {
  /** The API's URL, which ends in /v2/. */
  base: URL;
  /** This is called only once the registry asks for a login. */
  login(): Promise<Login | undefined>;
  advice: { denied: string; untrusted: string };
}

export interface CallOptions {
  content?: StreamEntry & { type: string };
  headers?: OutgoingHttpHeaders;
}

const MANIFEST_TYPES: string = [
  MEDIA_TYPES.index,
  MEDIA_TYPES.manifest,
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join(", ");

/** Docker's user name for a login whose password is an OAuth refresh token. */
export const TOKEN_USER = "<token>";

export const encodeLogin = ({ username, password }: Login): string =>
  Buffer.from(`${username}:${password}`).toString("base64");

const basicOf = (login: Login | undefined): string => (login ? `Basic ${encodeLogin(login)}` : "");

/** The Distribution API, with basic and token authentication. */
export class RegistryClient {
  #authorization = "";

  constructor(private readonly access: RegistryAccess) {}

  get base(): URL {
    return this.access.base;
  }

  /** Throws unless the status is one of those expected. The caller must read the response. */
  async open(
    method: string,
    target: string | URL,
    expected: number[],
    options: CallOptions = {},
  ): Promise<IncomingMessage> {
    const url = new URL(target, this.base);
    // An upload may be sent on to a storage service, which must not see the login.
    const isOwn = url.origin === this.base.origin;
    const attempt = (): Promise<IncomingMessage> => this.#send(method, url, isOwn ? this.#authorization : "", options);
    let response = await attempt();
    if (response.statusCode === 401 && isOwn && (await this.#answer(response.headers["www-authenticate"] ?? ""))) {
      response.resume();
      response = await attempt();
    }
    if (expected.includes(response.statusCode ?? 0)) return response;
    throw await this.#refusal(`${method} ${url.pathname}`, response);
  }

  /** Makes a call, and discards the response's body. */
  async call(...call: Parameters<RegistryClient["open"]>): Promise<IncomingMessage> {
    return (await this.open(...call)).resume();
  }

  async #refusal(call: string, response: IncomingMessage): Promise<SlipwayError> {
    const { statusCode: status = 0 } = response;
    const output = String(await readDocumentBytes(response).catch(() => "")).slice(0, 1_000);
    const fields = { message: `${this.base.host} answered ${call} with status ${status}`, output };
    if (status === 401 || status === 403) {
      return failed({ ...fields, code: "REGISTRY_LOGIN_REFUSED", next: this.access.advice.denied });
    }
    if (status === 404) return notFound({ ...fields, code: "NOT_IN_REGISTRY", next: "check the image's name and tag" });
    const next = "read the registry's log, then run the same command again";
    return (status >= 500 || status === 429 ? transient : failed)({ ...fields, code: "REGISTRY_ERROR", next });
  }

  /** Returns false if there are no credentials to answer the challenge with. */
  async #answer(challenge: string): Promise<boolean> {
    const login = await this.access.login();
    this.#authorization = /^bearer /i.test(challenge) ? await this.#fetchToken(challenge, login) : basicOf(login);
    return this.#authorization !== "";
  }

  async #fetchToken(challenge: string, login: Login | undefined): Promise<string> {
    const terms = [...challenge.matchAll(/(\w+)="([^"]*)"/g)].map(([, name, value]) => [name, value]);
    const { realm = "", service, scope }: Record<string, string> = Object.fromEntries(terms);
    const url = URL.canParse(realm) ? new URL(realm) : undefined;
    if (!url || ![this.base.protocol, "https:"].includes(url.protocol)) return "";
    if (service) url.searchParams.set("service", service);
    for (const each of scope?.split(" ") ?? []) url.searchParams.append("scope", each);
    const response = await (login?.username === TOKEN_USER
      ? this.#refresh(url, login.password)
      : this.#send("GET", url, basicOf(login), {}));
    if (response.statusCode !== 200) throw await this.#refusal("the request for a token", response);
    try {
      const { token, access_token }: Record<string, string> = JSON.parse(String(await readDocumentBytes(response)));
      return `Bearer ${token || access_token}`;
    } catch {
      // The parser's message would quote the token.
      return "";
    }
  }

  #refresh(url: URL, token: string): Promise<IncomingMessage> {
    const form = new URLSearchParams({
      ...{ grant_type: "refresh_token", refresh_token: token, client_id: "slipway" },
      ...{ service: url.searchParams.get("service") ?? "", scope: url.searchParams.getAll("scope").join(" ") },
    });
    const content = { type: "application/x-www-form-urlencoded", ...bytesEntry(Buffer.from(String(form))) };
    return this.#send("POST", new URL(url.pathname, url), "", { content });
  }

  async #send(method: string, url: URL, authorization: string, options: CallOptions): Promise<IncomingMessage> {
    const { content } = options;
    const headers = {
      accept: MANIFEST_TYPES,
      ...options.headers,
      ...(authorization && { authorization }),
      ...(content && { "content-type": content.type, "content-length": content.size }),
    };
    try {
      return await send(url, { ...this.access, method, headers, body: content?.open });
    } catch (error) {
      if (error instanceof SlipwayError) throw error;
      const isUntrusted = /CERT|ISSUER|SIGNATURE|SSL|EPROTO/.test(String(codeOf(error)));
      throw (isUntrusted ? failed : transient)({
        code: isUntrusted ? "REGISTRY_UNTRUSTED" : "REGISTRY_ERROR",
        message: `cannot talk to ${url.origin}: ${messageOf(error).trim() || codeOf(error)}`,
        next: isUntrusted ? this.access.advice.untrusted : "check the registry, then run the same command again",
      });
    }
  }
}

export interface RegistryOptions {
  /** Allows an unknown certificate, and plain HTTP. */
  insecure?: boolean;
  /** A login to use instead of the saved one. */
  login?: Login;
}

/** Plain HTTP is used only where the user allows it or on loopback, and only if the port speaks no TLS. */
async function baseOf(registry: string, insecure = false): Promise<URL> {
  const secure = new URL(`https://${registry === DOCKER_HUB ? "registry-1.docker.io" : registry}/v2/`);
  if (!insecure && !isLoopback(secure.hostname)) return secure;
  try {
    (await send(secure, { insecure })).destroy();
    return secure;
  } catch (error) {
    const speaksNoTls = /EPROTO|WRONG_VERSION|PACKET_LENGTH|ECONNRE/.test(String(codeOf(error)));
    return speaksNoTls ? new URL(`http://${registry}/v2/`) : secure;
  }
}

/** Connects from this machine. `mirror` serves /v2/ in the registry's place, and never gets the registry's login. */
export async function connectRegistry(
  registry: string,
  options: RegistryOptions,
  mirror?: URL,
): Promise<RegistryClient> {
  const site = mirror ? canonicalRegistry(mirror.host) : registry;
  return new RegistryClient({
    base: mirror ? new URL("v2/", mirror) : await baseOf(registry, options.insecure),
    insecure: options.insecure,
    login: async () => (mirror ? undefined : options.login) ?? savedLogin(site),
    advice: {
      denied: `check the image's name, and log in with \`slipway image login ${site}\``,
      untrusted: "name its CA's file in NODE_EXTRA_CA_CERTS or, for plain HTTP, give --insecure",
    },
  });
}
