import type { Login } from "../contracts/generated/slipway/v1/clusterfile.js";
import type { ClusterSpec, HostAccess, Recipe } from "../contracts/types.js";
import { isSecret, secretEnvValues } from "./likely-secrets.js";
import { type Secrets, scrubWidely } from "./scrub.js";

const SHOWN_CHARACTERS = 2_000;

const loginSecrets = (login: Login | undefined): string[] =>
  login ? [login.password, login.keyPassphrase, login.sudoPassword, ...login.bastions.flatMap(loginSecrets)] : [];

/** Returns the values of fields with a secret's name, at any depth, so that a new field needs no entry here. */
function secretFields(value: unknown, name = ""): string[] {
  if (typeof value === "string") return isSecret(name, value) ? [value] : [];
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, field]) => secretFields(field, key));
}

function sharedSecrets({ env, registry, kubeadmDocuments }: ClusterSpec | Recipe): string[] {
  const documents = Object.values(kubeadmDocuments).map((text): unknown => JSON.parse(text));
  return [...secretEnvValues(env), ...secretFields([registry, documents])];
}

/** Returns what a Clusterfile declares as secret, its passwords, and its values with a secret's name. */
export function secretsOf(spec: ClusterSpec, recipe?: Recipe): Secrets {
  const { ssh, hosts, application, secrets } = spec;
  const envs = [...hosts, ...(application?.apps ?? [])].map(({ env }) => env);
  const logins = [ssh, ...hosts.map((host) => host.ssh)];
  const inferred = [
    ...[...sharedSecrets(spec), ...(recipe ? secretsOfRecipe(recipe).inferred : [])],
    ...[...logins.flatMap(loginSecrets), ...envs.flatMap(secretEnvValues)],
  ];
  return { declared: secrets.map(({ value }) => value), inferred: [...new Set(inferred)].filter(Boolean) };
}

/** Returns the secrets that a step can know from its recipe. */
export function secretsOfRecipe(recipe: Recipe): Secrets {
  const inApps = recipe.templates.flatMap(({ env }) => secretEnvValues(env));
  return { declared: recipe.secrets, inferred: [...sharedSecrets(recipe), ...inApps] };
}

/** Returns the secrets in one host's login and env. */
export const secretsOfAccess = ({ ssh, env }: HostAccess): string[] => [...loginSecrets(ssh), ...secretEnvValues(env)];

/** Returns a user's command as plans and audit events show it: without secrets, and shortened. */
export function commandShown(command: string, secrets: Secrets): string {
  const shown = scrubWidely(command, secrets);
  return shown.length > SHOWN_CHARACTERS ? `${shown.slice(0, SHOWN_CHARACTERS)}...` : shown;
}
