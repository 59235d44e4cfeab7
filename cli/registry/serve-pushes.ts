import { randomBytes, randomUUID, timingSafeEqual } from "node:crypto";
import { createWriteStream } from "node:fs";
import { rm, stat, writeFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type OutgoingHttpHeaders, type Server } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { GetClusterRequest } from "../../lib/contracts/types.js";
import { hexOf, sha256 } from "../../lib/digest.js";
import { messageOf, toFailure } from "../../lib/errors.js";
import { readChunks } from "../../lib/files.js";
import { BlobStore } from "../../lib/images/blob-store.js";
import { encodeIndex, mediaTypeOf } from "../../lib/images/documents.js";
import { parseDocument, readDocumentBytes } from "../../lib/images/read-image.js";
import { parseReference } from "../../lib/images/reference.js";
import { encodeLogin, type Login } from "../../lib/images/registry-client.js";
import { type Entries, tarOf } from "../../lib/images/tar.js";
import { quote } from "../../lib/shell.js";
import { describePush } from "../output/registry.js";
import { listenOnLoopback, runChild, untilInterrupted } from "../session/local-endpoint.js";
import type { Session } from "../session/session.js";
import { pushArchive } from "./push.js";

/** Resolves once the archive's image is stored durably in the cluster's registry under that name. */
export type Deliver = (name: string, archive: AsyncIterable<Uint8Array>) => Promise<void>;

interface Answer {
  status: number;
  headers?: OutgoingHttpHeaders;
  body?: string;
}

const ROUTE: RegExp = /^\/v2\/(?<repository>.+)\/(?<kind>blobs\/uploads|blobs|manifests)\/(?<id>[^/]*)$/;
// This prefix makes the parser take a repository's name literally, so that `app` does not become `library/app`.
const ANY_REGISTRY = "localhost";

const refusal = (status: number, code: string, message: string): Answer => ({
  status,
  headers: { "content-type": "application/json" },
  body: JSON.stringify({ errors: [{ code, message }] }),
});

const created = (location: string, digest: string): Answer => ({
  status: 201,
  headers: { location, "docker-content-digest": digest },
});

/** The push half of the Distribution API. Uploaded blobs wait in `blobs` until a manifest refers to them. */
class PushEndpoint {
  private readonly uploads = new Set<string>();

  constructor(
    private readonly blobs: BlobStore,
    private readonly login: Login,
    private readonly deliver: Deliver,
  ) {}

  async answer(request: IncomingMessage): Promise<Answer> {
    const [given, wanted] = [request.headers.authorization ?? "", `Basic ${encodeLogin(this.login)}`];
    if (!timingSafeEqual(Buffer.from(sha256(given)), Buffer.from(sha256(wanted)))) {
      const denied = refusal(401, "UNAUTHORIZED", "use the login that `slipway registry serve` printed");
      return { ...denied, headers: { ...denied.headers, "www-authenticate": 'Basic realm="slipway"' } };
    }
    const { pathname, searchParams } = new URL(request.url ?? "", "http://localhost");
    if (pathname === "/v2/") return { status: 200 };
    const { repository = "", kind, id = "" } = ROUTE.exec(pathname)?.groups ?? {};
    if (kind === "blobs/uploads") return this.upload(request, repository, id, searchParams.get("digest"));
    if (kind === "manifests" && request.method === "PUT") return this.putManifest(request, repository, id);
    if (kind === "blobs" && request.method === "HEAD" && this.blobs.has(id))
      return { status: 200, headers: { "content-length": await this.blobs.sizeOf(id), "docker-content-digest": id } };
    return refusal(404, kind === "blobs" ? "BLOB_UNKNOWN" : "MANIFEST_UNKNOWN", "this endpoint accepts only pushes");
  }

  /** A POST starts an upload, any request may append to it, and the request that states the digest finishes it. */
  private async upload(
    request: IncomingMessage,
    repository: string,
    given: string,
    digest: string | null,
  ): Promise<Answer> {
    const id = request.method === "POST" ? randomUUID() : given;
    const file = join(this.blobs.folder, `upload-${id}`);
    if (request.method === "POST") {
      await writeFile(file, "");
      this.uploads.add(id);
    }
    if (!this.uploads.has(id)) return refusal(404, "BLOB_UPLOAD_UNKNOWN", "there is no such upload");
    await pipeline(request, createWriteStream(file, { flags: "a" }));
    if (!digest && request.method !== "DELETE") {
      const range = `0-${Math.max(0, (await stat(file)).size - 1)}`;
      const headers = { location: `/v2/${repository}/blobs/uploads/${id}`, range, "docker-upload-uuid": id };
      return { status: request.method === "GET" ? 204 : 202, headers };
    }
    this.uploads.delete(id);
    const actual = digest && (await this.blobs.add(readChunks(file)));
    await rm(file);
    if (!actual) return { status: 204 };
    if (actual === digest) return created(`/v2/${repository}/blobs/${actual}`, actual);
    return refusal(400, "DIGEST_INVALID", `the upload has the digest ${actual}`);
  }

  private async putManifest(request: IncomingMessage, repository: string, reference: string): Promise<Answer> {
    const name = `${ANY_REGISTRY}/${repository}${reference.includes(":") ? "@" : ":"}${reference}`;
    if (!parseReference(name)) return refusal(400, "NAME_INVALID", "the repository or the tag is not valid");
    const bytes = await readDocumentBytes(request);
    const digest = await this.blobs.add([bytes]);
    const index = encodeIndex([{ mediaType: mediaTypeOf(parseDocument(bytes)), digest, size: bytes.length }]);
    const entries: Entries = { "index.json": { text: index.bytes.toString() } };
    for (const needed of await this.blobsOf(digest)) {
      if (!this.blobs.has(needed)) return refusal(400, "MANIFEST_BLOB_UNKNOWN", `${needed} was not uploaded`);
      entries[`blobs/sha256/${hexOf(needed)}`] = { file: this.blobs.pathOf(needed) };
    }
    await this.deliver(name, tarOf(entries));
    return created(`/v2/${repository}/manifests/${digest}`, digest);
  }

  /** Returns a manifest's digest, and the digests of everything that it refers to. */
  private async blobsOf(digest: string): Promise<string[]> {
    if (!this.blobs.has(digest)) return [digest];
    const bytes = await readDocumentBytes(readChunks(this.blobs.pathOf(digest)));
    const { manifests = [], config, layers = [] } = parseDocument(bytes);
    const nested = await Promise.all(manifests.map((entry) => this.blobsOf(entry.digest)));
    return [digest, ...nested.flat(), ...[...(config ? [config] : []), ...layers].map((blob) => blob.digest)];
  }
}

/** Maps an error to an HTTP answer. Clients show the message, and retry only after a 5xx status. */
function answerFor(error: unknown): Answer {
  const { kind } = toFailure(error);
  if (kind === "FAILURE_KIND_INPUT") return refusal(400, "MANIFEST_INVALID", messageOf(error));
  return refusal(kind === "FAILURE_KIND_REFUSED" ? 409 : 503, "UNAVAILABLE", messageOf(error));
}

/** Creates a server for `skopeo copy` and `docker push`. It accepts a manifest only after `deliver` has succeeded. */
export function createPushEndpoint(blobs: BlobStore, login: Login, deliver: Deliver): Server {
  const endpoint = new PushEndpoint(blobs, login, deliver);
  // A large layer takes longer than Node's default limit for a request.
  return createServer({ requestTimeout: 0 }, (request, response) => {
    void endpoint
      .answer(request)
      .catch(answerFor)
      .then(({ status, headers, body }) =>
        response.writeHead(status, { "docker-distribution-api-version": "registry/2.0", ...headers }).end(body),
      );
  });
}

/** Accepts pushes on loopback with a temporary login, until Ctrl-C or until `command` ends. */
export async function servePushes(
  session: Session,
  { target, port, command }: { target: GetClusterRequest; port: number; command: string[] },
): Promise<void> {
  const { output, api } = session;
  // This call reports a wrong cluster or a dead registry now, instead of after the first image has been uploaded.
  output.problems((await api.registry.listRegistry(target)).warnings, "warning");
  const deliver: Deliver = async (name, content) => {
    try {
      const pushed = await pushArchive(session, target, name, { content, sizeBytes: 0 });
      output.notes(describePush(pushed));
      output.problems(pushed.warnings, "warning");
    } catch (error) {
      output.problems(toFailure(error).problems, "error");
      throw error;
    }
  };
  await BlobStore.temporarily(async (blobs) => {
    const login = { username: "slipway", password: randomBytes(24).toString("base64url") };
    const server = createPushEndpoint(blobs, login, deliver);
    const address = await listenOnLoopback(server, port);
    try {
      // The login is passed in a file, since other users of this machine can read a command's arguments.
      const authFile = join(blobs.folder, "config.json");
      await writeFile(authFile, JSON.stringify({ auths: { [address]: { auth: encodeLogin(login) } } }), {
        mode: 0o600,
      });
      if (command.length > 0)
        return await runChild(session, command, { PUSH_REGISTRY: address, PUSH_CONFIG: blobs.folder });
      output.result({ address, authFile }, [
        `Accepting pushes at ${address}, until Ctrl-C. The login is in ${authFile}.`,
        `  skopeo copy --dest-tls-verify=false --dest-authfile ${quote(authFile)} SOURCE docker://${address}/team/shop:v1`,
        `  docker --config ${quote(blobs.folder)} push ${address}/team/shop:v1`,
      ]);
      await untilInterrupted(session);
    } finally {
      server.close().closeAllConnections();
    }
  });
}
