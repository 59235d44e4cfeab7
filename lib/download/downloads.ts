import { createWriteStream, existsSync } from "node:fs";
import { mkdir, readFile, rename, rm, stat } from "node:fs/promises";
import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { dirname, join, posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as delay } from "node:timers/promises";
import { cacheRoot } from "../cache.js";
import { digestOfFile, sha256 } from "../digest.js";
import { badInput, failed, messageOf, required, SlipwayError, transient } from "../errors.js";
import { readChunks } from "../files.js";
import { send, showUrl } from "../http.js";
import type { Descriptor } from "../images/documents.js";
import { layersOf, readImage } from "../images/read-image.js";
import { canonicalRegistry, formatReference, isRegistryAddress, type Reference } from "../images/reference.js";
import { connectRegistry, type Login, type RegistryClient } from "../images/registry-client.js";
import type { ContainerImage } from "../images/registry-files.js";
import { withFileLock } from "../programs.js";

export interface Downloaded {
  file: string;
  digest: string;
}

export interface Wanted {
  /** The site's host name, followed by the file's path there. */
  path: string;
  /** A file without a digest is downloaded again each time, and never resumed. */
  digest?: string;
  /** Returns a response with the status 200, 206 or 416. */
  request(headers: OutgoingHttpHeaders): Promise<IncomingMessage>;
}

export type Progress = (
  title: string,
  content: AsyncIterable<Uint8Array>,
  totalBytes: number,
) => AsyncIterable<Uint8Array>;

const TRIES_WITHOUT_PROGRESS = 4;
const PAUSE_MS = 500;

const sizeOf = async (file: string): Promise<number> => (await stat(file).catch(() => undefined))?.size ?? 0;

function mismatch({ path, digest }: Wanted, actual: string): SlipwayError {
  const message = `${path} has the checksum ${actual}, but upstream publishes ${digest}`;
  return failed({
    code: "CHECKSUM_MISMATCH",
    message,
    next: "use another mirror or copy; this one is damaged or altered",
  });
}

async function receive(wanted: Wanted, partial: string, progress: Progress): Promise<void> {
  const start = wanted.digest ? await sizeOf(partial) : 0;
  const response = await wanted.request(start > 0 ? { range: `bytes=${start}-` } : {});
  // The partial file is complete already.
  if (response.statusCode === 416) return void response.resume();
  const content = progress(wanted.path, response, Number(response.headers["content-length"] ?? 0));
  await pipeline(content, createWriteStream(partial, { flags: response.statusCode === 206 ? "a" : "w" }));
}

async function receiveWhole(wanted: Wanted, partial: string, progress: Progress): Promise<void> {
  for (let tries = 1, furthest = 0; ; tries++) {
    try {
      return await receive(wanted, partial, progress);
    } catch (error) {
      if (error instanceof SlipwayError && error.kind !== "FAILURE_KIND_TRANSIENT") throw error;
      const reached = await sizeOf(partial);
      if (reached > furthest) [tries, furthest] = [0, reached];
      if (tries === TRIES_WITHOUT_PROGRESS) {
        const next = "run the same command again, which resumes; or give a --mirror, or a proxy in HTTPS_PROXY";
        throw failed({ code: "DOWNLOAD_FAILED", message: `cannot download ${wanted.path}: ${messageOf(error)}`, next });
      }
      await delay(PAUSE_MS * tries);
    }
  }
}

/** Downloads a file into the cache's `downloads` folder, which has a subfolder for each site. */
export async function download(wanted: Wanted, progress: Progress): Promise<Downloaded> {
  const file = join(cacheRoot(), "downloads", wanted.path);
  const partial = join(cacheRoot(), "unfinished", `download-${sha256(wanted.path).slice(0, 32)}`);
  for (const path of [file, partial]) await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  return withFileLock(`${partial}.lock`, async () => {
    if (wanted.digest && existsSync(file) && (await digestOfFile(file)) === wanted.digest) {
      return { file, digest: wanted.digest };
    }
    // A partial file from an earlier run may have come from a bad mirror, so a mismatch then gets a second attempt.
    for (let isInherited = existsSync(partial); ; isInherited = false) {
      await receiveWhole(wanted, partial, progress);
      const digest = await digestOfFile(partial);
      if (digest === (wanted.digest ?? digest)) return rename(partial, file).then(() => ({ file, digest }));
      await rm(partial);
      if (!isInherited) throw mismatch(wanted, digest);
    }
  });
}

/** Reads a file from a copy of the `downloads` folder, without using the network. */
async function readDownloaded(wanted: Wanted, folder: string): Promise<Downloaded> {
  const file = join(folder, wanted.path);
  if (!existsSync(file)) {
    const next = "run the same command without --from on a connected machine, and copy its cache's `downloads` folder";
    throw badInput({ code: "NOT_DOWNLOADED", message: `${folder} lacks ${wanted.path}`, next });
  }
  const digest = await digestOfFile(file);
  if (digest !== (wanted.digest ?? digest)) throw mismatch(wanted, digest);
  return { file, digest };
}

/** `URL` serves every site at URL/<site>/, and `SITE=URL` serves one at URL. */
export class Mirrors {
  readonly #bySite = new Map<string, URL>();

  constructor(given: string[]) {
    for (const text of given) {
      const [, site = "", address = ""] = /^(?:([^=/]+)=)?(https?:\/\/.+)$/.exec(text) ?? [];
      if (!URL.canParse(address) || (site && !isRegistryAddress(site))) {
        const next = "write https://mirror.example.com/all or docker.io=https://mirror.example.com";
        throw badInput({ code: "BAD_MIRROR", message: "a mirror is neither URL nor SITE=URL", next });
      }
      this.#bySite.set(canonicalRegistry(site), new URL(address.replace(/\/*$/, "/")));
    }
  }

  /** Returns the URL at which the site's root is mirrored, if it is. */
  of(site: string): URL | undefined {
    const all = this.#bySite.get("");
    return this.#bySite.get(site) ?? (all && new URL(`./${site}/`, all));
  }

  rewrite(url: URL): URL {
    const mirror = this.of(url.host);
    return mirror ? new URL(`.${url.pathname}${url.search}`, mirror) : url;
  }
}

export interface DownloadOptions {
  mirrors?: string[];
  /** A folder to read from, instead of the network. */
  from?: string;
  insecure?: boolean;
  /** The login for each registry, to use instead of the saved one. */
  logins?: Map<string, Login>;
  progress?: Progress;
}

export interface DownloadedImage extends ContainerImage {
  layers: Downloaded[];
}

const RANGE_STATUSES: number[] = [200, 206, 416];

/** Finds a file's checksum in a text that has one checksum, or a line for each of several files. */
export function checksumIn(text: string, name: string): string | undefined {
  const lines = [...text.matchAll(/^([0-9a-f]{64})(?:[ \t]+\*?(\S+))?\s*$/gim)];
  const own = lines.find(([, , file]) => (file ? posix.basename(file) === name : lines.length === 1));
  return own && `sha256:${own[1]?.toLowerCase()}`;
}

/** Downloads files and container images, through mirrors and proxies, or reads them from a folder. */
export class Downloads {
  readonly #mirrors: Mirrors;
  readonly #registries = new Map<string, Promise<RegistryClient>>();

  constructor(private readonly options: DownloadOptions = {}) {
    this.#mirrors = new Mirrors(options.mirrors ?? []);
  }

  /** `checksums` is the URL of the file in which upstream publishes this file's checksum. */
  async file(address: string, checksums?: string): Promise<Downloaded> {
    const url = new URL(address);
    const digest = checksums && checksumIn(await this.text(checksums), posix.basename(url.pathname));
    if (checksums && !digest) {
      const message = `${checksums} has no checksum for ${showUrl(url)}`;
      throw failed({ code: "CHECKSUM_MISSING", message, next: "check that the mirror serves the upstream file" });
    }
    return this.#file(url, digest);
  }

  /** Downloads a file whose SHA-256 is pinned in Slipway's source. */
  pinnedFile(release: { url: string; sha256: string }): Promise<Downloaded> {
    return this.#file(new URL(release.url), `sha256:${release.sha256}`);
  }

  #file(url: URL, digest: string | undefined): Promise<Downloaded> {
    const query = url.search && `-${sha256(url.search).slice(0, 16)}`;
    const path = url.host + url.pathname.replace(/\/$/, "/index") + query;
    return this.#get({ path, digest, request: (headers) => this.#request(this.#mirrors.rewrite(url), headers) });
  }

  async text(address: string): Promise<string> {
    return readFile((await this.file(address)).file, "utf8");
  }

  /** The tag keeps pointing at the upstream index, so the images of several architectures merge into one. */
  async image(reference: Reference, architecture: string): Promise<DownloadedImage> {
    const { registry, repository, tag } = reference;
    const fetched = { manifests: {} as Record<string, Downloaded>, blobs: {} as Record<string, Downloaded> };
    const get = async (kind: keyof typeof fetched, name: string): Promise<Downloaded> => {
      const request: Wanted["request"] = async (headers) =>
        (await this.#registry(registry)).open("GET", `./${repository}/${kind}/${name}`, RANGE_STATUSES, { headers });
      const path = `${registry}/v2/${repository}/${kind}/${name}`;
      const got = fetched[kind][name] ?? (await this.#get({ path, digest: name === tag ? undefined : name, request }));
      fetched[kind][got.digest] = got;
      return got;
    };
    const { digest } = await get("manifests", reference.digest || tag);
    const fits = ({ platform }: Descriptor): boolean =>
      platform?.os === "linux" && platform.architecture === architecture;
    const source = {
      digest,
      open: async (name: string, kind: keyof typeof fetched) => readChunks((await get(kind, name)).file),
    };
    const image = await readImage(source, (entries) => entries.filter(fits));
    const [platform] = image.platforms;
    if (platform?.architecture !== architecture) {
      const message = `${formatReference(reference)} has no image for ${architecture}`;
      throw badInput({ code: "NO_SUCH_PLATFORM", message, next: "choose another image, or another --platform" });
    }
    // An index may have several variants of one architecture, and a host may pick any.
    for (const layer of layersOf(image)) await get("blobs", layer.digest);
    const layers = platform.layers.map((layer) => required(fetched.blobs[layer.digest], "a layer"));
    return { repository, tag, digest, ...fetched, layers };
  }

  #get(wanted: Wanted): Promise<Downloaded> {
    const { from, progress = (_title, content) => content } = this.options;
    return from ? readDownloaded(wanted, from) : download(wanted, progress);
  }

  #registry(name: string): Promise<RegistryClient> {
    const { insecure, logins } = this.options;
    const client =
      this.#registries.get(name) ??
      connectRegistry(name, { insecure, login: logins?.get(name) }, this.#mirrors.of(name));
    this.#registries.set(name, client);
    return client;
  }

  async #request(url: URL, headers: OutgoingHttpHeaders): Promise<IncomingMessage> {
    const response = await send(url, { headers });
    const { statusCode: status = 0 } = response;
    if (RANGE_STATUSES.includes(status)) return response;
    response.destroy();
    const message = `${showUrl(url)} answered with status ${status}`;
    const next = "check the version or the address, and that the mirror has the file";
    throw (status >= 500 || status === 429 ? transient : failed)({ code: "DOWNLOAD_FAILED", message, next });
  }
}
