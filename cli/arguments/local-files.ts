import { createReadStream, readFileSync, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { maxFileBytes } from "../../lib/clusterfile/limits.js";
import type { LocalSource } from "../../lib/clusterfile/local-source.js";
import type { Clusterfile, GetClusterRequest, LocalInputs, SshHostConfig } from "../../lib/contracts/types.js";
import { CHUNK_BYTES, decodeText, isPresent, unreadable } from "../../lib/files.js";
import type { FileFlags } from "./options.js";
import { readSshConfig } from "./ssh-config.js";

/** Reads at most one byte past the size limit, so that the parser can report the excess. `-` is standard input. */
export function readClusterfileBytes(file: string): Promise<Buffer> {
  const source = createReadStream(file, { end: maxFileBytes, fd: file === "-" ? 0 : undefined });
  return buffer(source).catch((error: unknown) => Promise.reject(unreadable(file, error)));
}

function readLocalBytes(path: string): Buffer {
  const file = expandHome(path);
  try {
    // A pipe is accepted, as in `<(pass show ssh)`.
    const stats = statSync(file);
    if (stats.isCharacterDevice() || stats.size > maxFileBytes) throw new Error("it is a device, or is too large");
    return readFileSync(file);
  } catch (error) {
    throw unreadable(path, error);
  }
}

export const readLocalFile = (path: string): string => decodeText(readLocalBytes(path));

/** A byte-order mark stays part of a passphrase, or what was encrypted with such a file would no longer open. */
export const readPassphraseFile = (path: string): string =>
  readLocalBytes(path)
    .toString()
    .replace(/\r?\n$/, "");

/**
 * Adds the local files and variables that the Clusterfile refers to. The server reports the Clusterfile's errors,
 * together with the hosts' problems.
 */
export async function withLocalInputs(name: string, content: Uint8Array): Promise<Clusterfile> {
  const { parseClusterfile } = await import("../../lib/clusterfile/parse-clusterfile.js");
  const source = new ClientSource();
  parseClusterfile(name, content, source);
  return { name, content, local: source.inputs };
}

export async function loadClusterfile(file: string): Promise<Clusterfile> {
  return withLocalInputs(file, await readClusterfileBytes(file));
}

/**
 * Returns the name of the Clusterfile's image, or "" if the Clusterfile has errors, so that nothing is pulled for it.
 */
export async function imageNamedIn({ name, content, local }: Clusterfile): Promise<string> {
  const { parseClusterfile } = await import("../../lib/clusterfile/parse-clusterfile.js");
  const { sourceOf } = await import("../../lib/clusterfile/local-source.js");
  const { spec, problems } = parseClusterfile(name, content ?? new Uint8Array(), sourceOf(local));
  return problems.length === 0 ? (spec?.image ?? "") : "";
}

/** Returns the fields by which a request names its cluster. */
export async function targetOf(flags: FileFlags): Promise<GetClusterRequest> {
  return { cluster: flags.cluster ?? "", clusterfile: flags.file ? await loadClusterfile(flags.file) : undefined };
}

const expandHome = (path: string): string => path.replace(/^~(?=\/)/, () => homedir());

/**
 * Reads files, variables and SSH settings on this machine, and records those that were asked for, to send with the
 * request.
 */
export class ClientSource implements LocalSource {
  private readonly files = new Map<string, string | undefined>();
  private readonly variables = new Map<string, string | undefined>();
  private readonly hosts = new Map<string, SshHostConfig>();
  private configPath = "";

  get inputs(): LocalInputs {
    const found = (map: Map<string, string | undefined>): Record<string, string> =>
      Object.fromEntries([...map].flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])));
    const { files, variables, hosts, configPath: sshConfigPath } = this;
    return { files: found(files), env: found(variables), sshConfig: Object.fromEntries(hosts), sshConfigPath };
  }

  file(path: string, { failIfUnreadable = false } = {}): string | undefined {
    if (!this.files.has(path)) this.files.set(path, this.tryToRead(path));
    const isMissed = failIfUnreadable && this.files.get(path) === undefined && path !== "/dev/null";
    if (isMissed && isPresent(expandHome(path))) this.files.set(path, readLocalFile(path));
    return this.files.get(path);
  }

  env(name: string): string | undefined {
    this.variables.set(name, Object.hasOwn(process.env, name) ? process.env[name] : undefined);
    return this.variables.get(name);
  }

  sshConfig(host: string, configPath: string): SshHostConfig {
    const config = this.hosts.get(host) ?? readSshConfig(host, configPath);
    this.hosts.set(host, config);
    this.configPath = configPath;
    return config;
  }

  /** A missing file is no error here. The parser reports it, with the line that names the file. */
  private tryToRead(path: string): string | undefined {
    try {
      return readLocalFile(path);
    } catch {
      return undefined;
    }
  }
}

export async function openArchive(file: string): Promise<{ content: AsyncIterable<Uint8Array>; sizeBytes: number }> {
  try {
    const archive = await open(file);
    const stats = await archive.stat();
    if (stats.isDirectory()) throw Object.assign(new Error(), { code: "EISDIR" });
    return { content: archive.createReadStream({ highWaterMark: CHUNK_BYTES }), sizeBytes: stats.size };
  } catch (error) {
    throw unreadable(file, error);
  }
}

/** Reads a kubeconfig and inlines the files that it refers to. Returns "" if there is no path. */
export async function loadKubeconfig(path: string | undefined): Promise<string> {
  if (!path) return "";
  const { selfContained } = await import("../../lib/config/kubeconfig.js");
  return selfContained(readLocalFile(path), (file) => readLocalFile(resolve(dirname(path), file))).text;
}
