import { posix } from "node:path";
import type { BaseFile } from "../../contracts/types.js";
import { findIgnoringCase, show, suggest } from "../../messages.js";
import { Field } from "../field.js";
import { maxExpandedWeight, maxFileBytes } from "../limits.js";
import { readPath } from "../local-source.js";
import { readText } from "../read-text.js";
import { Report } from "../report.js";
import { readTemplatedYaml } from "../templated-file.js";
import type { YamlStream } from "../yaml/read-yaml.js";
import { listNode, mapNode, type YamlNode } from "../yaml/tree.js";
import { KINDS, kindOf, mergeDocuments } from "./merge-documents.js";

/** Returns a base file by its path from the Clusterfile's folder, or undefined if there is none. */
export type ReadBase = (path: string) => Uint8Array | undefined;

/** Answers from the base files that a client has sent. */
export const basesIn =
  (bases: BaseFile[] = []): ReadBase =>
  (path) =>
    bases.find((base) => base.path === path)?.content;

const MAX_BASES = 20;
/** Two clusters must never share a host, so these fields cannot be inherited. */
const HOST_FIELDS: string[] = ["hosts", "masters", "nodes"];

function readStream(content: Uint8Array, report: Report): YamlStream {
  const text = readText(content, report);
  return text === undefined ? { documents: [], complete: false } : readTemplatedYaml(text, report);
}

/** Adds `offset` to every line. A node that aliases share is copied once, so the tree does not grow. */
function withLinesAfter(offset: number, documents: YamlNode[]): YamlNode[] {
  const copies = new Map<YamlNode, YamlNode>();
  const copyOf = (node: YamlNode): YamlNode => {
    const line = node.line + offset;
    if (node.kind === "scalar") return { ...node, line };
    if (node.kind === "list") return listNode(node.items.map(moved), line);
    const entries = [...node.entries.values()];
    return mapNode(
      entries.map(({ key, value }) => ({ key: { ...key, line: key.line + offset }, value: moved(value) })),
      line,
    );
  };
  const moved = (node: YamlNode): YamlNode => {
    const copy = copies.get(node) ?? copyOf(node);
    copies.set(node, copy);
    return copy;
  };
  return documents.map(moved);
}

/** Follows spec.extends from file to file. */
class BaseCollector {
  /** The documents of each base, in the order of the merge: a file comes after those that it extends. */
  readonly layers: YamlNode[][] = [];
  /** This is false if a base could not be used, which has been reported. */
  complete = true;
  private readonly seen = new Set<string>();
  private weight = 0;

  constructor(
    private readonly report: Report,
    private readonly readBase: ReadBase,
    private bytes: number,
  ) {}

  /** `folder` is that of the file with these documents, and `chain` names the files that have led to it, and itself. */
  follow(documents: YamlNode[], folder: string, chain: string[]): void {
    this.weight += documents.reduce((sum, { weight }) => sum + weight, 0);
    const node = documents.find((document) => kindOf(document) === "cluster");
    if (!node) return;
    const cluster = new Field(this.report, "", node, node.line);
    const [misplaced, spec] = [cluster.peek("extends"), cluster.peek("spec")];
    if (misplaced.given) this.refuse(misplaced, "INVALID_BASE", "stands outside spec", "move it below `spec:`");
    for (const field of chain.length > 1 ? HOST_FIELDS.map((name) => spec.peek(name)) : []) {
      const next = "list each cluster's hosts in its own Clusterfile, and extend only shared settings";
      if (field.given) this.refuse(field, "INVALID_BASE", "cannot stand in a base file", next);
    }
    const named = spec.peek("extends");
    if (named.node?.kind === "map") this.refuse(named, "WRONG_TYPE", "is a map", "write a path, or a list of paths");
    else for (const item of named.list()) this.add(item, folder, chain);
  }

  private add(item: Field, folder: string, chain: string[]): void {
    const written = readPath(item);
    if (!written) {
      if (!item.given || item.scalar === "") item.missing("write the path of the base file");
      this.complete = false;
      return;
    }
    const from = (start: string, path: string): string => posix.join(posix.isAbsolute(path) ? "/" : start, path);
    const path = from(folder, written);
    const file = from(posix.dirname(this.report.file), path);
    if (chain.includes(file)) {
      const circle = [...chain.slice(chain.indexOf(file)), file].join(" extends ");
      this.refuse(item, "INVALID_BASE", `goes in a circle: ${circle}`, "remove one of these entries");
      return;
    }
    if (this.seen.has(file)) return;
    const content = this.read(item, path, file);
    if (!content) return;
    this.seen.add(file);
    // No file has more lines than bytes, so the bytes so far are an offset that no earlier line reaches.
    const offset = this.bytes + this.seen.size;
    this.bytes += content.length;
    this.report.addBase(file, offset);
    const own = new Report(file);
    const stream = readStream(content, own);
    for (const { line, code, message, next } of own.problems) this.report.error(offset + line, { code, message, next });
    this.complete &&= stream.complete;
    if (stream.complete && stream.documents.length === 0)
      this.refuse(item, "INVALID_BASE", `names ${show(file)}, which is empty`, "restore the file, or remove the entry");
    const documents = withLinesAfter(offset, stream.documents);
    // Elsewhere this is a warning. Here it would quietly take the document's settings away from every cluster.
    for (const document of documents.filter((each) => !findIgnoringCase(kindOf(each), KINDS))) {
      const field = new Field(this.report, "", document, document.line);
      this.refuse(field, "UNKNOWN_KIND", "has no known `kind`", suggest(kindOf(document), KINDS));
    }
    this.follow(documents, posix.dirname(path), [...chain, file]);
    this.layers.push(documents);
  }

  private read(item: Field, path: string, file: string): Uint8Array | undefined {
    if (this.seen.size >= MAX_BASES || this.weight > maxExpandedWeight) {
      const what = this.seen.size >= MAX_BASES ? `leads to more than ${MAX_BASES} files` : "leads to too many values";
      return this.refuse(item, "YAML_TOO_LARGE", what, "use fewer or smaller base files");
    }
    const content = this.readBase(path);
    if (!content) {
      const next = "write its path from the folder of the file that names it; a client of the API sends it in `bases`";
      return this.refuse(item, "BASE_NOT_FOUND", `names ${JSON.stringify(file)}, which is not there`, next);
    }
    if (this.bytes + content.length <= maxFileBytes) return content;
    const what = `makes the files larger than ${maxFileBytes / 1024 / 1024} MB together`;
    return this.refuse(item, "FILE_TOO_LARGE", what, "move large Config data into the image");
  }

  private refuse(field: Field, code: string, what: string, next: string): undefined {
    field.error(code, what, next);
    this.complete = false;
    return undefined;
  }
}

/**
 * Reads a Clusterfile's documents, merged over those of its base files. If a base cannot be used there are no documents,
 * since every setting that it should have given would be reported as missing.
 */
export function readWithBases(content: Uint8Array, report: Report, readBase: ReadBase): YamlStream {
  const own = readStream(content, report);
  const bases = new BaseCollector(report, readBase, content.length);
  bases.follow(own.documents, ".", [posix.normalize(report.file)]);
  if (!bases.complete) return { documents: [], complete: false };
  if (bases.layers.length === 0) return own;
  return { ...own, documents: mergeDocuments([...bases.layers, own.documents], report) };
}
