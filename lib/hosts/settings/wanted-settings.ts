import { distributionOf } from "../../cluster/distribution.js";
import { credentialsOf, externalEtcdOf } from "../../cluster/external-etcd.js";
import { type Document, documentOf } from "../../cluster/kubeadm-settings.js";
import { OIDC_CA_FILE } from "../../cluster/oidc.js";
import type { HostConfig, HostFile, ProxyConfig, Recipe } from "../../contracts/types.js";
import { digestOf } from "../../digest.js";
import { scrubWidely, secretsOfRecipe } from "../../secrets/scrub.js";
import { containerdSettings } from "./containerd-settings.js";
import { encodeValue, leavesOf, valueAt, YAML } from "./documents.js";
import { componentsReading } from "./readers.js";
import { type Definition, fileEffect, type HostLayout, type HostSetting, USUAL_LAYOUT } from "./setting.js";

// This file renders spec.hostConfig as settings. A new field needs only a function here that lists its effects.

const SYSCTL_FILE = "/etc/sysctl.d/99-zzz-slipway-host-config.conf";
const MODULES_FILE = "/etc/modules-load.d/slipway-host-config.conf";
const HEADER = "# Written by Slipway, from the Clusterfile's hostConfig.\n";
/** Every look at a host reads the shown values, so a longer one is given only by its size. */
const LONGEST_SHOWN = 16_000;

interface Target {
  address: string;
  roles: string[];
}

/** The hostConfig of the cluster and that of the host's group. The later one overrides the earlier, key by key. */
export function hostConfigsOf({ hostConfig, groupConfigs }: Recipe, address: string): HostConfig[] {
  const group = groupConfigs.find(({ addresses }) => addresses.includes(address));
  return [hostConfig, group?.hostConfig].filter((config) => config !== undefined);
}

/** As in sysctl.d, a name that starts with slashes may have dots in it, and one that starts with dots may have slashes. */
export const sysctlPath = (key: string): string =>
  /^[^./]*\//.test(key) ? key : key.replace(/[./]/g, (separator) => (separator === "." ? "/" : "."));

/** Running containers keep the processors and the memory that these settings gave them. */
const PLACEMENT_FIELDS: RegExp =
  /^((cpu|memory|topology)Manager(Policy|PolicyOptions|Scope)|reserved(SystemCPUs|Memory))$/;
const CGROUP_FIELDS: RegExp = /^(cgroupRoot|cgroupsPerQOS|memorySwap|singleProcessOOMKill|podLogsDir)$/;

function kubeletSettings(recipe: Recipe, configs: HostConfig[]): Definition[] {
  const documents: Document[] = configs.map(({ kubelet }) => JSON.parse(kubelet || "{}"));
  const inForce = (field: string): unknown =>
    [documentOf(recipe, "KubeletConfiguration"), ...documents].reduce<unknown>(
      (value, document) => valueAt(document, [field]) ?? value,
      undefined,
    );
  const pinsResources = [inForce("cpuManagerPolicy"), inForce("memoryManagerPolicy")].some((policy) =>
    /^static$/i.test(String(policy)),
  );
  return documents.flatMap(leavesOf).flatMap(([path, value]): Definition[] => {
    const [field = ""] = path;
    const movesPinnedPods = pinsResources && /^(kube|system)Reserved$/.test(field);
    const definition: Definition = {
      name: `kubelet.${path.join(".")}`,
      value,
      restarts: ["kubelet"],
      drains: PLACEMENT_FIELDS.test(field) || CGROUP_FIELDS.test(field) || movesPinnedPods,
      effects: [{ type: "entry", file: "kubelet", path, text: encodeValue(YAML, value) }],
    };
    return value === null ? [] : [definition];
  });
}

/** The drop-in for the host's network adds the cluster's own names and ranges to no_proxy whenever a unit starts. */
function proxySettings(recipe: Recipe, configs: HostConfig[], { containerdUnit }: HostLayout): Definition[] {
  const proxies = configs.flatMap(({ proxy }): ProxyConfig[] => (proxy ? [proxy] : []));
  const [http = "", https = ""] = (["http", "https"] as const).map(
    (name) => proxies.findLast((each) => each[name])?.[name],
  );
  if (!http && !https) return [];
  const noProxy = [...new Set(proxies.flatMap((proxy) => proxy.noProxy))].join();
  const variables = Object.entries({ http_proxy: http, https_proxy: https || http, no_proxy: noProxy });
  const lines = variables.filter(([, value]) => value).map(([name, value]) => `${name}="${value}"\n`);
  const content = lines.flatMap((line) => [line, line.replace(/^\w+/, (name) => name.toUpperCase())]).join("");
  // k0s would hand its environment on to the API server, and pulls through the container runtime anyway.
  const restarts = [recipe.containerRuntime, ...distributionOf(recipe).nodeUnits.filter((unit) => unit === "kubelet")];
  const effects = restarts.flatMap((name) => {
    const folder = `/etc/systemd/system/${name === "containerd" ? containerdUnit : name}.service.d`;
    // Any user can read a unit's Environment=, so the URLs, which may hold a password, go in a file of root's.
    const dropIn = `${HEADER}[Service]\nEnvironmentFile=-${folder}/slipway-proxy.env\n`;
    return [
      fileEffect(`${folder}/slipway-proxy.env`, content, "0600"),
      fileEffect(`${folder}/zy-slipway-proxy.conf`, dropIn),
    ];
  });
  return [{ name: "proxy", value: lines.join(""), restarts, effects }];
}

function sysctlSettings(configs: HostConfig[]): Definition[] {
  const byPath = new Map(
    configs
      .flatMap(({ sysctls }) => Object.entries(sysctls?.values ?? {}))
      .map((entry) => [sysctlPath(entry[0]), entry]),
  );
  const file = fileEffect(SYSCTL_FILE, HEADER + [...byPath.values()].map((entry) => `${entry.join(" = ")}\n`).join(""));
  return [...byPath].map(([path, [key, value]]) => ({
    name: `sysctls.${key}`,
    value,
    effects: [{ type: "sysctl", path, value }, file],
  }));
}

function moduleSettings(configs: HostConfig[]): Definition[] {
  const names = [...new Set(configs.flatMap(({ kernelModules }) => kernelModules))];
  const file = fileEffect(MODULES_FILE, HEADER + names.map((name) => `${name}\n`).join(""));
  return names.map((name) => ({
    name: `kernelModules.${name}`,
    value: "loaded",
    effects: [{ type: "module", name }, file],
  }));
}

function fileSettings(recipe: Recipe, { roles }: Target, configs: HostConfig[]): Definition[] {
  const settings = roles.includes("master") ? documentOf(recipe, "ClusterConfiguration") : {};
  const define = ({ path, content, mode, owner, secret, restart }: HostFile): Definition => ({
    name: path,
    value: `mode ${mode}, owner ${owner || "root"}${restart.map((unit) => `, restarts ${unit}`).join("")}\n${content}`,
    isFile: true,
    isSecret: secret,
    restarts: [...new Set([...restart, ...componentsReading(settings, path)])],
    effects: [fileEffect(path, content, mode, owner)],
  });
  // Whoever has etcd's credentials has the whole cluster, so no worker gets them.
  const withheld = roles.includes("master") ? [] : credentialsOf(externalEtcdOf(recipe));
  return configs.flatMap(({ files }) => files.filter(({ path }) => !withheld.includes(path)).map(define));
}

/** Returns the content that hostConfig gives a master for any of these paths. */
export function givenFiles(recipe: Recipe, address: string, paths: string[]): Record<string, string> {
  const files = hostConfigsOf(recipe, address).flatMap((config) => config.files);
  return Object.fromEntries(files.flatMap(({ path, content }) => (paths.includes(path) ? [[path, content]] : [])));
}

/** The API server reads the issuer's CA only as it starts. */
function oidcSettings({ api }: Recipe, { roles }: Target): Definition[] {
  const ca = roles.includes("master") && api?.oidc?.ca;
  if (!ca) return [];
  const effects = [fileEffect(OIDC_CA_FILE, ca, "0600")];
  return [{ name: OIDC_CA_FILE, value: ca, isFile: true, restarts: ["kube-apiserver"], effects }];
}

/** Renders what the host is to have. Only the effects depend on the layout, so a plan needs to know none. */
export function wantedSettings(recipe: Recipe, host: Target, layout: HostLayout = USUAL_LAYOUT): HostSetting[] {
  const configs = hostConfigsOf(recipe, host.address);
  const definitions = [
    ...fileSettings(recipe, host, configs),
    ...oidcSettings(recipe, host),
    ...moduleSettings(configs),
    ...sysctlSettings(configs),
    ...proxySettings(recipe, configs, layout),
    ...containerdSettings(configs, layout),
    ...kubeletSettings(recipe, configs),
  ];
  if (definitions.length === 0) return [];
  const secrets = secretsOfRecipe(recipe);
  return [...new Map(definitions.map((definition) => [definition.name, definition])).values()].map((definition) => {
    const { name, value, isFile = false, isSecret = false, restarts = [], drains = false, effects } = definition;
    const text = typeof value === "string" ? value : JSON.stringify(value);
    // The text is hidden now, since a later plan no longer knows a secret that has been replaced.
    const shown = isSecret
      ? ""
      : text.length > LONGEST_SHOWN
        ? `(${text.length} characters)`
        : scrubWidely(text, secrets);
    const digest = digestOf([recipe.cluster, name, text]).slice(0, 16);
    // Docker stops its containers when it restarts.
    const stopsPods = drains || restarts.includes("docker");
    return { name, digest, shown, isFile, isSecret, restarts, drains: stopsPods, isLive: false, effects };
  });
}

/** The Node carries this digest, so that a plan knows which hosts to log in to. It is short, like the files' digest. */
export const hostConfigDigest = (settings: { digest: string }[]): string =>
  settings.length > 0 ? digestOf(settings.map(({ digest }) => digest).sort()).slice(0, 8) : "";
