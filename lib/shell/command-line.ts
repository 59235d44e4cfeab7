import { badInput } from "../errors/slipway-error.js";
import { quote } from "./quote.js";
/** One word is a line of bash already. Several are a program and its arguments, which no shell may touch. */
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
