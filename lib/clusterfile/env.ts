import { registryAddress } from "../cluster/endpoints.js";
import type { RegistrySpec } from "../contracts/types.js";
import { show } from "../messages.js";
import { isEnvName } from "../names.js";
import type { Field } from "./field.js";

const registryNames = ["", "Local", "External"].flatMap((which) =>
  ["Domain", "Port", "URL"].map((part) => `${which}Registry${part}`),
);

/** Slipway computes these entries from other settings in every run. */
export const builtInEnvNames: ReadonlySet<string> = new Set([
  ...registryNames,
  "ContainerRuntime",
  "KubeSvcIP",
  "DNSSvcIP",
]);

export function registryEntries(registry: RegistrySpec): Record<string, string> {
  const entries = (prefix: string): Record<string, string> => ({
    [`${prefix}Domain`]: registry.domain,
    [`${prefix}Port`]: registry.port ? String(registry.port) : "",
    [`${prefix}URL`]: registryAddress(registry),
  });
  return { ...entries("Registry"), ...entries(registry.external ? "ExternalRegistry" : "LocalRegistry") };
}

/**
 * Reads a list of `KEY=VALUE`, or a map. Any part of a malformed entry may be a secret, so messages quote none of it.
 */
export function readEnv(
  field: Field,
  reserved: ReadonlySet<string> = new Set(),
  computed: Record<string, string> = {},
): Record<string, string> {
  const env = new Map<string, string>();
  for (const [name, value, place] of readEntries(field)) {
    if (!isEnvName(name)) {
      place.error(
        "INVALID_ENV",
        "has a name that is empty, reserved or holds a space",
        "write KEY=VALUE, with no space around the `=`",
      );
    } else if (reserved.has(name)) {
      // sealer adds these entries to every file that it saves.
      if (value !== computed[name])
        place.warn("NO_EFFECT", `sets ${name}, which Slipway works out itself`, "remove the entry");
    } else {
      if (env.has(name) && env.get(name) !== value) {
        place.warn(
          "REPEATED_ENV",
          `sets ${show(name)} again; the last value wins`,
          "keep one entry: repeats do not build a list",
        );
      }
      env.set(name, value);
    }
  }
  return Object.fromEntries(env);
}

type Entry = [name: string, value: string, place: Field];

function readEntries(field: Field): Entry[] {
  if (field.node?.kind === "map") return field.entries().map(([name, value]) => [name, value.text(), value]);
  // YAML folds lines that lack their dashes into one text, which would pass for a single entry.
  if (/\s/.test(field.scalar ?? "")) {
    field.error("WRONG_TYPE", "must be a list, but is text", "start each entry with `- `");
    return [];
  }
  return field.list().flatMap((item): Entry[] => {
    const text = item.text("write it as 'KEY=VALUE', in single quotes");
    const split = text.indexOf("=");
    if (split >= 0) return [[text.slice(0, split), text.slice(split + 1), item]];
    if (text)
      item.warn("NO_EFFECT", "has no `=`, so it is left out", "write KEY=VALUE, in single quotes if it holds a comma");
    return [];
  });
}
