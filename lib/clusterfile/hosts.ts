import type { HostAlias, HostSpec, Login } from "../contracts/generated/slipway/v1/clusterfile.js";
import { canonicalAddress, HostAddresses } from "./addresses.js";
import { readEnv } from "./env.js";
import { type Field, parsePort } from "./field.js";
import { maxExpandedWeight } from "./limits.js";
import { readLogin } from "./login.js";
import { isHostName, isLabelKey, isLabelName, isLabelValue, labelNameRule } from "./names.js";
import { nearMiss } from "./near-miss.js";
import { show } from "./report.js";
import { readTaints } from "./taints.js";

export function readHosts(field: Field, clusterLogin: Login): { hosts: HostSpec[]; hostLines: Map<string, number> } {
  const addresses = new HostAddresses(field.report);
  const hosts: HostSpec[] = [];
  const items = field.list();
  let hasMaster = false;
  let weight = 0;
  for (const item of items) {
    const entry = item.section(["ips", "roles", "ssh", "env", "labels", "taints"]);
    const shared = {
      roles: readRoles(entry.roles),
      labels: readLabels(entry.labels),
      taints: readTaints(entry.taints),
      env: readEnv(entry.env),
    };
    const login = readLogin(entry.ssh, clusterLogin);
    const listed = entry.ips.list();
    if (!entry.ips.given) entry.ips.missing("list the addresses, as in `ips: [192.0.2.1]`");
    else if (listed.length === 0 && entry.ips.node?.kind === "list")
      entry.ips.warn("NO_EFFECT", "is empty", "list addresses, or remove the entry");
    hasMaster ||= listed.length > 0 && shared.roles.includes("master");
    const targets = listed.flatMap((ip) => readTargets(ip, addresses));
    weight += targets.length * JSON.stringify([shared, login]).length;
    if (weight > maxExpandedWeight) {
      item.error(
        "YAML_TOO_LARGE",
        "makes the settings too large, counted once for each host",
        "move shared env to spec.env",
      );
      return { hosts, hostLines: addresses.lines };
    }
    for (const { address, port } of targets) {
      hosts.push({ address, ...structuredClone(shared), ssh: { ...login, port: port ?? login.port } });
    }
  }
  const next = "add an entry such as `- {ips: [192.0.2.1], roles: [master]}`";
  if (!hasMaster && field.node?.kind !== "map")
    field.error("NO_MASTER", items.length > 0 ? "has no master" : "lists no hosts", next);
  return { hosts, hostLines: addresses.lines };
}

/** An address may carry its SSH port, as in `192.0.2.1:2222` or `[fd00::5]:2222`. */
function readTargets(field: Field, addresses: HostAddresses): { address: string; port: number | undefined }[] {
  const text = field.requiredText("write an address, or remove the item");
  if (!text) return [];
  const [, bare = text, portText] = /^(\[[^\]]*\]|[\d.]+):(\d+)$/.exec(text) ?? [];
  const port = portText === undefined ? undefined : parsePort(portText);
  if (portText && !port) {
    field.error("INVALID_PORT", `${show(text)} does not end in a port`, "write a number from 1 to 65535");
    return [];
  }
  return addresses.add(bare, field.line).map((address) => ({ address, port }));
}

/** Lower case, or undefined once reported. */
export function checkRole(text: string, place: Field): string | undefined {
  if (isLabelName(text)) return text.toLowerCase();
  place.error("INVALID_ROLE", `has the invalid role ${show(text)}`, `use ${labelNameRule}`);
  return undefined;
}

function readRoles(field: Field): string[] {
  const roles = new Set<string>();
  for (const item of field.list()) {
    const text = item.requiredText("write a role, or remove the item");
    const role = text && checkRole(text, item);
    if (role) roles.add(role);
  }
  if (roles.has("master")) return [...roles];
  const doubtful = [...roles].find((role) => nearMiss(role, ["master", "control-plane"]));
  if (doubtful) {
    field.warn(
      "DOUBTFUL_ROLE",
      `has ${show(doubtful)} but not master, so these hosts join as workers`,
      "write master if they should run the control plane",
    );
  }
  return [...roles.add("node")];
}

function readLabels(field: Field): Record<string, string> {
  const labels = new Map<string, string>();
  for (const [key, place] of field.entries()) {
    const value = place.text();
    if (!isLabelKey(key)) {
      place.error(
        "INVALID_LABEL",
        `has the invalid key ${show(key)}`,
        `use ${labelNameRule}, after an optional lower-case prefix such as example.com/`,
      );
    } else if (!isLabelValue(value)) {
      place.error("INVALID_LABEL", `gives ${key} the invalid value ${show(value)}`, `use ${labelNameRule}`);
    } else {
      labels.set(key, value);
    }
  }
  return Object.fromEntries(labels);
}

export function readAddress(field: Field): string | undefined {
  const text = field.requiredText("write an IP address");
  const address = canonicalAddress(text);
  if (text && !address)
    field.error("INVALID_ADDRESS", `${show(text)} is not an IP address`, "write one such as 192.0.2.1");
  return address;
}

export function readHostName(field: Field, { wildcard = false } = {}): string | undefined {
  const text = field.requiredText("write a host name");
  if (isHostName(wildcard ? text.replace(/^\*\./, "") : text)) return text;
  // A URL in its place may carry a password.
  const subject = text.includes("@") ? "" : `${show(text)} `;
  if (text)
    field.error(
      "INVALID_HOST_NAME",
      `${subject}is not a host name`,
      "write one name of letters, digits, `-` and dots, with no scheme, port or path",
    );
  return undefined;
}

export function readHostAliases(field: Field): HostAlias[] {
  return field.list().flatMap((item) => {
    const alias = item.section(["ip", "hostnames"]);
    const address = readAddress(alias.ip);
    const listed = alias.hostnames.list();
    if (listed.length === 0) alias.hostnames.missing("list the names for this address");
    const names = [...new Set(listed.flatMap((name) => readHostName(name) ?? []))];
    return address && names.length > 0 ? [{ address, names }] : [];
  });
}
