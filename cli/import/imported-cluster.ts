import { isIP } from "node:net";
import { type Document, isDocument } from "../../lib/cluster/kubeadm-settings.js";
import type { KubeadmKind } from "../../lib/clusterfile/kubeadm.js";
import { maxHosts } from "../../lib/clusterfile/limits.js";
import { formatTaint, parseTaint, TAINT_ADVICE } from "../../lib/clusterfile/taints.js";
import type { Problem } from "../../lib/contracts/types.js";
import { problem } from "../../lib/errors.js";
import { isClusterName, isLabelKey, isLabelValue, labelNameRule } from "../../lib/names.js";
import { hostPort } from "../../lib/network.js";
import type { Setting } from "./setting.js";

/** A login, in the fields of a Clusterfile's `ssh`. */
export interface ImportedLogin {
  user?: string | undefined;
  port?: number | undefined;
  pk?: string | undefined;
  pkEnv?: string | undefined;
  pkPasswdEnv?: string | undefined;
  passwdEnv?: string | undefined;
  sudoPasswdEnv?: string | undefined;
  knownHosts?: string | undefined;
  bastion?: (ImportedLogin & { host: string })[] | undefined;
}

export interface ImportedHost {
  /** Where the file lists the host, if it comes from a file. */
  place?: Setting;
  sshAddress: string;
  /** The address for the cluster's own traffic, if the file gives one. */
  privateAddress?: string;
  /** The name that the tool gives the host. */
  hostname?: string;
  isMaster: boolean;
  runsWorkloads: boolean;
  labels?: Record<string, string>;
  taints?: string[];
  login: ImportedLogin;
  hostConfig?: Document;
}

export const clusterAddressOf = (host: ImportedHost): string => host.privateAddress || host.sshAddress;

export const NOT_CARRIED_OVER = "NOT_CARRIED_OVER";

export const COMPONENTS = ["apiServer", "controllerManager", "scheduler"] as const;
export type Component = (typeof COMPONENTS)[number];

/** `sealos gen` lists each volume twice. */
const withoutRepeats = (items: unknown[]): unknown[] => [
  ...new Map(items.map((item) => [JSON.stringify(item), item])).values(),
];

/** Merges maps by key and joins lists. Absent and empty values add nothing, but a label or an argument may be empty. */
export function mergeInto(target: Document, source: Document, mayBeEmpty = false): Document {
  for (const [key, value] of Object.entries(source)) {
    const earlier = Object.hasOwn(target, key) ? target[key] : undefined;
    const merged = isDocument(value)
      ? mergeInto(isDocument(earlier) ? earlier : {}, value, /^labels$|extraArgs$/i.test(key))
      : Array.isArray(value)
        ? withoutRepeats([...(Array.isArray(earlier) ? earlier : []), ...value])
        : value;
    const isAbsent =
      typeof merged === "object"
        ? Object.keys(merged ?? {}).length === 0
        : merged === undefined || (merged === "" && !mayBeEmpty);
    if (!isAbsent && key !== "__proto__") target[key] = merged;
  }
  return target;
}

export function readLabels(pairs: [string, string][], place: Setting): Record<string, string> {
  if (pairs.some(([key, value]) => !isLabelKey(key) || !isLabelValue(value)))
    place.refuse("has a label that Kubernetes would refuse", `use ${labelNameRule}`);
  return Object.fromEntries(pairs);
}

export const labelsIn = (map: Setting): Record<string, string> =>
  readLabels(
    map.entries().map(([key, value]) => [key, value.text()]),
    map,
  );

export const readTaint = (text: string, place: Setting): string =>
  formatTaint(parseTaint(text) ?? place.refuse("is not a taint", TAINT_ADVICE));

export function splitPair(text: string): [key: string, value: string | undefined] {
  const [key = "", ...rest] = text.split("=");
  return [key, rest.length > 0 ? rest.join("=") : undefined];
}

/** Reads a list of `--name=value` or `name=value`. A flag without a value is a switch. */
export const flagsIn = (list: Setting): Record<string, string> =>
  Object.fromEntries(
    list.texts().map((text) => {
      const [name, value = "true"] = splitPair(text.replace(/^--/, ""));
      if (!/^[\w.-]+$/.test(name)) list.refuse("has an item that is not a flag", "write each as name=value");
      return [name, value];
    }),
  );

/** What a Clusterfile can say of a cluster. Each tool's reader fills it in. */
export class ImportedCluster {
  name = "default";
  /** The setting that names the version of Kubernetes, and the part of its text that does. */
  version: { place: Setting; read: () => string } | undefined;
  readonly addons: string[] = [];
  readonly hosts: ImportedHost[] = [];
  virtualIp = "";
  readonly env: string[] = [];
  /** The fields of `registry.localRegistry`. */
  readonly registry: Document = {};
  readonly notes: Problem[] = [];
  readonly hostAliases: { ip: string; hostnames: string[] }[] = [];
  readonly hostConfig: Document = {};
  readonly kubeadm = new Map<KubeadmKind, Document>();
  /** The environment variables that stand for secrets, and where each secret is now. */
  readonly variables: { name: string; holds: string }[] = [];
  /** The variables' names, by their stem and then by their value. */
  private readonly variableNames = new Map<string, Map<string, string>>();

  /** `source` names the file or the master that is read. */
  constructor(readonly source: string) {}

  /** Reports what is left out, where no one setting is the cause. */
  note(message: string, next: string): void {
    this.notes.push(problem({ code: NOT_CARRIED_OVER, file: this.source, message, next }));
  }

  nameAfter(place: Setting): void {
    const name = place.text();
    if (isClusterName(name)) this.name = name;
    else if (name) place.leaveOut("is not a name that Slipway allows", "set metadata.name");
  }

  addHosts(hosts: ImportedHost[]): void {
    this.hosts.push(...hosts.slice(0, maxHosts + 1));
    this.hosts[maxHosts]?.place?.refuse(`makes more than ${maxHosts} hosts`, "check each range, or split the cluster");
  }

  /** Returns the name of the variable that stands for a secret. Equal secrets of one kind share a variable. */
  variableFor(stem: string, value: string, holds: string): string {
    const names = this.variableNames.get(stem) ?? new Map<string, string>();
    const known = names.get(value);
    if (known) return known;
    const name = names.size > 0 ? `${stem}_${names.size + 1}` : stem;
    this.variableNames.set(stem, names.set(value, name));
    this.variables.push({ name, holds });
    return name;
  }

  referTo(stem: string, secret: Setting): string | undefined {
    const value = secret.secret();
    return value ? this.variableFor(stem, value, `${secret.path} in ${secret.file.name}:${secret.line}`) : undefined;
  }

  /** Reads the fields that most tools' logins have. */
  login(fields: Partial<Record<"user" | "port" | "password" | "keyPath" | "keyText", Setting>>): ImportedLogin {
    const { user, port, password, keyPath, keyText } = fields;
    // People paste a key where its path belongs.
    const pasted = [keyText, keyPath].find(
      (each) => each?.given && (each === keyText || /PRIVATE KEY/.test(each.secret())),
    );
    const path = keyPath === pasted ? "" : keyPath?.text();
    return {
      user: user?.text() || undefined,
      port: port?.port(),
      ...(pasted ? { pkEnv: this.referTo("SSH_KEY", pasted) } : { pk: path || undefined }),
      passwdEnv: password && this.referTo("SSH_PASSWORD", password),
    };
  }

  configure(kind: KubeadmKind, settings: Document): void {
    this.kubeadm.set(kind, mergeInto(this.kubeadm.get(kind) ?? {}, settings));
  }

  addArguments(component: Component, extraArgs: Document): void {
    this.configure("ClusterConfiguration", { [component]: { extraArgs } });
  }

  addCertificateNames(certSANs: string[]): void {
    this.configure("ClusterConfiguration", { apiServer: { certSANs } });
  }

  /** `gates` are `Name=true` or `Name=false`, and reach every component, as the tools' own lists do. */
  addFeatureGates(gates: string[]): void {
    for (const component of COMPONENTS) this.addArguments(component, { "feature-gates": gates.join() || undefined });
    const featureGates = Object.fromEntries(gates.map(splitPair).map(([name, on]) => [name, /^true$/i.test(on ?? "")]));
    this.configure("KubeletConfiguration", { featureGates });
  }

  setNodeRangeSize(prefixLength: number | undefined, family: 4 | 6 = 4): void {
    if (prefixLength && prefixLength !== (family === 4 ? 24 : 64))
      this.addArguments("controllerManager", { [`node-cidr-mask-size-ipv${family}`]: String(prefixLength) });
  }

  /** Call this once the hosts are known. Slipway's own proxy replaces an endpoint that is one of the masters. */
  useLoadBalancer({ name, address, port = 6443 }: { name: string; address: string; port: number | undefined }): void {
    const host = name || address;
    const isOwn = (each: string): boolean =>
      each === this.virtualIp || this.hosts.some((one) => one.isMaster && clusterAddressOf(one) === each);
    this.addCertificateNames([name, address].filter(Boolean));
    if (!host || (isOwn(address || name) && (port === 6443 || address === this.virtualIp))) return;
    this.configure("ClusterConfiguration", { controlPlaneEndpoint: hostPort(host, port) });
    if (isIP(address) && !isIP(host)) this.hostAliases.push({ ip: address, hostnames: [host] });
  }

  usePodNetwork(name: string, place: Setting): void {
    if (name === "calico" || name === "cilium") this.addons.push(name);
    else if (name !== "flannel")
      place.leaveOut(
        `${place.given ? "names" : "is by default"} a pod network that \`slipway image create\` does not offer, so a new cluster gets Flannel`,
        "choose Calico or Cilium with --addons, or build an image with your own",
      );
  }

  useRuntime(name: string, place: Setting): void {
    if (name !== "containerd")
      place.leaveOut(
        `is ${place.given ? "" : "by default "}not containerd, which the images of \`slipway image create\` run`,
        "for a new cluster, do nothing; to adopt one, first move its nodes to containerd",
      );
  }

  /** `place` says that the tool runs etcd as a systemd unit. */
  noteEtcdUnits(place: Setting): void {
    place.leaveOut(
      `${place.given ? "makes" : "by default makes"} etcd a systemd unit, and this Clusterfile runs etcd as a static pod on each master`,
      "for a new cluster, do nothing; to adopt the running one, use `slipway import --from-cluster MASTER`",
    );
  }

  addMirrors(registry: string, urls: string[]): void {
    mergeInto(this.hostConfig, { containerd: { mirrors: { [registry]: urls } } });
  }

  addRegistry(
    host: string,
    settings: { username?: Setting; password?: Setting; insecure?: boolean | undefined },
  ): void {
    const passwordEnv = settings.password && this.referTo("REGISTRY_PASSWORD", settings.password);
    const entry = {
      username: passwordEnv && settings.username?.text(),
      passwordEnv,
      insecure: settings.insecure || "",
    };
    const name = host.replace(/^https?:\/\/|\/+$/g, "").toLowerCase();
    mergeInto(this.hostConfig, { containerd: { registries: { [name]: entry } } });
  }
}
