import { TemplateError } from "./template-error.js";
import { checkLength, requireSet, requireText, textOf, type Value } from "./values.js";

const ESCAPES: Record<string, string> = {
  "\x07": "a",
  "\b": "b",
  "\f": "f",
  "\n": "n",
  "\r": "r",
  "\t": "t",
  "\v": "v",
  '"': '"',
  "\\": "\\",
};

/** As Go quotes. */
function quoted(text: string): string {
  const escaped = (char: string): string => {
    const code = char.codePointAt(0) ?? 0;
    const [letter, digits] = code < 0x80 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return `\\${ESCAPES[char] ?? letter + code.toString(16).padStart(digits, "0")}`;
  };
  return `"${text.replace(/["\\]|(?! )[\p{C}\p{Z}]/gu, escaped)}"`;
}

/** A space stands between two neighbours only if neither is text. */
export function print(values: Value[], line: number): string {
  const isSpaced = (index: number): boolean =>
    index > 0 && ![values[index - 1], values[index]].some((each) => typeof each === "string");
  return values.reduce<string>((text, value, index) => {
    checkLength(text.length, line);
    return text + (isSpaced(index) ? " " : "") + textOf(value, line);
  }, "");
}

/** Where Go would write a complaint into the result, this throws. */
export function printf([format = "", ...values]: Value[], line: number): string {
  const fault = (): TemplateError =>
    new TemplateError(
      line,
      "printf's format does not fit its arguments, or is not supported",
      "use %s or %q for text, %d for a number, or %v",
    );
  let length = 0;
  const text = requireText(format, "printf", line).replace(/%(.?)/gs, (_, verb: string) => {
    if (verb === "%") return "%";
    const value = values.shift();
    const type = value === undefined ? "" : typeof requireSet(value, line);
    const fits = verb === "v" || { s: "string", q: "string", d: "number", t: "boolean" }[verb] === type;
    if (value === undefined || !fits) throw fault();
    const piece = verb === "q" ? quoted(textOf(value, line)) : textOf(value, line);
    length += piece.length;
    checkLength(length, line);
    return piece;
  });
  if (values.length > 0) throw fault();
  return text;
}
