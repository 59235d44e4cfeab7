import { spawnSync } from "node:child_process";
import { mkdir, readFile, realpath, rename, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { badInput, codeOf, failed, type SlipwayError } from "../errors.js";
import { decodeText } from "../files.js";
import { canonicalRegistry, DOCKER_HUB } from "./reference.js";
import { encodeLogin, type Login, TOKEN_USER } from "./registry-client.js";

interface DockerConfig {
  auths?: Record<string, { auth?: string; identitytoken?: string } & Partial<Login>>;
  credHelpers?: Record<string, string>;
  credsStore?: string;
}

const HELPER_TIMEOUT_MS = 60_000;

const dockerConfigPath = (): string => join(process.env.DOCKER_CONFIG || join(homedir(), ".docker"), "config.json");

const keyOf = (registry: string): string => (registry === DOCKER_HUB ? "https://index.docker.io/v1/" : registry);

/** Docker has written these keys both with and without a scheme and a path. */
export const registryOf = (key: string): string =>
  canonicalRegistry(key.replace(/^https?:\/\//, "").replace(/\/.*/, ""));

async function readConfig(): Promise<DockerConfig> {
  const file = dockerConfigPath();
  try {
    return JSON.parse(decodeText(await readFile(file)).trim() || "{}") ?? {};
  } catch (error) {
    if (codeOf(error) === "ENOENT") return {};
    const message = codeOf(error) ? `it cannot be read (${codeOf(error)})` : "it is not JSON";
    throw badInput({
      code: "BAD_DOCKER_CONFIG",
      file,
      message,
      next: "fix it, or name another folder in DOCKER_CONFIG",
    });
  }
}

function helperOf({ credHelpers, credsStore }: DockerConfig, registry: string): string | undefined {
  const name = Object.entries(credHelpers ?? {}).find(([key]) => registryOf(key) === registry)?.[1] ?? credsStore;
  return name ? `docker-credential-${name}` : undefined;
}

function helperFailed(helper: string, verb: string, cause: string): SlipwayError {
  const next = `fix it, or remove it from ${dockerConfigPath()}`;
  return failed({ code: "CREDENTIAL_HELPER_FAILED", message: `${helper} ${verb} failed: ${cause}`, next });
}

function runHelper(helper: string, verb: string, input: string): string {
  const { status, stdout, error } = spawnSync(helper, [verb], { input, encoding: "utf8", timeout: HELPER_TIMEOUT_MS });
  if (status === 0) return stdout;
  if (verb !== "store" && stdout?.includes("credentials not found")) return "";
  throw helperFailed(helper, verb, error?.message ?? `exit code ${status}`);
}

function loginFromHelper(helper: string, registry: string): Login | undefined {
  const answer = runHelper(helper, "get", keyOf(registry));
  try {
    const { Username: username = "", Secret: password }: Record<string, string> = JSON.parse(answer || "{}");
    // Some helpers answer with empty fields for a registry that they do not know.
    return password ? { username, password } : undefined;
  } catch {
    // The parser's message would quote the answer.
    throw helperFailed(helper, "get", "its answer is not JSON");
  }
}

export async function savedLogin(registry: string): Promise<Login | undefined> {
  const config = await readConfig();
  const helper = helperOf(config, registry);
  const found = helper && loginFromHelper(helper, registry);
  if (found) return found;
  const entry = Object.entries(config.auths ?? {}).find(([key]) => registryOf(key) === registry)?.[1];
  if (entry?.identitytoken) return { username: TOKEN_USER, password: entry.identitytoken };
  const decoded = Buffer.from(entry?.auth ?? "", "base64").toString();
  const [, username = entry?.username, password = entry?.password] = /^([^:]*):(.*)$/s.exec(decoded) ?? [];
  return username && password ? { username, password } : undefined;
}

/** Saves a login, or removes the saved one if none is given, and returns where logins are kept. Other entries stay. */
export async function saveLogin(registry: string, login: Login | undefined): Promise<string> {
  const config = await readConfig();
  const [helper, key] = [helperOf(config, registry), keyOf(registry)];
  if (helper && login) {
    runHelper(helper, "store", JSON.stringify({ ServerURL: key, Username: login.username, Secret: login.password }));
  } else if (helper) runHelper(helper, "erase", key);
  const auths = Object.entries(config.auths ?? {}).filter(([other]) => registryOf(other) !== registry);
  if (login) auths.push([key, helper ? {} : { auth: encodeLogin(login) }]);
  const file = await realpath(dockerConfigPath()).catch(dockerConfigPath);
  await mkdir(dirname(file), { recursive: true, mode: 0o700 });
  const text = JSON.stringify({ ...config, auths: Object.fromEntries(auths) }, undefined, "\t");
  await writeFile(`${file}.${process.pid}`, `${text}\n`, { mode: 0o600, flush: true });
  await rename(`${file}.${process.pid}`, file);
  return helper ?? file;
}
