import type { Tool } from "../../lib/clusterfile/other-tools.js";
import { readText } from "../../lib/clusterfile/read-text.js";
import { Report } from "../../lib/clusterfile/report.js";
import { readYaml } from "../../lib/clusterfile/yaml/read-yaml.js";
import type { YamlNode } from "../../lib/clusterfile/yaml/tree.js";
import type { Problem } from "../../lib/contracts/types.js";
import { badInput, problem } from "../../lib/errors.js";
import { findIgnoringCase } from "../../lib/messages.js";
import { type ImportedCluster, NOT_CARRIED_OVER } from "./imported-cluster.js";
import { isEmpty, Setting } from "./setting.js";

interface Templates {
  pattern: RegExp;
  next: string;
}

const WRITE_VALUE = "write the value itself in a copy of the file, and import that";

/** Each tool fills in some values when it runs. Slipway refuses such a value rather than take it literally. */
const TEMPLATES: Record<Tool, Templates> = {
  sealos: { pattern: /\{\{/, next: WRITE_VALUE },
  KubeKey: { pattern: /\{\{/, next: WRITE_VALUE },
  k0sctl: { pattern: /\$[A-Za-z_{]/, next: "fill in its variables, as in `envsubst < k0sctl.yaml | slipway import -`" },
  Kubespray: { pattern: /\{[{%]|^\$ANSIBLE_VAULT/, next: WRITE_VALUE },
};

const keyOf = (trail: string[]): string => trail.join("\n");

export function decodeSource(name: string, content: Uint8Array): string {
  const report = new Report(name);
  const text = readText(content, report);
  if (text === undefined) throw badInput(...report.problems);
  return text;
}

/** One file of another tool, which remembers the settings that have been read from it. */
export class SourceFile {
  private readonly roots: Setting[] = [];
  private readonly used = new Set<string>();
  /** The maps and lists that have a used setting somewhere below them. */
  private readonly entered = new Set<string>();
  private readonly notes = new Map<string, Problem>();

  constructor(
    readonly name: string,
    readonly text: string,
    readonly tool: Tool,
  ) {}

  get templates(): Templates {
    return TEMPLATES[this.tool];
  }

  /** Adds a value that must be accounted for. `name` is its path in messages. */
  root(node: YamlNode, name?: string): Setting {
    const root = new Setting(this, [`#${this.roots.length}`, ...(name ? [name] : [])], node, node.line);
    this.roots.push(root);
    return root;
  }

  /** Parses the file as YAML. */
  documents(text: string = this.text): Setting[] {
    const report = new Report(this.name);
    const { documents } = readYaml(text, report);
    const next = `this file seems to be a template: ${WRITE_VALUE}`;
    const advise = (each: Problem): Problem => (each.code === "UNSUPPORTED_TEMPLATE" ? { ...each, next } : each);
    // A template's own statements make the whole file invalid as YAML, which would hide the cause.
    const line = text.split("\n").findIndex((each) => /^\s*\{[{%]/.test(each)) + 1;
    const message = "the line is a template's statement, which Slipway does not run";
    if (report.problems.length > 0 && line > 0)
      throw badInput({ code: "UNSUPPORTED_TEMPLATE", file: this.name, line, message, next });
    if (report.problems.length > 0) throw badInput(...report.problems.map(advise));
    return documents.map((document) => this.root(document));
  }

  markUsed(trail: string[]): void {
    this.used.add(keyOf(trail));
    for (let length = 1; length < trail.length; length++) this.entered.add(keyOf(trail.slice(0, length)));
  }

  /** A group's setting is read once for each host, and reported once. */
  note({ path, line }: Pick<Setting, "path" | "line">, what: string, next: string): void {
    const message = path ? `${path} ${what}` : what;
    this.notes.set(`${line} ${message}`, problem({ code: NOT_CARRIED_OVER, file: this.name, line, message, next }));
  }

  /** Returns the settings that nothing has read and that are not empty. */
  unused(): { file: string; line: number; setting: string }[] {
    const below = (setting: Setting): Setting[] => {
      const { node, trail } = setting;
      if (!node || this.used.has(keyOf(trail)) || isEmpty(node)) return [];
      if (!this.entered.has(keyOf(trail))) return [setting];
      return (node.kind === "map" ? setting.entries().map(([, value]) => value) : setting.items()).flatMap(below);
    };
    const nameOf = (setting: Setting): string => {
      const kind = setting.node?.kind === "map" ? setting.at("kind").scalar : undefined;
      return setting.path || `the document${kind && /^\w+$/.test(kind) ? ` of kind ${kind}` : ""}`;
    };
    return this.roots.flatMap(below).map((each) => ({ file: this.name, line: each.line, setting: nameOf(each) }));
  }

  /** Returns the notes, and one more warning that names all the unused settings. */
  warnings(): Problem[] {
    const unused = this.unused();
    const names = new Set(unused.map(({ setting }) => setting.replace(/\[\d+\]/g, "[]")));
    const rest = problem({
      code: NOT_CARRIED_OVER,
      file: this.name,
      message: `not carried over: ${[...names].join(", ")}`,
      next: "where one of these matters, add its counterpart to the Clusterfile",
    });
    return [...[...this.notes.values()].sort((a, b) => a.line - b.line), ...(unused.length > 0 ? [rest] : [])];
  }
}

/** Finds the one document that describes the cluster, and reads what all documents in Kubernetes' style share. */
export function clusterDocumentIn(
  files: SourceFile[],
  documents: Setting[],
  kinds: string[],
  cluster: ImportedCluster,
): Setting {
  const [root, second] = documents.filter((each) => findIgnoringCase(each.at("kind").scalar ?? "", kinds));
  second?.refuse("describes a second cluster", "import one cluster at a time");
  if (!root) {
    const message = `there is no document of kind ${kinds.join(" or ")}`;
    throw badInput({
      code: "CANNOT_IMPORT",
      file: files[0]?.name,
      message,
      next: "also give the file that lists the hosts",
    });
  }
  for (const path of ["apiVersion", "kind", "status"]) root.at(path).use();
  cluster.nameAfter(root.at("metadata.name"));
  return root;
}
