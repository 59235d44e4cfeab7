import { createReadStream, readFileSync, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { type Command, Option } from "commander";
import { maxFileBytes } from "../../lib/clusterfile/limits.js";
import type { LocalSource } from "../../lib/clusterfile/local-source.js";
import type { Clusterfile, GetClusterRequest, LocalInputs, SshHostConfig } from "../../lib/contracts/types.js";
import { CHUNK_BYTES, isPresent, unreadable } from "../../lib/files.js";
import { notEmpty } from "./command.js";
import type { FileFlags } from "./options.js";
import { readSshConfig } from "./ssh-config.js";

/** Stops one byte past the limit, which the parser then reports. `-` is standard input. */
export function readClusterfileBytes(file: string): Promise<Buffer> {
  const source = createReadStream(file, { end: maxFileBytes, fd: file === "-" ? 0 : undefined });
  return buffer(source).catch((error: unknown) => Promise.reject(unreadable(file, error)));
}

export function readLocalFile(path: string): string {
  const file = expandHome(path);
  try {
    // A pipe will do, as from `<(pass show ssh)`.
    const stats = statSync(file);
    if (stats.isCharacterDevice() || stats.size > maxFileBytes) throw new Error("this is a device, or too large");
    return readFileSync(file, "utf8");
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** Adds what the text refers to. Its faults are left to the server, which reports them with those of the hosts. */
export async function withLocalInputs(name: string, content: Uint8Array): Promise<Clusterfile> {
  const { parseClusterfile } = await import("../../lib/clusterfile/parse-clusterfile.js");
  const source = new ClientSource(readLocalFile);
  parseClusterfile(name, content, source);
  return { name, content, local: source.inputs };
}

export async function loadClusterfile(file: string): Promise<Clusterfile> {
  return withLocalInputs(file, await readClusterfileBytes(file));
}

export async function loadOptionalClusterfile(file: string | undefined): Promise<Clusterfile | undefined> {
  return file === undefined ? undefined : loadClusterfile(file);
}

/** Empty if the file has faults, so that nothing is pulled for it. */
export async function imageNamedIn({ name, content, local }: Clusterfile): Promise<string> {
  const { parseClusterfile } = await import("../../lib/clusterfile/parse-clusterfile.js");
  const { sourceOf } = await import("../../lib/clusterfile/local-source.js");
  const { spec, problems } = parseClusterfile(name, content ?? new Uint8Array(), sourceOf(local));
  return problems.length === 0 ? (spec?.image ?? "") : "";
}

/** The cluster that a command is for, as its request names it. */
export async function targetOf(flags: FileFlags): Promise<GetClusterRequest> {
  return { cluster: flags.cluster ?? "", clusterfile: await loadOptionalClusterfile(flags.file) };
}

export const expandHome = (path: string): string => path.replace(/^~(?=\/)/, () => homedir());

/** Looks things up on this machine, and keeps just those that were asked for, to be sent with the request. */
export class ClientSource implements LocalSource {
  private readonly files = new Map<string, string | undefined>();
  private readonly variables = new Map<string, string | undefined>();
  private readonly hosts = new Map<string, SshHostConfig>();
  private configPath = "";

  constructor(private readonly read: (path: string) => string) {}

  get inputs(): LocalInputs {
    const found = (map: Map<string, string | undefined>): Record<string, string> =>
      Object.fromEntries([...map].flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])));
    const { files, variables, hosts, configPath: sshConfigPath } = this;
    return { files: found(files), env: found(variables), sshConfig: Object.fromEntries(hosts), sshConfigPath };
  }

  file(path: string, { failIfUnreadable = false } = {}): string | undefined {
    if (!this.files.has(path)) this.files.set(path, this.tryToRead(path));
    const isMissed = failIfUnreadable && this.files.get(path) === undefined && path !== "/dev/null";
    if (isMissed && isPresent(expandHome(path))) this.files.set(path, this.read(path));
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

  /** Whoever needs the file reports its absence, with the line that names it. */
  private tryToRead(path: string): string | undefined {
    try {
      return this.read(path);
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

export function addKubeconfigOption(command: Command): Command {
  const option = new Option("--kubeconfig <file>", "of a cluster that Slipway did not install");
  return command.addOption(option.argParser(notEmpty).conflicts("file"));
}

/** With the files that it names inline. Empty without a path. */
export async function loadKubeconfig(path: string | undefined): Promise<string> {
  if (!path) return "";
  const { selfContained } = await import("../../lib/config/kubeconfig.js");
  return selfContained(readLocalFile(path), (file) => readLocalFile(resolve(dirname(path), file))).text;
}
