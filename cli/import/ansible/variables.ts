import { readdirSync, statSync } from "node:fs";
import { dirname, extname, join } from "node:path";
import { readLocalBytes } from "../../../lib/client/local-inputs.js";
import { scalarNode } from "../../../lib/clusterfile/yaml/tree.js";
import { isPresent } from "../../../lib/files.js";
import { Setting } from "../setting.js";
import { decodeSource, SourceFile } from "../source-files.js";
import { type Group, type Inventory, type InventoryHost, type Layer, withAncestors } from "./inventory.js";

/** Returns the first of the named variables that a host has. */
export type Variables = (...names: [string, ...string[]]) => Setting;

const EXTENSIONS: string[] = ["", ".yml", ".yaml", ".json"];
const DEEPEST_FOLDER = 8;

/** Parses Ansible's YAML. A value that `!vault` has encrypted keeps the header by which it is recognised later. */
export const ansibleDocuments = (file: SourceFile): Setting[] =>
  file.documents(file.text.replace(/(?<=[:-] +)!(vault|unsafe)(?= )/g, ""));

export function variablesIn(file: SourceFile): [string, Setting][] {
  if (!file.text.startsWith("$ANSIBLE_VAULT")) return ansibleDocuments(file).flatMap((each) => each.variables());
  file.note(
    { path: "", line: 0 },
    "the file is encrypted, so it was not read",
    "import a copy after `ansible-vault decrypt`",
  );
  return [];
}

function filesIn(path: string, depth = 0): string[] {
  if (!statSync(path).isDirectory()) return [path];
  const names = depth > DEEPEST_FOLDER ? [] : readdirSync(path).sort();
  const isRead = (name: string): boolean => !/^\.|~$/.test(name) && EXTENSIONS.includes(extname(name));
  const paths = names.filter(isRead).map((name) => join(path, name));
  return paths.filter(isPresent).flatMap((each) => filesIn(each, depth + 1));
}

/** Gives each host its variables in Ansible's order of precedence, from the inventory and the folders beside it. */
export class HostVariables {
  private readonly layers = new Map<string, Layer>();
  private readonly depths = new Map<Group, number>();

  /** Each file that is read is added to `files`. `extra` overrides everything, as Ansible's `-e` does. */
  constructor(
    private readonly inventory: Inventory,
    private readonly source: SourceFile,
    private readonly files: SourceFile[],
    private readonly extra: Layer,
  ) {}

  of(host: InventoryHost): Variables {
    const priority = (group: Group): number => group.variables.get("ansible_group_priority")?.number() ?? 1;
    const groups = [...withAncestors([...this.inventory.groups.values()].slice(0, 1).concat(...host.groups))].sort(
      (a, b) => this.depthOf(a) - this.depthOf(b) || priority(a) - priority(b) || (a.name < b.name ? -1 : 1),
    );
    const { file, line } = host.place;
    const layers = [
      ...groups.map(({ variables }) => variables),
      ...groups.map(({ name }) => this.layerIn("group_vars", name)),
      ...[host.variables, this.layerIn("host_vars", host.name), this.extra],
      new Map([["inventory_hostname", new Setting(file, ["inventory_hostname"], scalarNode(host.name), line)]]),
    ];
    const lookUp = (name: string): Setting => {
      const found = layers.findLast((layer) => layer.has(name))?.get(name);
      return (found ?? new Setting(file, [name], undefined, 0)).within(lookUp);
    };
    /** A variable may stand for another, whose value may be a list or a map. */
    const follow = (variable: Setting, hops: number): Setting => {
      const name = /^\{\{ *(\w+) *\}\}$/.exec(variable.scalar ?? "")?.[1];
      const target = name === undefined ? undefined : lookUp(name);
      if (!target?.node || hops === 0) return variable;
      variable.use();
      return follow(target, hops - 1);
    };
    return (...names) => follow(names.map(lookUp).find(({ given }) => given) ?? lookUp(names[0]), 10);
  }

  private depthOf(group: Group): number {
    const ofParents = (): number[] => [...group.parents].map((parent) => this.depthOf(parent));
    const depth = this.depths.get(group) ?? (group.name === "all" ? 0 : 1 + Math.max(0, ...ofParents()));
    this.depths.set(group, depth);
    return depth;
  }

  /** Of a folder and files with one name, Ansible reads only the first. */
  private layerIn(folder: string, name: string): Layer {
    const stem = join(dirname(this.source.name), folder, name);
    const known = this.layers.get(stem);
    if (known) return known;
    const isBeside = this.source.name !== "-" && !/^\.|\//.test(name);
    const found = isBeside ? EXTENSIONS.map((extension) => stem + extension).find(isPresent) : undefined;
    const read = (found ? filesIn(found) : []).map(
      (path) => new SourceFile(path, decodeSource(path, readLocalBytes(path)), this.source.tool),
    );
    this.files.push(...read);
    const layer = new Map(read.flatMap(variablesIn));
    this.layers.set(stem, layer);
    return layer;
  }
}
