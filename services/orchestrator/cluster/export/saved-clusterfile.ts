import { posix } from "node:path";
import { isSpare } from "../../../../lib/cluster/node-settings.js";
import { entryName } from "../../../../lib/clusterfile/app-entries.js";
import { PLACEHOLDER } from "../../../../lib/clusterfile/placeholders.js";
import { hostSpecCodec, savedClusterfileCodec } from "../../../../lib/contracts/codecs.js";
import type {
  AppEntry,
  ApplicationSpec,
  ClusterSpec,
  ConfigSpec,
  DeclaredSecret,
  HostConfig,
  SavedClusterfile,
} from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { FORMAT_VERSION } from "../../../../lib/format-version.js";
import { mapChartValues } from "../../../../lib/secrets/chart-values.js";
import { isSecret } from "../../../../lib/secrets/likely-secrets.js";
import { SHORTEST_DISTINCTIVE, secretsOf } from "../../../../lib/secrets/scrub.js";
import { PlaceholderWriter } from "./placeholder-writer.js";
import { renderClusterfile } from "./render-clusterfile.js";

/** These fields identify hosts and documents, or hold one of Slipway's keywords, so their values are never replaced. */
const STRUCTURAL: ReadonlySet<string> = new Set(["address", "roles", "phase", "process", "effect", "agentPool"]);

const namesIn = (text: string): string[] => [...text.matchAll(PLACEHOLDER)].map(([, name = ""]) => name);

const sortedEntries = <T>(map: Record<string, T>): [string, T][] =>
  Object.entries(map).sort(([a], [b]) => (a < b ? -1 : 1));

/** Changes every text in a value, at any depth. `name` is the field or the key that holds the text. */
function mapTexts<T>(
  value: T,
  change: (text: string, name: string) => string,
  { name = "", skipped }: { name?: string; skipped?: ReadonlySet<string> } = {},
): T {
  if (typeof value === "string") return change(value, name) as T;
  if (Array.isArray(value)) return value.map((item) => mapTexts(item, change, { name, skipped })) as T;
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).map(([key, field]) => {
    // The keys of an env are the user's own, whatever they are called.
    const within = { name: key, skipped: key === "env" ? undefined : skipped };
    return [key, skipped?.has(key) ? field : mapTexts(field, change, within)];
  });
  return Object.fromEntries(entries) as T;
}

function mapDocuments(
  documents: ClusterSpec["kubeadmDocuments"],
  change: (text: string, name: string, kind: string) => string,
): ClusterSpec["kubeadmDocuments"] {
  const changed = (kind: string, json: string): unknown =>
    mapTexts(JSON.parse(json), (text, name) => change(text, name, kind));
  return Object.fromEntries(
    sortedEntries(documents).map(([kind, json]) => [kind, JSON.stringify(changed(kind, json))]),
  );
}

/**
 * Puts the user's names in the place of declared values, in every field of a spec that already has the placeholders
 * of `names`. It also gives the names that the spec's Clusterfile then needs.
 */
export function withDeclaredNames(
  spec: ClusterSpec,
  names: string[],
  declared: DeclaredSecret[],
): { spec: ClusterSpec; secrets: string[] } {
  const writer = new PlaceholderWriter(declared);
  const hide = (text: string, name: string): string => writer.declaredIn(text, names, `${name}=`);
  const { name, kubeadmDocuments, ...rest } = spec;
  const hidden = {
    ...mapTexts({ ...rest, secrets: [] }, hide, { skipped: STRUCTURAL }),
    ...{ name, kubeadmDocuments: mapDocuments(kubeadmDocuments, hide) },
    apps: spec.apps.map(({ values, ...entry }) => ({ ...mapTexts(entry, hide), values: mapChartValues(values, hide) })),
  };
  const written = new Set(namesIn(renderClusterfile(hidden, [])));
  return {
    spec: hidden,
    secrets: [...new Set([...names, ...writer.names])].filter((each) => written.has(each)).sort(),
  };
}

/** Whether the file is a Secret's manifest, or becomes one. */
export const isSecretFile = ({ data, process }: Pick<ConfigSpec, "data" | "process">): boolean =>
  process.includes("toSecret") || /^\s*"?kind"?: *"?Secret\b/m.test(data);

export const MASK = "[hidden]";

/** The saved spec with one mask for all its secrets, since their names depend on what else the file holds. */
export function maskedSpec({ spec, secrets }: SavedClusterfile): ClusterSpec {
  const names = new Set(secrets);
  const mask = (text: string): string =>
    text.replace(PLACEHOLDER, (written: string, name: string) => (names.has(name) ? MASK : written));
  return mapTexts(required(spec, "the saved Clusterfile"), mask);
}

function savedHostConfig(config: HostConfig, writer: PlaceholderWriter): HostConfig {
  const { kubelet, containerd, proxy, files, ...rest } = config;
  const declaredIn = <T>(value: T): T => mapTexts(value, (text) => writer.declaredIn(text));
  const named = <T>(value: T, place: string): T =>
    mapTexts(value, (text, field) =>
      field === "password" && text ? writer.whole(text, `${place} password`) : writer.named(field, text, place),
    );
  return {
    ...declaredIn(rest),
    kubelet: kubelet && JSON.stringify(named(JSON.parse(kubelet), "kubelet")),
    containerd: named(containerd, "containerd"),
    proxy: named(proxy, "proxy"),
    files: files.map(({ content, ...file }) => {
      const place = `file ${posix.basename(writer.declaredIn(file.path))}`;
      const isSecretContent = file.secret || isSecretFile({ data: content, process: [] });
      return {
        ...declaredIn(file),
        content: isSecretContent ? writer.entire(content, place) : writer.text(content, place),
      };
    }),
  };
}

/** The part of a Clusterfile that its cluster's Nodes do not show. Logins belong to each operator, and are left out. */
export function savedClusterfileOf(spec: ClusterSpec): SavedClusterfile {
  const { name, secrets, registry, env, hosts, hooks, configs, kubeadmDocuments, application, ...rest } = spec;
  const { hostConfig, groupConfigs, backups, ...settings } = rest;
  const inferred = secretsOf(spec).inferred.filter(({ length }) => length >= SHORTEST_DISTINCTIVE);
  const writer = new PlaceholderWriter(secrets, inferred, namesIn(JSON.stringify(spec)));
  const declaredIn = <T>(value: T): T => mapTexts(value, (text) => writer.declaredIn(text), { skipped: STRUCTURAL });
  const commands = (lines: string[]): string[] => lines.map((line) => writer.text(line, "command"));
  const envOf = (entries: Record<string, string>, place: string): Record<string, string> =>
    Object.fromEntries(
      sortedEntries(entries).map(([key, value]) => [key, writer.named(key, value, `${place} ${key}`)]),
    );
  const fileOf = (config: ConfigSpec): ConfigSpec => {
    const { path, data, process } = config;
    const [place, isPairs] = [`config ${posix.basename(writer.declaredIn(path))}`, process.includes("toSecret")];
    return {
      ...declaredIn({ ...config, data: "" }),
      data: isSecretFile(config) ? writer.secretFile(data, isPairs, place) : writer.text(data, place),
    };
  };
  const applicationOf = (own: ApplicationSpec): ApplicationSpec => ({
    ...declaredIn(own),
    commands: commands(own.commands),
    apps: own.apps.map((app) => ({
      ...declaredIn(app),
      env: envOf(app.env, `app ${writer.declaredIn(app.name)}`),
      commands: commands(app.commands),
      files: app.files.map(fileOf),
    })),
  });
  const entryOf = (entry: AppEntry): AppEntry => {
    const place = `app ${writer.declaredIn(entryName(entry))}`;
    return {
      ...declaredIn({ ...entry, values: "" }),
      values: mapChartValues(entry.values, (text, field) => writer.named(field, text, `${place} ${field}`)),
      env: envOf(entry.env, place),
      application: entry.application && applicationOf(entry.application),
      files: entry.files.map(fileOf),
    };
  };
  const saved: ClusterSpec = {
    ...declaredIn({ ...settings, ssh: undefined, sshAsWritten: undefined, sshConfigPath: "" }),
    ...{ name, secrets: [] },
    registry: mapTexts(registry, (text, field) =>
      isSecret(field, text) || (field === "password" && text)
        ? writer.whole(text, `registry ${field}`)
        : writer.declaredIn(text),
    ),
    env: envOf(env, "env"),
    hosts: hosts
      .filter((host) => isSpare(host) || Object.keys(host.env).length > 0)
      .toSorted((a, b) => (a.address < b.address ? -1 : 1))
      .map((host) =>
        hostSpecCodec.create({
          ...(isSpare(host) && declaredIn({ ...host, ssh: undefined })),
          address: host.address,
          env: envOf(host.env, "host"),
        }),
      ),
    hooks: hooks.map((hook) => {
      const shown = declaredIn({ ...hook, script: "" });
      return { ...shown, script: writer.text(hook.script, `hook ${shown.name}`) };
    }),
    configs: configs.map(fileOf),
    hostConfig: hostConfig && savedHostConfig(hostConfig, writer),
    groupConfigs: groupConfigs.map((group) => ({
      addresses: group.addresses,
      hostConfig: group.hostConfig && savedHostConfig(group.hostConfig, writer),
    })),
    kubeadmDocuments: mapDocuments(kubeadmDocuments, (text, field, kind) => writer.named(field, text, kind)),
    application: application && applicationOf(application),
    apps: spec.apps.map(entryOf),
    backups: mapTexts(backups, (text, field) =>
      ["accessKeyId", "secretAccessKey"].includes(field)
        ? writer.whole(text, `backups ${field.replace(/[A-Z]/g, " $&")}`)
        : writer.declaredIn(text),
    ),
  };
  const written = new Set(namesIn(JSON.stringify(saved)));
  const names = writer.names.filter((each) => written.has(each)).sort();
  return savedClusterfileCodec.create({ version: FORMAT_VERSION, spec: saved, secrets: names });
}
