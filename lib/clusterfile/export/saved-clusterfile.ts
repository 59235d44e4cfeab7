import { posix } from "node:path";
import { isSpare } from "../../cluster/node-settings.js";
import { hostSpecCodec, savedClusterfileCodec } from "../../contracts/codecs.js";
import { FORMAT_VERSION } from "../../contracts/format-version.js";
import type { ClusterSpec, ConfigSpec, SavedClusterfile } from "../../contracts/types.js";
import { replaceLikelySecrets } from "../../secrets/likely-secrets.js";
import { anyOf, isSecretName } from "../../secrets/scrub.js";
import { secretsOf } from "../../secrets/secrets-of.js";
import { placeholder } from "../placeholders.js";

// A shorter one would match by chance.
const SHORTEST_SOUGHT = 6;

/** Takes secrets out, and names each after its place, so that the same settings give the same result. */
class Hider {
  readonly names = new Map<string, string>();

  constructor(private readonly known: string[]) {}

  whole(secret: string, place: string): string {
    if (!secret) return "";
    const stem = place.toUpperCase().replace(/[^A-Z0-9]+/g, "_");
    const taken = new Set(this.names.values());
    let name = this.names.get(secret) ?? stem;
    for (let count = 2; !this.names.has(secret) && taken.has(name); count++) name = `${stem}_${count}`;
    this.names.set(secret, name);
    return placeholder(name);
  }

  within(text: string, place: string): string {
    const hide = (secret: string): string => this.whole(secret, place);
    // In one pass, or a secret could be found inside the placeholder of another.
    const pieces = this.known.length > 0 ? text.split(new RegExp(`(${anyOf(this.known)})`)) : [text];
    const hidden = pieces.map((piece, index) => (index % 2 ? hide(piece) : piece)).join("");
    return replaceLikelySecrets(hidden, (secret) => hide(this.revealed(secret)));
  }

  env(env: Record<string, string>, place: string): Record<string, string> {
    const hide = (name: string, value: string): string =>
      isSecretName(name) ? this.whole(value, `${place} ${name}`) : this.within(value, `${place} ${name}`);
    return Object.fromEntries(sortedEntries(env).map(([name, value]) => [name, hide(name, value)]));
  }

  file(config: ConfigSpec): ConfigSpec {
    const { path, data, process } = config;
    const place = `config ${posix.basename(path)}`;
    const isAllSecret = process.includes("toSecret") || /^\s*"?kind"?: *"?Secret\b/m.test(data);
    // A shell's $(cat FILE) drops the last line's end, so the variable must not need it.
    const content = data.trimEnd();
    return {
      ...config,
      data: isAllSecret ? this.whole(content, place) + data.slice(content.length) : this.within(data, place),
    };
  }

  json(text: string, place: string): string {
    const hide = (key: string, value: unknown): unknown => {
      if (typeof value !== "string") return value;
      return /^(token|tlsBootstrapToken|certificateKey)$/.test(key)
        ? this.whole(value, place)
        : this.within(value, place);
    };
    return JSON.stringify(JSON.parse(text, hide));
  }

  /** Placeholders do not nest. */
  private revealed(text: string): string {
    return [...this.names].reduce((plain, [secret, name]) => plain.replaceAll(placeholder(name), () => secret), text);
  }
}

const sortedEntries = <T>(map: Record<string, T>): [string, T][] =>
  Object.entries(map).sort(([a], [b]) => (a < b ? -1 : 1));

/** What a cluster's Nodes do not tell of its Clusterfile. Logins are each operator's own, and are left out. */
export function savedClusterfileOf(spec: ClusterSpec): SavedClusterfile {
  const { registry, application } = spec;
  const hider = new Hider(secretsOf(spec).filter(({ length }) => length >= SHORTEST_SOUGHT));
  const commands = (lines: string[]): string[] => lines.map((line) => hider.within(line, "command"));
  const saved: ClusterSpec = {
    ...spec,
    ...{ ssh: undefined, sshAsWritten: undefined, sshConfigPath: "" },
    registry: registry && { ...registry, password: hider.whole(registry.password, "registry password") },
    env: hider.env(spec.env, "env"),
    hosts: spec.hosts
      .filter((host) => isSpare(host) || Object.keys(host.env).length > 0)
      .toSorted((a, b) => (a.address < b.address ? -1 : 1))
      .map((host) =>
        hostSpecCodec.create({
          ...(isSpare(host) && host),
          address: host.address,
          ssh: undefined,
          env: hider.env(host.env, "host"),
        }),
      ),
    hooks: spec.hooks.map((hook) => ({ ...hook, script: hider.within(hook.script, `hook ${hook.name}`) })),
    configs: spec.configs.map((config) => hider.file(config)),
    kubeadmDocuments: Object.fromEntries(
      sortedEntries(spec.kubeadmDocuments).map(([kind, text]) => [kind, hider.json(text, kind)]),
    ),
    application: application && {
      ...application,
      commands: commands(application.commands),
      apps: application.apps.map((app) => ({
        ...app,
        env: hider.env(app.env, `app ${app.name}`),
        commands: commands(app.commands),
        files: app.files.map((file) => hider.file(file)),
      })),
    },
  };
  const text = JSON.stringify(saved);
  const secrets = [...hider.names.values()].filter((name) => text.includes(placeholder(name))).sort();
  return savedClusterfileCodec.create({ version: FORMAT_VERSION, spec: saved, secrets });
}
