// A server opens no path and reads no variable that a Clusterfile names, so a client sends their contents with it.

import { createReadStream, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import { buffer } from "node:stream/consumers";
import type { ReadBase } from "../clusterfile/bases/read-with-bases.js";
import { maxFileBytes } from "../clusterfile/limits.js";
import type { LocalSource } from "../clusterfile/local-source.js";
import type { BaseFile, Clusterfile, LocalInputs, SshHostConfig } from "../contracts/types.js";
import { decodeText, isPresent, unreadable } from "../files.js";
import { readSshConfig } from "./ssh-config.js";

/** Reads at most one byte past the size limit, so that the parser can report the excess. `-` is standard input. */
export function readClusterfileBytes(file: string): Promise<Buffer> {
  const source = createReadStream(file, { end: maxFileBytes, fd: file === "-" ? 0 : undefined });
  return buffer(source).catch((error: unknown) => Promise.reject(unreadable(file, error)));
}

export function readLocalBytes(path: string): Buffer {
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

/**
 * Adds the local files and variables that the Clusterfile refers to. The server reports the Clusterfile's errors,
 * together with the hosts' problems.
 */
export async function withLocalInputs(name: string, text: string | Uint8Array): Promise<Clusterfile> {
  const content = typeof text === "string" ? Buffer.from(text) : text;
  const { parseClusterfile } = await import("../clusterfile/parse-clusterfile.js");
  const [source, bases] = [new ClientSource(), [] as BaseFile[]];
  parseClusterfile(name, content, source, undefined, basesBeside(name, bases));
  return { name, content, local: source.inputs, bases };
}

/** Reads base files from the folder of the Clusterfile `name`, and adds each to `found`. The parser reports a missing one. */
export function basesBeside(name: string, found: BaseFile[] = []): ReadBase {
  return (path) => {
    const file = isAbsolute(path) ? path : join(dirname(name), path);
    if (!isPresent(file)) return undefined;
    const content = readLocalBytes(file);
    found.push({ path, content });
    return content;
  };
}

/** Reads a Clusterfile and all that it refers to on this machine, as the `clusterfile` of a request. */
export async function loadClusterfile(file: string): Promise<Clusterfile> {
  return withLocalInputs(file, await readClusterfileBytes(file));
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
