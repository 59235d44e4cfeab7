import {
  Composer,
  type CST,
  type ErrorCode,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type ParsedNode,
  Parser,
  type Scalar,
  type YAMLMap,
} from "yaml";
import { maxExpandedWeight, maxHosts, maxNesting, maxYamlTokens } from "../limits.js";
import type { Finding, Report } from "../report.js";
import { isNull, listNode, mapNode, scalarNode, type YamlEntry, type YamlNode } from "./tree.js";

export interface YamlStream {
  /** The documents that are neither empty nor invalid. */
  documents: YamlNode[];
  /** This is false if a part could not be read, which has been reported. */
  complete: boolean;
}

export function readYaml(source: string, report: Report): YamlStream {
  // Files joined with `cat` carry a byte-order mark at the start of each part.
  const text = source.replace(/\r\n?/g, "\n").replace(/(?<=^|\n)\uFEFF/g, "");
  const nul = text.indexOf("\0");
  if (nul >= 0) {
    const finding = {
      code: "NUL_IN_TEXT",
      message: "the text holds a NUL character, as UTF-16 without a byte-order mark does",
      next: "save the file as UTF-8, without that character",
    };
    report.error(text.slice(0, nul).split("\n").length, finding);
    return { documents: [], complete: false };
  }
  try {
    return readDocuments(text, report);
  } catch (error) {
    if (!(error instanceof LimitExceeded)) throw error;
    report.error(error.line, error.finding);
    return { documents: [], complete: false };
  }
}

/** Counting tokens takes a tenth of the time that parsing them does, and no memory. */
export function hasMoreTokensThan(limit: number, text: string): boolean {
  // No character makes more than three tokens.
  if (3 * (text.length + 1) <= limit) return false;
  let count = 0;
  for (const _ of new Lexer().lex(text)) if (++count > limit) return true;
  return false;
}

/** Whether the parser is within a list of hosts that has already grown too long. */
function listsTooManyHosts(stack: CST.Token[]): boolean {
  return stack.some((token, depth) => {
    // The last item may be one that has not begun yet.
    if (!("items" in token) || token.items.length <= maxHosts + 1) return false;
    const parent = stack[depth - 1];
    const key = parent && "items" in parent ? parent.items.at(-1)?.key : undefined;
    return Boolean(key && "source" in key && /^["']?(hosts|ips)["']?$/.test(key.source));
  });
}

function readDocuments(text: string, report: Report): YamlStream {
  const lines = new LineCounter();
  const lineAt = (offset: number): number => lines.linePos(offset).line;
  const stream: YamlStream = { documents: [], complete: true };
  let weightLeft = maxExpandedWeight;
  // The library's check for repeated keys takes quadratic time; the tree builder has its own.
  const composer = new Composer({ schema: "failsafe", uniqueKeys: false, merge: false, resolveKnownTags: false });
  for (const document of composer.compose(tokenise(text, lines), true, text.length)) {
    // A document's later errors mostly follow from its first.
    const [error] = document.errors;
    if (error) {
      const line = lineAt(error.pos[0]);
      report.error(line, adviseOnSyntax(error.code, text.slice(lines.lineStarts[line - 1], lines.lineStarts[line])));
      stream.complete = false;
      continue;
    }
    const builder = new TreeBuilder(report, lineAt, weightLeft);
    const root = builder.build(document.contents, 1);
    weightLeft -= root.weight;
    if (builder.failed) stream.complete = false;
    else if (!isNull(root)) stream.documents.push(root);
  }
  return stream;
}

/** Feeds the parser by hand, to stop at a limit before the memory is spent. */
function* tokenise(text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  // A text that is too long is parsed only far enough to tell whether it lists too many hosts.
  let tokensLeft = hasMoreTokensThan(maxYamlTokens, text) ? maxYamlTokens / 4 : maxYamlTokens;
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    if (parser.stack.length > maxNesting) throw LimitExceeded.nesting(lines.lineStarts.length);
    if (--tokensLeft < 0) throw LimitExceeded.tokens();
    if (tokensLeft % 1024 === 0 && listsTooManyHosts(parser.stack)) throw LimitExceeded.hosts(lines.lineStarts.length);
  }
  yield* parser.end();
}

const quoteIt = "if it is part of a value, put the value in single quotes";
const checkIndent = "line it up with its neighbours, and put values that hold `: ` in single quotes";

// The library's own messages quote the source, which may be a password.
const advice: Partial<Record<ErrorCode, [what: string, next: string]>> = {
  BAD_ALIAS: ["a `*` or `&` has no usable name after it", quoteIt],
  BAD_DQ_ESCAPE: ["a backslash in double quotes starts no known escape", "use single quotes, or double the backslash"],
  BAD_INDENT: ["the indentation is uneven, or a bracket above is not closed", "line it up, and close each [ and {"],
  BAD_SCALAR_START: ["a value starts with a character that YAML reserves", "put the value in single quotes"],
  BLOCK_AS_IMPLICIT_KEY: ["a value holds `: `, or the next line is indented too far", checkIndent],
  MISSING_CHAR: ["a quote, bracket, comma, colon or space is missing", "check this line and the ones above it"],
  MULTILINE_IMPLICIT_KEY: ["a line is not of the form `key: value`", "put a colon and a space after the key"],
  TAB_AS_INDENT: ["a tab is used for indentation", "indent with spaces"],
  TAG_RESOLVE_FAILED: ["a `!` starts an unknown tag", quoteIt],
};

/** These characters look like a space, a colon or nothing at all, but YAML treats them as letters. */
export const lookAlikes: RegExp = /[\u00a0\u2000-\u200f\u202f\u3000\ufeff\uff1a]/;

/** Recognises what pasting leaves behind, for which the parser's own error would not name the cause. */
function adviseOnPaste(line: string): [what: string, next: string] | undefined {
  if (line.startsWith("```")) return ["this is a Markdown fence", "remove the lines of backticks around the YAML"];
  if (!lookAlikes.test(line)) return undefined;
  return ["the line has a special space or colon, as pasted from a web page", "retype it with plain spaces and `:`"];
}

function adviseOnSyntax(code: ErrorCode, line: string): Finding {
  const [what, next] = adviseOnPaste(line) ??
    advice[code] ?? [
      "something here is out of place",
      "check the indentation, and put values with special characters in single quotes",
    ];
  return { code: "INVALID_YAML", message: `invalid YAML: ${what}`, next };
}

class LimitExceeded extends Error {
  constructor(
    readonly line: number,
    readonly finding: Finding,
  ) {
    super(finding.message);
  }

  static nesting(line: number): LimitExceeded {
    const message = `the YAML is nested more than ${maxNesting} levels deep`;
    return new LimitExceeded(line, { code: "YAML_TOO_DEEP", message, next: "close its brackets, or flatten it" });
  }

  static hosts(line: number): LimitExceeded {
    const message = `the file lists more than ${maxHosts} hosts`;
    return new LimitExceeded(line, { code: "TOO_MANY_HOSTS", message, next: "split the cluster" });
  }

  static tokens(): LimitExceeded {
    const message = `the YAML has more than ${maxYamlTokens} tokens`;
    const next = "list hosts that share their settings in one entry, and move large data into the image";
    return new LimitExceeded(1, { code: "YAML_TOO_LARGE", message, next });
  }

  static size(line: number): LimitExceeded {
    const message = "the YAML holds too many values, counting each use of an alias";
    return new LimitExceeded(line, {
      code: "YAML_TOO_LARGE",
      message,
      next: "use fewer values, and no aliases of aliases",
    });
  }
}

const standardTag = /^tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)$/;
const quoteText = "if it is text, put the value in single quotes";

/** Turns one parsed document into a tree. Anchor and tag names stay out of messages: they may be unquoted passwords. */
class TreeBuilder {
  failed = false;
  readonly #anchors = new Map<string, YamlNode>();

  constructor(
    private readonly report: Report,
    private readonly lineAt: (offset: number) => number,
    private weightLeft: number,
  ) {}

  build(source: ParsedNode | null, parentLine: number): YamlNode {
    if (!source) return scalarNode("", true, parentLine);
    const line = this.lineAt(source.range[0]);
    if (source.tag && !standardTag.test(source.tag))
      this.#fail(line, "a value starts with `!`, which YAML reads as a tag", quoteText);
    const node = this.#convert(source, line);
    if (node.height > maxNesting) throw LimitExceeded.nesting(line);
    if (isAlias(source)) this.weightLeft -= node.weight;
    else if (source.anchor) this.#anchors.set(source.anchor, node);
    if (this.weightLeft < 0) throw LimitExceeded.size(line);
    return node;
  }

  #convert(source: ParsedNode, line: number): YamlNode {
    if (isScalar(source)) return this.#scalar(source, line);
    if (isMap(source)) return this.#map(source, line);
    if (isSeq(source))
      return listNode(
        source.items.map((item) => this.build(item, line)),
        line,
      );
    const target = this.#anchors.get(source.source);
    if (!target) this.#fail(line, "a value starts with `*`, but no anchor above has that name", quoteText);
    return target ?? scalarNode("", true, line);
  }

  #scalar(source: Scalar.Parsed, line: number): YamlNode {
    const text = source.source;
    const bare = source.type === "PLAIN";
    if (bare && text === "" && source.anchor)
      this.#fail(line, "a value starts with `&`, which YAML reads as an anchor", quoteText);
    if (/[\0\p{Cs}]/u.test(text)) {
      this.#fail(
        line,
        "an escape stands for NUL or half a character",
        "remove it, or use single quotes to keep the backslash",
        "NUL_IN_TEXT",
      );
    }
    return scalarNode(text, source.tag ? !source.tag.endsWith(":str") : bare, line);
  }

  #map(source: YAMLMap.Parsed, line: number): YamlNode {
    const own = new Map<string, YamlEntry>();
    const inherited: YamlNode[][] = [];
    for (const pair of source.items) {
      const key = this.build(pair.key, line);
      const value = this.build(pair.value, key.line);
      if (key.kind !== "scalar") {
        this.#fail(
          key.line,
          "a key is a list or a map, as in an unquoted `{{ }}`",
          "write the value itself; only a file of sealer 0.8 is a template, over the entries of its spec.env",
          "UNSUPPORTED_TEMPLATE",
        );
      } else if (key.plain && key.text === "<<") {
        inherited.push(value.kind === "list" ? value.items : [value]);
      } else {
        const earlier = own.get(key.text);
        if (earlier)
          this.#fail(
            key.line,
            `this key repeats the one on line ${earlier.key.line}`,
            "keep one of them, or put `---` between two documents",
            "DUPLICATE_KEY",
          );
        own.set(key.text, { key, value });
      }
    }
    for (const parent of inherited.flat()) {
      if (parent.kind !== "map")
        this.#fail(line, "`<<` merges something that is not a map", "give it the alias of a map");
      else for (const [name, entry] of parent.entries) if (!own.has(name)) own.set(name, entry);
    }
    return mapNode([...own.values()], line);
  }

  #fail(line: number, message: string, next: string, code = "INVALID_YAML"): void {
    this.failed = true;
    this.report.error(line, { code, message, next });
  }
}
