import { once } from "node:events";
import { createReadStream, existsSync, readFileSync, statSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { join } from "node:path";
import { sha256 } from "../../lib/digest.js";

/** Even a public image needs a token there, which is good for one repository. Captures that repository. */
const NEEDS_TOKEN = /^((?:docker|ghcr|quay)\.io)\/v2\/(.+)\/(?:manifests|blobs)\//;
/** What the sites hand over to a storage service of another origin. */
const STORED_ELSEWHERE = /^(github\.com\/|dl\.k8s\.io\/|registry\.k8s\.io\/v2\/|[\w.]+\.io\/v2\/.+\/blobs\/)/;

/** Serves a folder with a subfolder for each site, on loopback, with the manners of upstream's servers. */
export class UpstreamSites {
  url = "";
  /** Each address that was asked for, with its range. */
  requests: string[] = [];
  /** Paths whose next download breaks off halfway. */
  breaking = new Set<string>();
  /** Awaited before such a break. A client may discard what arrives together with it. */
  beforeBreak = async () => undefined;
  close = (): void => undefined;
  #storagePort = 0;

  constructor(readonly folder: string) {}

  /** It also acts as an HTTP proxy, since it ignores the host that a request names. */
  async serve(): Promise<this> {
    const servers = [0, 1].map(() => createServer((request, response) => this.#answer(request, response)));
    await Promise.all(servers.map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
    const [port, storagePort] = servers.map((server) => server.address().port);
    [this.url, this.#storagePort] = [`http://127.0.0.1:${port}`, storagePort];
    this.close = () => {
      for (const server of servers) server.close().closeAllConnections();
    };
    return this;
  }

  #answer(request: IncomingMessage, response: ServerResponse): unknown {
    const { host, range, authorization, "user-agent": client } = request.headers;
    const url = new URL(request.url, `http://${host}`);
    const [path, query] = [url.pathname.slice(1), url.searchParams];
    this.requests.push([request.url, range].filter(Boolean).join(" "));
    if (!client) return response.writeHead(403).end("Please make sure your request has a User-Agent header");
    if (path === "token")
      return response.end(JSON.stringify({ token: sha256(`${query.get("service")} ${query.get("scope")}`) }));
    if (Number(url.port) === this.#storagePort) {
      // Like S3, it takes a signed address or a login, and refuses both together.
      const isSigned = query.get("signature") === sha256(path) && !authorization;
      return isSigned ? this.#sendFile(path, request, response) : response.writeHead(400).end();
    }
    const [, service, repository] = NEEDS_TOKEN.exec(path) ?? [];
    const scope = `repository:${repository}:pull`;
    if (service && authorization !== `Bearer ${sha256(`${service} ${scope}`)}`) {
      const challenge = `Bearer realm="${url.origin}/token",service="${service}",scope="${scope}"`;
      return response.writeHead(401, { "www-authenticate": challenge }).end();
    }
    if (!STORED_ELSEWHERE.test(path) || !existsSync(join(this.folder, path)))
      return this.#sendFile(path, request, response);
    const location = `http://${url.hostname}:${this.#storagePort}/${path}?signature=${sha256(path)}`;
    return response.writeHead(path.includes("/v2/") ? 307 : 302, { location }).end();
  }

  #sendFile(path: string, request: IncomingMessage, response: ServerResponse): unknown {
    const file = join(this.folder, path);
    if (!existsSync(file)) return response.writeHead(404).end();
    const [size, start] = [statSync(file).size, Number(/\d+/.exec(request.headers.range ?? "0")[0])];
    response.writeHead(start ? 206 : 200, { "content-length": size - start });
    if (!this.breaking.delete(path)) return createReadStream(file, { start }).pipe(response);
    return response.write(readFileSync(file).subarray(start, size / 2), () =>
      this.beforeBreak().finally(() => request.socket.end()),
    );
  }
}
