import { isNodeName } from "../../cluster/node-settings.js";
import type { HostSettings, HostSpec } from "../../contracts/generated/slipway/v1/clusterfile.js";
import { show } from "../../messages.js";
import type { Field } from "../field.js";
import { checkLabel } from "../hosts.js";
import { maxExpandedWeight } from "../limits.js";
import { parseTaint, TAINT_ADVICE, withoutOverruled } from "../taints.js";
import type { PluginHosts } from "./scope.js";

export type SettingType = "HOSTNAME" | "LABEL" | "TAINT";

type Change = (settings: HostSettings) => void;

const EXAMPLES: Record<SettingType, string> = {
  HOSTNAME: "192.0.2.1 master-0",
  LABEL: "192.0.2.1 ssd=true,zone=a",
  TAINT: "192.0.2.1 key=value:NoSchedule",
};

function readHostname(hostname: string, place: Field): Change | undefined {
  if (isNodeName(hostname.toLowerCase())) return (settings) => Object.assign(settings, { hostname });
  place.error(
    "INVALID_NODE_NAME",
    `${show(hostname)} cannot be a Node's name`,
    "use at most 63 letters, digits, `-` and dots",
  );
  return undefined;
}

function readLabels(text: string, place: Field): Change {
  const labels = text.split(",").flatMap((pair) => {
    const [, key, value = ""] = /^([^=]*)=(.*)$/.exec(pair.trim()) ?? [];
    if (key !== undefined) return checkLabel(key, value, place) ? [[key, value]] : [];
    place.error("INVALID_LABEL", `${show(pair)} has no \`=\``, `write lines such as ${EXAMPLES.LABEL}`);
    return [];
  });
  return (settings) => Object.assign(settings.labels, Object.fromEntries(labels));
}

function readTaint(text: string, place: Field): Change | undefined {
  const taint = parseTaint(text);
  if (taint) return (settings) => settings.taints.push(taint);
  place.error("INVALID_TAINT", `${show(text)} is not a taint`, TAINT_ADVICE);
  return undefined;
}

const READERS: Record<SettingType, (text: string, place: Field) => Change | undefined> = {
  HOSTNAME: readHostname,
  LABEL: readLabels,
  TAINT: readTaint,
};

/** Gathers what HOSTNAME, LABEL and TAINT plugins say of each host. */
export class HostSettingsReader {
  readonly settings: Record<string, HostSettings> = {};
  readonly #nameOwners = new Map<string, string>();
  #weight = 0;

  constructor(private readonly hosts: PluginHosts) {}

  read(type: SettingType, data: Field): void {
    for (const [line, place] of data.lines()) {
      const [, targets, value = ""] = /^(\S+)\s+(.+)$/.exec(line) ?? [];
      if (!targets) {
        place.error(
          "INVALID_PLUGIN_DATA",
          `has the line ${show(line)}, which is incomplete`,
          `write lines such as ${EXAMPLES[type]}`,
        );
        continue;
      }
      const [addresses, change] = [this.hosts.read(targets, place), READERS[type](value, place)];
      this.#weight += addresses.length * value.length;
      if (this.#weight > maxExpandedWeight) {
        place.error("YAML_TOO_LARGE", "makes the settings too large, counted once for each host", "use fewer");
        return;
      }
      for (const address of addresses) {
        this.settings[address] ??= { hostname: "", labels: {}, taints: [] };
        if (type === "HOSTNAME") this.#claimName(value.toLowerCase(), address, place);
        change?.(this.settings[address]);
      }
    }
  }

  #claimName(name: string, address: string, place: Field): void {
    const owner = this.#nameOwners.get(name) ?? address;
    this.#nameOwners.set(name, owner);
    if (owner !== address)
      place.error("DUPLICATE_NODE_NAME", `gives ${owner} and ${address} the name ${show(name)}`, "give each its own");
  }
}

/** Plugins overrule the host's own entry. */
export function withHostSettings(host: HostSpec, all: Record<string, HostSettings>): HostSpec {
  const settings = all[host.address];
  if (!settings) return host;
  return {
    ...host,
    hostname: settings.hostname || host.hostname,
    labels: { ...host.labels, ...settings.labels },
    taints: withoutOverruled([...host.taints, ...settings.taints]),
  };
}
