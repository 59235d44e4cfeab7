import { badInput } from "./errors.js";

/** Quotes a text as one shell word that stands for exactly that text. */
export function quote(word: string): string {
  if (word.includes("\0")) throw new RangeError("a shell word cannot hold a NUL character");
  return `'${word.replaceAll("'", "'\\''")}'`;
}

export function quoteAll(words: readonly string[]): string {
  return words.map(quote).join(" ");
}

/** A single word is already a line of bash. Several words are a program and its arguments, so they are quoted. */
export function commandLine(words: string[]): string {
  if (words.some((word) => word.includes("\0")) || !words[0]?.trim())
    throw badInput({
      code: "INVALID_COMMAND",
      message: "the command is empty, or holds a NUL",
      next: "give it after --",
    });
  if (words.length === 1) return words[0];
  return words
    .map((word, index) =>
      /^[\w/.,:+@%-]+$/.test(word) || (index > 0 && /^[\w/.=-]+$/.test(word)) ? word : quote(word),
    )
    .join(" ");
}
