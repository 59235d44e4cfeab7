import { isIP } from "node:net";
import { maxHostMentions, maxHosts } from "../../../lib/clusterfile/limits.js";
import { mapNode, scalarNode } from "../../../lib/clusterfile/yaml/tree.js";
import type { Setting } from "../setting.js";

/** Variables by name. */
export type Layer = Map<string, Setting>;

export interface InventoryHost {
  name: string;
  /** The first line that lists the host. */
  place: Setting;
  variables: Layer;
  groups: Set<Group>;
}

export interface Group {
  name: string;
  variables: Layer;
  parents: Set<Group>;
}

const MOST_GROUPS = 1000;
const LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

function valuesOfRange(range: string, place: Setting): string[] {
  const refuse = (): never =>
    place.refuse("has a range that Ansible would refuse", "write one such as [01:10] or [a:f]");
  const [, written = "", last = "", step = "1"] = /^(\d*|[a-z]):(\d+|[a-z])(?::([1-9]\d*))?$/i.exec(range) ?? refuse();
  const first = written || "0";
  const isNumber = (text: string): boolean => /\d/.test(text);
  const [from, to] = [first, last].map((end) => (isNumber(end) ? Number(end) : LETTERS.indexOf(end))) as [
    number,
    number,
  ];
  const width = /^0\d/.test(first) ? first.length : 0;
  if (isNumber(first) !== isNumber(last) || from > to || (width > 0 && width !== last.length)) refuse();
  const length = Math.min(Math.floor((to - from) / Number(step)) + 1, maxHosts + 1);
  const spell = (value: number): string =>
    isNumber(first) ? String(value).padStart(width, "0") : LETTERS.charAt(value);
  return Array.from({ length }, (_, index) => spell(from + index * Number(step)));
}

/** Expands a pattern such as `node[01:10]:2222`. */
function expandPattern(pattern: string, place: Setting): { names: string[]; port: string | undefined } {
  if (isIP(pattern)) return { names: [pattern], port: undefined };
  const [, host = pattern, port] = /^(.+):(\d+)$/.exec(pattern) ?? [];
  if (isIP(host.slice(1, -1)) === 6) return { names: [host.slice(1, -1)], port };
  let names = [""];
  for (const [index, part] of host.split(/\[([^\]]*)\]/).entries()) {
    // Ansible would take any word for a host, and so a mistyped line for a host that then fails.
    if (index % 2 === 0 && !/^[\w.-]*$/.test(part))
      place.refuse("is not the name of a host", "retype it, or start a comment with #");
    const values = index % 2 === 0 ? [part] : valuesOfRange(part, place);
    if (names.length * values.length > maxHosts) place.refuse(`makes more than ${maxHosts} hosts`, "check each range");
    names = names.flatMap((name) => values.map((value) => name + value));
  }
  return { names, port };
}

/** The hosts and groups of an Ansible inventory, in either of its formats. */
export class Inventory {
  readonly hosts = new Map<string, InventoryHost>();
  readonly groups = new Map<string, Group>([["all", { name: "all", variables: new Map(), parents: new Set() }]]);
  private mentions = 0;

  group(name: string, place: Setting): Group {
    const group = this.groups.get(name) ?? { name, variables: new Map(), parents: new Set() };
    if (this.groups.set(name, group).size > MOST_GROUPS)
      place.refuse(`makes more than ${MOST_GROUPS} groups`, "use fewer");
    return group;
  }

  addChild(parent: Group, child: Group, place: Setting): void {
    if (child.name === "all" || withAncestors([parent]).has(child))
      place.refuse("makes a group a child of itself", "remove one of the entries");
    if (parent.name !== "all") child.parents.add(parent);
  }

  addHosts(pattern: string, group: Group, variables: [string, Setting][], place: Setting): void {
    const { names, port } = expandPattern(pattern, place);
    this.mentions += names.length * (1 + variables.length);
    for (const name of names) {
      const host = this.hosts.get(name) ?? { name, place, variables: new Map(), groups: new Set() };
      // Ansible reads the port only where it first meets the host.
      if (port && !this.hosts.has(name))
        host.variables.set("ansible_port", place.file.root(scalarNode(port, true, place.line), "ansible_port"));
      for (const [key, value] of variables) host.variables.set(key, value);
      host.groups.add(group);
      this.hosts.set(name, host);
    }
    if (this.hosts.size > maxHosts || this.mentions > maxHostMentions)
      place.refuse(`makes more than ${maxHosts} hosts, or lists them too often`, "check each range");
  }

  /** Reads a group of the YAML format, and all below it. */
  readGroup(name: string, definition: Setting): Group {
    const group = this.group(name, definition);
    for (const [key, section] of definition.entries()) {
      if (!["hosts", "vars", "children"].includes(key))
        section.refuse("is none of hosts, vars and children", "check its indentation");
      // Ansible takes a lone name for a map of that name.
      const lone = section.scalar && key !== "vars" ? section.text() : "";
      const entries: [string, Setting][] = lone
        ? [[lone, section.file.root(mapNode([], section.line), key)]]
        : section.variables();
      for (const [each, value] of entries) {
        if (key === "vars") group.variables.set(each, value);
        else if (key === "hosts") this.addHosts(each, group, value.variables(), value);
        else this.addChild(group, this.readGroup(each, value), value);
      }
    }
    return group;
  }
}

export function withAncestors(groups: Iterable<Group>): Set<Group> {
  const reached = new Set(groups);
  for (const group of reached) for (const parent of group.parents) reached.add(parent);
  return reached;
}
