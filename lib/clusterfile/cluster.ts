import { posix } from "node:path";
import { LIFETIME_ADVICE, parseLifetime } from "../certificates/lifetime.js";
import type { ClusterSpec } from "../contracts/generated/slipway/v1/clusterfile.js";
import { type LaunchOverrides, readLaunchOverrides } from "./application.js";
import { openDocument } from "./documents.js";
import { builtInEnvNames, readEnv } from "./env.js";
import type { Field } from "./field.js";
import { readHostAliases, readHosts } from "./hosts.js";
import { defaultLogin, readLogin } from "./login.js";
import { isClusterName, isPoolName } from "./names.js";
import { findIgnoringCase, suggest } from "./near-miss.js";
import { readRegistry } from "./registry.js";
import { show } from "./report.js";

export interface ClusterDocument {
  settings: Omit<ClusterSpec, "hooks" | "configs" | "application" | "kubeadmDocuments">;
  launch: LaunchOverrides;
  imageLine: number;
  hostLines: Map<string, number>;
}

const currentFields = [
  "image",
  "hosts",
  "ssh",
  "env",
  "cmd",
  "appNames",
  "hostAliases",
  "containerRuntime",
  "dataRoot",
  "registry",
  "agentPool",
  "certificates",
] as const;

/** What to do in place of each field of an older generation. */
const retiredFields = {
  cmd_args: "write the values into spec.cmd",
  provider: "remove it: the hosts must already exist",
  network: "set networking.podSubnet and networking.serviceSubnet in a ClusterConfiguration document",
  certSANS: "set apiServer.certSANs in a ClusterConfiguration document",
};
const retiredNames = Object.keys(retiredFields) as (keyof typeof retiredFields)[];

export function readCluster(document: Field): ClusterDocument | undefined {
  const { name, spec } = openDocument(document);
  const older = [spec.peek("masters"), spec.peek("nodes")].find((field) => field.given);
  if (older) {
    older.error(
      "UNSUPPORTED_CLUSTER",
      "belongs to the older v1 Cluster, which is not supported yet",
      "list existing machines under spec.hosts, as in `- {ips: [192.0.2.1], roles: [master]}`, and move network and certSANS to a ClusterConfiguration document",
    );
    return undefined;
  }
  const fields = spec.section([...currentFields, ...retiredNames]);
  if (spec.node?.kind !== "map") {
    if (!spec.given) spec.missing("add it, with at least image and hosts");
    return undefined;
  }
  for (const retired of retiredNames) {
    if (fields[retired].given)
      fields[retired].warn("NO_EFFECT", "is from an older generation and has no effect", retiredFields[retired]);
  }
  const ssh = readLogin(fields.ssh, defaultLogin);
  const { hosts, hostLines } = readHosts(fields.hosts, ssh);
  const settings = {
    name: readName(name),
    image: readImage(fields.image),
    agentPool: readPool(fields.agentPool),
    hosts,
    ssh,
    env: readEnv(fields.env, builtInEnvNames),
    hostAliases: readHostAliases(fields.hostAliases),
    containerRuntime: readRuntime(fields.containerRuntime),
    dataRoot: readDataRoot(fields.dataRoot),
    registry: readRegistry(fields.registry),
    certificateLifetimeSeconds: readLifetime(fields.certificates.section(["lifetime"]).lifetime),
  };
  return {
    settings,
    launch: readLaunchOverrides(fields.cmd, fields.appNames),
    imageLine: fields.image.line,
    hostLines,
  };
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
  const image = field.requiredText("name the cluster image; `slipway image ls` lists those at hand");
  // The name shows in plans and events, so a login before an `@` must go no further.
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
