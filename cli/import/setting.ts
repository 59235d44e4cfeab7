import { type Document, isDocument } from "../../lib/cluster/kubeadm-settings.js";
import { canonicalAddress, isDnsName } from "../../lib/clusterfile/addresses.js";
import { parsePort } from "../../lib/clusterfile/field.js";
import { textKeys } from "../../lib/clusterfile/kubeadm.js";
import { renderJson } from "../../lib/clusterfile/yaml/render.js";
import { booleanOf, isNull, mapScalars, scalarNode, type YamlNode } from "../../lib/clusterfile/yaml/tree.js";
import { badInput } from "../../lib/errors.js";
import { findIgnoringCase } from "../../lib/messages.js";
import type { SourceFile } from "./source-files.js";

/** Returns the variable that a template names. */
export type LookUp = (name: string) => Setting;

const REFERENCE: RegExp = /\{\{ *(\w+) *\}\}/g;
const MOST_REFERENCES = 100;

export const isEmpty = (node: YamlNode): boolean =>
  node.kind === "scalar"
    ? isNull(node) || node.text === ""
    : node.kind === "list"
      ? node.items.every(isEmpty)
      : [...node.entries.values()].every(({ value }) => isEmpty(value));

/**
 * One place in another tool's file. Reading its value marks it as used, and what is never marked is reported as left
 * out. A value of the wrong kind ends the import, so that nothing is guessed. No message quotes a value, since any may
 * be a password.
 */
export class Setting {
  constructor(
    readonly file: SourceFile,
    /** The keys and list positions from the file's root. A part that starts with `#` only keeps places apart. */
    readonly trail: string[],
    readonly node: YamlNode | undefined,
    readonly line: number,
    private readonly lookUp?: LookUp,
  ) {}

  get path(): string {
    const spell = (part: string): string =>
      /^\[\d+\]$/.test(part) ? part : `.${/^[\w./:@-]{1,80}$/.test(part) ? part : "*"}`;
    const parts = this.trail.filter((part) => !part.startsWith("#"));
    return parts.map(spell).join("").replace(/^\./, "");
  }

  get given(): boolean {
    return this.node !== undefined && !isNull(this.node) && this.scalar !== "";
  }

  /** The text as it is written, without marking it. */
  get scalar(): string | undefined {
    return this.node?.kind === "scalar" && !isNull(this.node) ? this.node.text : undefined;
  }

  within(lookUp: LookUp): Setting {
    return new Setting(this.file, this.trail, this.node, this.line, lookUp);
  }

  /** Follows keys that are separated by dots. As in the tools that are written in Go, letter case does not matter. */
  at(path: string): Setting {
    return path.split(".").reduce((parent: Setting, name) => {
      const entries = parent.entries();
      const key = findIgnoringCase(
        name,
        entries.map(([each]) => each),
      );
      const found = entries.find(([each]) => each === name) ?? entries.find(([each]) => each === key);
      return found?.[1] ?? parent.child(name, undefined, parent.line);
    }, this);
  }

  entries(): [key: string, value: Setting][] {
    if (!this.given) return [];
    if (this.node?.kind !== "map") return this.refuseKind("a map");
    return [...this.node.entries].map(([name, { key, value }]) => [name, this.child(name, value, key.line)]);
  }

  /** Returns the entries of a map of variables, each of which is then reported by itself if nothing reads it. */
  variables(): [name: string, value: Setting][] {
    this.file.markUsed([...this.trail, "#variables"]);
    return this.entries();
  }

  /** A lone value counts as a list of one. */
  items(): Setting[] {
    if (!this.given) return [];
    if (this.node?.kind === "scalar") return [this];
    if (this.node?.kind !== "list") return this.refuseKind("a list");
    return this.node.items.map((item, index) => this.child(`[${index}]`, item, item.line));
  }

  text(): string {
    return this.filledIn({ references: MOST_REFERENCES });
  }

  texts(): string[] {
    return this.items().flatMap((item) => item.text() || []);
  }

  /** Returns what is written, even if that is a template. It only serves to tell different passwords apart. */
  secret(): string {
    this.use();
    return this.given ? (this.scalar ?? this.refuse("must be text", "put it in single quotes")) : "";
  }

  flag(): boolean | undefined {
    const text = this.text();
    if (!text) return undefined;
    return booleanOf(text) ?? this.refuse("is neither true nor false", "write true or false");
  }

  number(): number | undefined {
    const text = this.text();
    if (!text) return undefined;
    return /^(0|[1-9]\d{0,14})$/.test(text) ? Number(text) : this.refuse("is not a whole number", "write one");
  }

  /** In Go, a port of 0 is one that is not given. */
  port(): number | undefined {
    const text = this.text();
    if (!text || text === "0") return undefined;
    return parsePort(text) ?? this.refuse("is not a port", "write a number from 1 to 65535");
  }

  /** Returns an address or a DNS name, or "". `text` is the part of the value that holds it. */
  host(text: string = this.text()): string {
    if (!text) return "";
    const host = canonicalAddress(text.replace(/^\[(.*)\]$/, "$1")) ?? (isDnsName(text) && text.toLowerCase());
    return host || this.refuse("is neither an IP address nor a DNS name", "write one such as 192.0.2.1");
  }

  /** Returns a whole map, typed as Kubernetes would read it. With `asText`, every value is a string. */
  document({ asText = false } = {}): Document {
    this.use();
    if (!this.node || this.entries().length === 0) return {};
    const filled = mapScalars(this.node, (scalar) => {
      if (isNull(scalar)) return scalar;
      const text = new Setting(this.file, this.trail, scalar, scalar.line, this.lookUp).text();
      return scalarNode(text, !asText && (scalar.plain || text !== scalar.text));
    });
    const value: unknown = JSON.parse(renderJson(filled, textKeys));
    return isDocument(value) ? value : {};
  }

  /** Marks a setting whose meaning needs no place in a Clusterfile. */
  use(): void {
    this.file.markUsed(this.trail);
  }

  /** Reports a setting as left out, with a reason of its own. */
  leaveOut(what: string, next: string): void {
    this.use();
    this.file.note(this, what, next);
  }

  refuse(what: string, next: string): never {
    const message = `${this.path || (this.node ? "the document" : "the line")} ${what}`;
    throw badInput({ code: "CANNOT_IMPORT", file: this.file.name, line: this.line, message, next });
  }

  private child(part: string, node: YamlNode | undefined, line: number): Setting {
    return new Setting(this.file, [...this.trail, part], node, line, this.lookUp);
  }

  private refuseKind(wanted: string): never {
    if (this.scalar !== undefined) this.text();
    return this.refuse(`must be ${wanted}`, "check the indentation, and the dash before each item of a list");
  }

  private filledIn(budget: { references: number }): string {
    this.use();
    if (!this.given) return "";
    const written = this.scalar ?? this.refuse("must be text", "put the value in single quotes");
    const { lookUp, file } = this;
    const text = written.replace(REFERENCE, (reference, name: string) => {
      if (--budget.references < 0) this.refuse("refers to itself, or to too many variables", "write its value");
      const variable = lookUp?.(name);
      return variable?.scalar === undefined ? reference : variable.filledIn(budget);
    });
    if (file.templates.pattern.test(text))
      this.refuse(`is a template or is encrypted, and only ${file.tool} can work out its value`, file.templates.next);
    return text;
  }
}
