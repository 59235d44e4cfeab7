import { TemplateError } from "./values.js";

/** `variable` is empty for the dot, and has its `$` otherwise. */
export interface Reference {
  kind: "field";
  variable: string;
  names: string[];
}

export type Token =
  { kind: "literal"; value: string | number } | Reference | { kind: "word"; name: string } | { kind: Mark };

const MARKS = ["(", ")", "|", ":=", "=", ","] as const;
type Mark = (typeof MARKS)[number];

export interface Action {
  tokens: Token[];
  line: number;
}

/** Plain text, or what stands between `{{` and `}}`. */
export type Piece = string | Action;

const isSpace = (char: string | undefined): boolean => char !== undefined && " \t\r\n".includes(char);

/** Splits a template, dropping its comments and the space that trim markers remove. */
export function scan(source: string): Piece[] {
  return new Scanner(source).pieces();
}

class Scanner {
  #offset = 0;
  #line = 1;

  constructor(private readonly source: string) {}

  pieces(): Piece[] {
    const pieces: Piece[] = [];
    for (;;) {
      const open = this.source.indexOf("{{", this.#offset);
      if (open < 0) return [...pieces, this.source.slice(this.#offset)];
      const trims = this.source[open + 2] === "-" && isSpace(this.source[open + 3]);
      let end = open;
      while (trims && end > this.#offset && isSpace(this.source[end - 1])) end--;
      pieces.push(this.source.slice(this.#offset, end));
      this.#moveTo(open);
      const line = this.#line;
      this.#moveTo(open + (trims ? 4 : 2));
      if (this.#take(/\/\*/y)) this.#skipComment(line);
      else pieces.push({ tokens: this.#tokens(line), line });
    }
  }

  #moveTo(offset: number): void {
    for (; this.#offset < offset; this.#offset++) if (this.source[this.#offset] === "\n") this.#line++;
  }

  #take(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#offset;
    const text = pattern.exec(this.source)?.[0];
    if (text) this.#moveTo(this.#offset + text.length);
    return text;
  }

  #takeClose(): boolean {
    return this.#take(/\}\}|[ \t\r\n]-\}\}[ \t\r\n]*/y) !== undefined;
  }

  #skipComment(line: number): void {
    const end = this.source.indexOf("*/", this.#offset);
    if (end >= 0) this.#moveTo(end + 2);
    if (end < 0 || !this.#takeClose()) throw new TemplateError(line, "a comment is not closed", "end it with */}}");
  }

  #tokens(line: number): Token[] {
    const tokens: Token[] = [];
    while (!this.#takeClose()) {
      if (this.#offset >= this.source.length) throw new TemplateError(line, "{{ is not closed", "end it with }}");
      if (this.#take(/[ \t\r\n]/y)) continue;
      const token = this.#token();
      tokens.push(token);
      const next = this.source[this.#offset];
      const separated = next === undefined || isSpace(next) || "|)},:=".includes(next);
      if (!separated && !["(", "|", ":=", "=", ","].includes(token.kind)) throw this.#unsupported();
    }
    return tokens;
  }

  #token(): Token {
    const taken = this.#take(/[()|=,]|:=/y);
    const mark = MARKS.find((each) => each === taken);
    if (mark) return { kind: mark };
    const raw = this.#take(/`[^`]*`/y);
    if (raw) return { kind: "literal", value: raw.slice(1, -1).replaceAll("\r", "") };
    if (this.source[this.#offset] === '"') return { kind: "literal", value: this.#quoted() };
    const number = this.#take(/[-+]?(0|[1-9]\d{0,14})(?![\w.])/y);
    if (number) return { kind: "literal", value: Number(number) };
    const field = this.#take(/(\$[\p{L}\p{N}_]*)?(\.[\p{L}_][\p{L}\p{N}_]*)+|\.(?!\d)|\$[\p{L}\p{N}_]*/uy);
    if (field) {
      const [variable = "", ...names] = field.split(".");
      return { kind: "field", variable, names: names.filter(Boolean) };
    }
    const name = this.#take(/[\p{L}_][\p{L}\p{N}_]*/uy);
    if (name) return { kind: "word", name };
    throw this.#unsupported();
  }

  #quoted(): string {
    let text = "";
    this.#take(/"/y);
    while (!this.#take(/"/y)) text += this.#take(/[^"\\\n]+/y) ?? this.#escape();
    return text;
  }

  #escape(): string {
    const letter = this.#take(/\\[abfnrtv\\"]/y);
    if (letter) return '\x07\b\f\n\r\t\v\\"'.charAt('abfnrtv\\"'.indexOf(letter.charAt(1)));
    // \x and octal escapes are bytes, which are characters only up to 127.
    const code = this.#take(/\\(x[0-7][\da-fA-F]|u(?![dD][89a-fA-F])[\da-fA-F]{4}|U00(0[1-9a-fA-F]|10)[\da-fA-F]{4})/y);
    if (code) return String.fromCodePoint(Number.parseInt(code.slice(2), 16));
    const octal = this.#take(/\\[01][0-7]{2}/y);
    if (octal) return String.fromCodePoint(Number.parseInt(octal.slice(1), 8));
    throw new TemplateError(
      this.#line,
      "a string is not closed, or has an unsupported escape",
      "close it on the same line, and double each backslash",
    );
  }

  #unsupported(): TemplateError {
    const char = this.source[this.#offset];
    const next =
      char === "-"
        ? 'read a key with a hyphen as (index . "etcd-dir")'
        : "use keys, strings, whole decimal numbers and functions, with spaces between them";
    return new TemplateError(this.#line, "this action has unsupported syntax", next);
  }
}
