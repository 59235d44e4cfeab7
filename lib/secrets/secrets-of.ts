import type { Login } from "../contracts/generated/slipway/v1/clusterfile.js";
import type { ClusterSpec } from "../contracts/types.js";
import { scrubWidely, secretEnvValues } from "./scrub.js";

const SHOWN_CHARACTERS = 2_000;

const loginSecrets = (login: Login | undefined): string[] =>
  login ? [login.password, login.keyPassphrase, login.sudoPassword, ...login.bastions.flatMap(loginSecrets)] : [];

/** The passwords of a Clusterfile, and its env values with names that say they are secret. */
export function secretsOf({ ssh, env, hosts, registry, application }: ClusterSpec): string[] {
  const envs = [env, ...[...hosts, ...(application?.apps ?? [])].map((each) => each.env)];
  const logins = [ssh, ...hosts.map((host) => host.ssh)];
  const all = [registry?.password ?? "", ...logins.flatMap(loginSecrets), ...envs.flatMap(secretEnvValues)];
  return [...new Set(all)].filter(Boolean);
}

/** A user's command, for plans and audit events. */
export function commandShown(command: string, secrets: string[]): string {
  const shown = scrubWidely(command, secrets);
  return shown.length > SHOWN_CHARACTERS ? `${shown.slice(0, SHOWN_CHARACTERS)}...` : shown;
}
