import { Report } from "../../../lib/clusterfile/report.js";
import { lookAlikes, readYaml } from "../../../lib/clusterfile/yaml/read-yaml.js";
import { mapScalars, scalarNode, type YamlNode } from "../../../lib/clusterfile/yaml/tree.js";
import { Setting } from "../setting.js";
import type { SourceFile } from "../source-files.js";
import type { Inventory } from "./inventory.js";

const LONGEST_LINE = 100_000;
const WORD_PART: RegExp = /\s+|#.*|'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^\s#'"\\]+)/y;

/** Splits a line as a POSIX shell does, except that `#` starts a comment even within a word. */
export function shellWords(line: string, place: Setting): string[] {
  const words: (string | undefined)[] = [undefined];
  for (let position = 0; position < line.length; position = WORD_PART.lastIndex) {
    WORD_PART.lastIndex = position;
    const [, single, double, escaped, bare] = WORD_PART.exec(line) ?? place.refuse("has an open quote", "close it");
    const text = single ?? double?.replace(/\\(["\\])/g, "$1") ?? escaped ?? bare;
    if (text === undefined) words.push(undefined);
    else words.push((words.pop() ?? "") + text);
  }
  return words.filter((word) => word !== undefined);
}

/** Ansible reads a value as a Python literal if it is one, and as text otherwise. */
function literalOf(text: string, line: number): YamlNode {
  const [, single, double, bare] = /^(?:'([^']*)'|"([^"]*)"|(\d+|True|False|None))\s*(?:#.*)?$/.exec(text) ?? [];
  if (bare) return scalarNode(bare === "None" ? "" : bare, true, line);
  const [collection] = /^(\[|\{(?![{%]))/.test(text) ? readYaml(text, new Report("")).documents : [];
  if (!collection) return scalarNode(single ?? double ?? text, false, line);
  return { ...mapScalars(collection, (scalar) => ({ ...scalar, line })), line };
}

export function readIni(file: SourceFile, inventory: Inventory): void {
  let [groupName, kind] = ["ungrouped", "hosts"];
  const declared = new Set(["all", "ungrouped"]);
  const mentioned = new Map<string, Setting>();
  for (const [index, written] of file.text.split(/\r\n?|\n/).entries()) {
    // Files joined with `cat` carry a byte-order mark at the start of each part, which `trim` removes.
    const line = written.trim();
    if (line === "" || /^[#;]/.test(line)) continue;
    const place = new Setting(file, [], undefined, index + 1);
    if (line.length > LONGEST_LINE) place.refuse("is too long", "check that this is the right file");
    if (lookAlikes.test(line.replace(/#.*/, "")))
      place.refuse("has a special space or colon, as pasted from a web page", "retype it with plain spaces and `:`");
    const variable = (pair: string): [string, Setting] => {
      const [, name = "", value = ""] =
        /^([\w.-]+)\s*=\s*(.*)$/s.exec(pair) ??
        place.refuse("has something other than name=value", "put a value that has spaces in quotes");
      return [name, file.root(literalOf(value, place.line), name)];
    };
    const section = /^\[([^:\]\s]+)(?::(hosts|children|vars))?\]\s*(?:#.*)?$/.exec(line);
    if (section) [, groupName = "", kind = "hosts"] = section;
    const group = inventory.group(groupName, place);
    if (section) {
      if (kind === "vars") mentioned.set(groupName, place);
      else declared.add(groupName);
    } else if (/^\[[^\]]*(\]\s*(#.*)?)?$/.test(line)) {
      place.refuse("is not a section's heading", "write [NAME], [NAME:vars] or [NAME:children], with no spaces");
    } else if (kind === "vars") {
      group.variables.set(...variable(line));
    } else if (kind === "children") {
      const name = /^([^:\]\s#]+)\s*(#.*)?$/.exec(line)?.[1] ?? place.refuse("is not a group's name", "write one name");
      mentioned.set(name, place);
      inventory.addChild(group, inventory.group(name, place), place);
    } else {
      const [pattern = "", ...pairs] = shellWords(line, place);
      inventory.addHosts(pattern, group, pairs.map(variable), place);
    }
  }
  for (const [name, place] of mentioned)
    if (!declared.has(name)) place.refuse("names a group that has no section of its own", "correct the name");
}
