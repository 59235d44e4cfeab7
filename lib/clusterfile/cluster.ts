import { posix } from "node:path";
import { LIFETIME_ADVICE, parseLifetime } from "../cluster/certificates.js";
import type { CertificateAuthority, ClusterSpec } from "../contracts/types.js";
import { readWaiver } from "../hosts/preflight.js";
import { findIgnoringCase, show, suggest } from "../messages.js";
import { isClusterName, isPoolName } from "../names.js";
import { readApi } from "./api.js";
import { readAppEntries } from "./app-entries.js";
import { type LaunchOverrides, readLaunchOverrides } from "./application.js";
import { readOwnAuthority } from "./authority.js";
import { readBackups } from "./backups.js";
import { openDocument } from "./documents.js";
import { builtInEnvNames, readEnv, registryEntries } from "./env.js";
import type { Field } from "./field.js";
import { readHostConfig } from "./host-config/host-config.js";
import { readHostAliases } from "./host-names.js";
import { expandHosts, type Hosts, readHostGroups } from "./hosts.js";
import type { KubeadmSettings } from "./kubeadm.js";
import type { LocalSource } from "./local-source.js";
import { readRegistry } from "./registry.js";
import { readRolloutPolicy } from "./rollout-policy.js";
import { readSecurity } from "./security.js";
import { readSnapshots } from "./snapshots.js";
import { Logins } from "./ssh/logins.js";
import { readClusterLogin } from "./ssh/read-login.js";
import { readUpkeep } from "./upkeep.js";
import { readKubeadmSettings, readV1HostGroups, v1Fields, warnOfProvider } from "./v1-cluster.js";

export interface ClusterDocument extends Omit<Hosts, "hosts" | "groupConfigs"> {
  settings: Omit<ClusterSpec, "hooks" | "configs" | "application" | "kubeadmDocuments" | "hostSettings" | "secrets">;
  launch: LaunchOverrides;
  kubeadm: KubeadmSettings;
  authority: CertificateAuthority | undefined;
  namesRegistry: boolean;
  imageLine: number;
}

const clusterFields = [
  "extends",
  "image",
  "hosts",
  "ssh",
  "env",
  "cmd",
  "cmd_args",
  "appNames",
  "apps",
  "hostAliases",
  "hostConfig",
  "containerRuntime",
  "dataRoot",
  "registry",
  "agentPool",
  "api",
  "backups",
  "certificates",
  "preflight",
  "upgrade",
  "drain",
  "surge",
  "security",
  "upkeep",
  "snapshots",
  "secrets",
  ...v1Fields,
] as const;

/** Reads a Cluster of sealer's v1 or v2 format. The fields tell which it is, since `apiVersion` is often wrong. */
export function readCluster(
  document: Field,
  local: LocalSource | undefined,
  resolved: ReadonlyMap<string, string>,
): ClusterDocument | undefined {
  const { name, spec } = openDocument(document);
  const fields = spec.section(clusterFields);
  if (spec.node?.kind !== "map") {
    if (!spec.given) spec.missing("add it, with at least image and hosts");
    return undefined;
  }
  const isV1 = fields.masters.given || fields.nodes.given;
  if (isV1 && fields.hosts.given) {
    fields.hosts.error("MIXED_GENERATIONS", "cannot go with spec.masters or spec.nodes", "list all hosts in one form");
  }
  warnOfProvider(fields.provider);
  if (fields.cmd_args.given) {
    fields.cmd_args.warn(
      "NO_EFFECT",
      "is for images of sealer 0.8, and has no effect",
      "write the values into spec.cmd",
    );
  }
  const { login, configPath } = readClusterLogin(fields.ssh, local);
  const logins = new Logins(local, configPath);
  const groups = isV1 ? readV1HostGroups(fields, login) : readHostGroups(fields.hosts, login, local);
  const { hosts, groupConfigs, ...places } = expandHosts(groups, logins, document.report, resolved);
  const sshAsWritten = logins.withFiles(login);
  // A host that the file does not list is most likely reached the same way as the first host.
  const firstHost = places.privateAddresses.keys().next().value ?? hosts[0]?.ssh?.dnsName ?? hosts[0]?.address ?? "";
  const ssh = logins.complete(login, firstHost, () => undefined);
  const certificates = fields.certificates.section(["lifetime", "ca"]);
  const [registry, containerRuntime] = [readRegistry(fields.registry, local), readRuntime(fields.containerRuntime)];
  const settings = {
    name: readName(name),
    image: readImage(fields.image),
    agentPool: readPool(fields.agentPool),
    hosts,
    api: readApi(fields.api, hosts, local),
    ssh: { ...ssh, address: "", knownHosts: sshAsWritten.knownHosts },
    sshAsWritten,
    sshConfigPath: configPath,
    env: readEnv(fields.env, builtInEnvNames, { ...registryEntries(registry), ContainerRuntime: containerRuntime }),
    apps: readAppEntries(fields.apps),
    hostAliases: readHostAliases(fields.hostAliases),
    hostConfig: readHostConfig(fields.hostConfig, local),
    groupConfigs,
    containerRuntime,
    dataRoot: readDataRoot(fields.dataRoot),
    registry,
    backups: readBackups(fields.backups, local),
    certificateLifetimeSeconds: readLifetime(certificates.lifetime),
    policy: readRolloutPolicy(fields),
    security: readSecurity(fields.security),
    upkeep: readUpkeep(fields.upkeep),
    snapshots: readSnapshots(fields.snapshots),
    waivedChecks: readWaivers(fields.preflight.section(["waive"]).waive),
  };
  return {
    settings,
    launch: readLaunchOverrides(fields.cmd, fields.appNames),
    kubeadm: readKubeadmSettings(fields),
    authority: readOwnAuthority(certificates.ca, local),
    namesRegistry: fields.registry.given,
    imageLine: fields.image.line,
    ...places,
  };
}

function readWaivers(field: Field): string[] {
  const checks = field.list().flatMap((item) => {
    const check = readWaiver(item.text());
    if (typeof check === "string") return check;
    item.report.error(item.line, check);
    return [];
  });
  return [...new Set(checks)].sort();
}

function readName(field: Field): string {
  const name = field.requiredText("name the cluster, as in `name: my-cluster`");
  if (!name || isClusterName(name)) return name;
  field.error(
    "INVALID_CLUSTER_NAME",
    `${show(name)} is not a cluster name`,
    "use at most 63 letters, digits, `-` and `_`, with single dots between them if you like",
  );
  return "";
}

function readImage(field: Field): string {
  const image = field.requiredText("name the cluster image; `slipway image ls` lists the available ones");
  // The name appears in plans and events, so one that has a login before an `@` is dropped.
  if (/@(?!sha\d+:)/.test(image)) {
    field.error("INVALID_IMAGE_NAME", "has an `@` that starts no digest", "write the name alone, without a login");
    return "";
  }
  if (!/[\s\p{C}]/u.test(image)) return image;
  field.error("INVALID_IMAGE_NAME", `${show(image)} holds a space or an invisible character`, "remove it");
  return "";
}

function readPool(field: Field): string {
  const pool = field.text() || "default";
  if (isPoolName(pool)) return pool;
  field.error("INVALID_AGENT_POOL", `${show(pool)} is not a pool name`, "use at most 63 letters, digits, `-` and `_`");
  return "default";
}

function readRuntime(field: Field): string {
  const runtimes = ["containerd", "docker"];
  const { type } = field.section(["type"]);
  const text = type.text();
  const runtime = findIgnoringCase(text, runtimes);
  if (text && !runtime)
    type.error("INVALID_RUNTIME", `${show(text)} is not a container runtime`, suggest(text, runtimes));
  return runtime ?? "";
}

function readDataRoot(field: Field): string {
  const fallback = "/var/lib/sealer/data";
  const text = field.text() || fallback;
  const path = posix.normalize(text).replace(/\/$/, "");
  if (path.startsWith("/") && path.length <= 1024 && !/\p{Cc}/u.test(path)) return path;
  field.error(
    "INVALID_PATH",
    `${show(text)} is not the absolute path of a folder below /`,
    `write one such as ${fallback}`,
  );
  return fallback;
}

function readLifetime(field: Field): number {
  const text = field.text(LIFETIME_ADVICE);
  const seconds = parseLifetime(text);
  if (text && !seconds) field.error("INVALID_LIFETIME", `${show(text)} is not a lifetime`, LIFETIME_ADVICE);
  return seconds ?? 0;
}
