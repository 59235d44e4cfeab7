import type { LocalInputs, SshHostConfig } from "../contracts/generated/slipway/v1/clusterfile.js";
import { show } from "../messages.js";
import type { Field } from "./field.js";

/** Looks up what a Clusterfile refers to on the client's machine. Each method returns undefined for what is missing. */
export interface LocalSource {
  /** Set `failIfUnreadable` for an optional file, so that an unreadable one is not taken for a missing one. */
  file(path: string, options?: { failIfUnreadable: boolean }): string | undefined;
  env(name: string): string | undefined;
  /** `configPath` is empty for the usual file. */
  sshConfig(host: string, configPath: string): SshHostConfig | undefined;
}

/** Returns a source that answers from what the client has sent. */
export function sourceOf(inputs: LocalInputs | undefined): LocalSource {
  const lookUp = <T>(map: Record<string, T> | undefined, key: string): T | undefined =>
    map && Object.hasOwn(map, key) ? map[key] : undefined;
  return {
    file: (path) => lookUp(inputs?.files, path),
    env: (name) => lookUp(inputs?.env, name),
    sshConfig: (host) => lookUp(inputs?.sshConfig, host),
  };
}

/** Paths appear in messages, so a private key that was pasted in place of a path is dropped. */
export function readPath(field: Field): string {
  const path = field.text();
  if (!/\p{Cc}|PRIVATE KEY/u.test(path)) return path;
  field.error("INVALID_PATH", "is not the path of a file", "save the content to a file and give its path");
  return "";
}

/** Editors end a file with a newline, and some start it with a byte-order mark. Neither is part of a password. */
export const secretIn = (fileText: string): string => fileText.replace(/^\uFEFF/, "").replace(/\r?\n$/, "");

function readFromEnv(field: Field, local: LocalSource | undefined): string {
  const name = field.text();
  if (!/^[A-Za-z_]\w*$/.test(name)) {
    field.error("INVALID_ENV", "is not the name of a variable", "write the name alone, without `$`");
    return "";
  }
  const value = local?.env(name);
  if (local && !value) field.error("SECRET_UNREADABLE", "names a variable that is unset or empty", "export it");
  return value ?? "";
}

function readFromFile(field: Field, local: LocalSource | undefined): string {
  const path = readPath(field);
  const value = secretIn((path && local?.file(path)) || "");
  if (local && path && !value) {
    field.error("SECRET_UNREADABLE", `${show(path)} is empty or cannot be read`, "check the path and its permissions");
  }
  return value;
}

/** Reads a secret that the file holds or names. Without `local`, a secret that is only named counts as empty. */
export function readSecret(
  { text, env, file }: { text: Field; env: Field; file?: Field },
  local: LocalSource | undefined,
): string {
  const [first, second] = [text, env, file].filter((field) => field?.given);
  second?.error("DUPLICATE_KEY", `says the same as ${first?.path}`, "keep one of them");
  if (env.given) return readFromEnv(env, local);
  return file?.given ? readFromFile(file, local) : text.text();
}
