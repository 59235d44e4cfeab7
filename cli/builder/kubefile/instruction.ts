import { show } from "../../../lib/messages.js";

export type Pairs = [name: string, value: string][];

export type Action =
  | { kind: "from"; image: string; architecture: string }
  | { kind: "copy"; sources: string[]; target: string; unpacks: boolean; mode: number | undefined }
  | { kind: "run"; command: string }
  | { kind: "arg" | "env" | "label"; pairs: Pairs }
  | { kind: "app"; name: string; sources: string[]; labelPrefix: string }
  | { kind: "app-env"; name: string; pairs: Pairs }
  | { kind: "app-commands"; name: string; commands: string[] }
  | { kind: "launch"; names: string[] }
  /** `CMD` adds to what the base launches, and `CMDS` replaces that. */
  | { kind: "cmd" | "cmds"; commands: string[] };

export type Instruction = Action & { line: number };

export type Dialect = "0.8" | "0.9";

export interface Kubefile {
  file: string;
  dialect: Dialect;
  instructions: Instruction[];
}

/** What is wrong with one instruction, and what to do about it. */
export class InstructionError extends Error {
  constructor(
    message: string,
    readonly next: string,
  ) {
    super(message);
  }
}

const WORD: RegExp = /(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^\s"'])+/gu;
// Matches the start of a JSON list, but not the shell's `[ "$a" = b ]`.
const LIST_START: RegExp = /^\[(?:["'“]|\s+["'“][^"'”]*["'”]\s*,)/;

/** Splits the text at spaces outside quotes, and stops at a comment. */
export function wordsOf(text: string): string[] {
  const all = [...text.matchAll(WORD)];
  const comment = all.find(([word]) => word.startsWith("#"))?.index ?? text.length;
  if (/["']/.test(text.slice(0, comment).replace(WORD, ""))) {
    throw new InstructionError("a quote is not closed", "close it, or put the whole value in the other kind of quotes");
  }
  const unquoted = (word: string): string =>
    word.replace(
      /"((?:[^"\\]|\\.)*)"|'([^']*)'/gu,
      (_all, double?: string, single = "") => double?.replace(/\\(["\\])/g, "$1") ?? single,
    );
  return all.filter(({ index }) => index < comment).map(([word]) => unquoted(word));
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * Parses a JSON list of strings, and returns undefined for other text. A malformed list is an error, so that it is not
 * taken for a command or a path.
 */
export function jsonList(text: string): string[] | undefined {
  const list = parsed(text);
  if (Array.isArray(list) && list.every((item) => typeof item === "string" && !item.includes("\0"))) return list;
  if (!LIST_START.test(text)) return undefined;
  const next = 'write ["a", "b"], with straight double quotes, no trailing comma and nothing after it';
  throw new InstructionError("it is not a well-formed JSON list", next);
}

export function pairsOf(words: string[], isName: (name: string) => boolean): Pairs {
  if (words.length === 0) throw new InstructionError("it has no entry", "write NAME=VALUE");
  return words.map((word, index) => {
    const [, name = "", value = ""] = /^([^=]+)=(.*)$/s.exec(word) ?? [];
    if (isName(name)) return [name, value];
    // A word without = may be the rest of a password.
    const which = name ? show(name) : `word ${index + 1}`;
    throw new InstructionError(
      `${which} is not a name followed by = and a value`,
      "write NAME=VALUE, with quotes around a value that has spaces",
    );
  });
}

/**
 * Expands $NAME, ${NAME} and ${NAME:-default}. With `stays`, an unknown name is left for a shell to expand later. With
 * `defaults`, no shell will see the text, so the default is used.
 */
export function expand(text: string, values: ReadonlyMap<string, string>, unknown: "stays" | "defaults"): string {
  return text.replace(/\$(?:(\w+)|\{(\w+)(?::-([^}]*))?\})/g, (all, bare?: string, braced = "", fallback?: string) => {
    const value = values.get(bare ?? braced);
    if (value === undefined) return unknown === "defaults" ? (fallback ?? all) : all;
    return value || (fallback ?? "");
  });
}
