import { isUtf8 } from "node:buffer";
import {
  checkLength,
  isTrue,
  lookUp,
  Missing,
  requireSet,
  requireText,
  TemplateError,
  textOf,
  type Value,
} from "./values.js";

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

/** Quotes a text as Go's %q does. */
function quoted(text: string): string {
  const escaped = (char: string): string => {
    const code = char.codePointAt(0) ?? 0;
    const [letter, digits] = code < 0x80 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return `\\${ESCAPES[char] ?? letter + code.toString(16).padStart(digits, "0")}`;
  };
  return `"${text.replace(/["\\]|(?! )[\p{C}\p{Z}]/gu, escaped)}"`;
}

/** As in Go, a space is put between two values only if neither is a string. */
function print(values: Value[], line: number): string {
  const isSpaced = (index: number): boolean =>
    index > 0 && ![values[index - 1], values[index]].some((each) => typeof each === "string");
  return values.reduce<string>((text, value, index) => {
    checkLength(text.length, line);
    return text + (isSpaced(index) ? " " : "") + textOf(value, line);
  }, "");
}

/** This throws where Go would write an error marker into the result. */
function printf([format = "", ...values]: Value[], line: number): string {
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

/** An argument is evaluated on demand, because `and` and `or` stop at the first one that decides the result. */
export type Argument = () => Value;

export interface TemplateFunction {
  least: number;
  most: number;
  call(first: Value, others: Argument[], line: number): Value;
}

function equal(left: Value, right: Value, line: number): boolean {
  if (left instanceof Missing || right instanceof Missing) return left instanceof Missing && right instanceof Missing;
  if (typeof left === typeof right && typeof left !== "object") return left === right;
  throw new TemplateError(
    line,
    "values of different types are compared",
    'env values are text, so quote the other side, as in "1" or "true"',
  );
}

/** Go orders text by its bytes. */
function compare(left: Value, right: Value, line: number): number {
  if (typeof left === "number" && typeof right === "number") return left - right;
  const bytesOf = (value: Value): Buffer => Buffer.from(requireText(value, "a comparison with text", line));
  return Buffer.compare(bytesOf(left), bytesOf(right));
}

function lengthOf(value: Value, line: number): number {
  const set = requireSet(value, line);
  return typeof set === "object" ? set.size : Buffer.byteLength(requireText(set, "len", line));
}

function slice(value: Value, positions: Argument[], line: number): string {
  const ends = positions.map((position) => position());
  const bytes = Buffer.from(requireText(value, "slice", line));
  const [from = 0, to = bytes.length] = ends;
  const isInside = typeof from === "number" && typeof to === "number" && from >= 0 && from <= to && to <= bytes.length;
  if (isInside && isUtf8(bytes.subarray(from, to))) return bytes.toString("utf8", from, to);
  throw new TemplateError(
    line,
    "slice is given positions outside the text, or inside a character",
    "count bytes from 0",
  );
}

function escapeQuery(text: string): string {
  const escaped = (char: string): string => `%${char.charCodeAt(0).toString(16).toUpperCase()}`;
  return encodeURIComponent(text)
    .replace(/[!'()*]/g, escaped)
    .replaceAll("%20", "+");
}

function firstThatIs(wanted: boolean, first: Value, others: Argument[]): Value {
  return others.reduce((value, next) => (isTrue(value) === wanted ? value : next()), first);
}

function decodeBase64(text: string, line: number): string {
  const bytes = Buffer.from(text, "base64");
  if (bytes.toString("base64") === text.replace(/[\r\n]/g, "") && isUtf8(bytes)) return bytes.toString();
  throw new TemplateError(
    line,
    "b64dec was not given the base64 of UTF-8 text",
    "encode the value again, with its padding",
  );
}

const many = Number.POSITIVE_INFINITY;
const takes = (least: number, most: number, call: TemplateFunction["call"]): TemplateFunction => ({
  least,
  most,
  call,
});

/** Defines a function that evaluates all its arguments. */
const ofAll = (call: (values: Value[], line: number) => string): TemplateFunction =>
  takes(1, many, (first, others, line) => {
    const text = call([first, ...others.map((other) => other())], line);
    checkLength(text.length, line);
    return text;
  });

const ordering = (holds: (order: number) => boolean): TemplateFunction =>
  takes(2, 2, (first, others, line) => others.every((other) => holds(compare(first, other(), line))));

export const functions: ReadonlyMap<string, TemplateFunction> = new Map([
  ["and", takes(1, many, (first, others) => firstThatIs(false, first, others))],
  ["or", takes(1, many, (first, others) => firstThatIs(true, first, others))],
  ["not", takes(1, 1, (value) => !isTrue(value))],
  ["eq", takes(2, many, (first, others, line) => others.some((other) => equal(first, other(), line)))],
  ["ne", takes(2, 2, (first, others, line) => !others.some((other) => equal(first, other(), line)))],
  ["lt", ordering((order) => order < 0)],
  ["le", ordering((order) => order <= 0)],
  ["gt", ordering((order) => order > 0)],
  ["ge", ordering((order) => order >= 0)],
  ["len", takes(1, 1, (value, _, line) => lengthOf(value, line))],
  ["slice", takes(1, 3, slice)],
  ["print", ofAll(print)],
  ["println", ofAll((values, line) => `${values.map((value) => textOf(value, line)).join(" ")}\n`)],
  ["printf", ofAll(printf)],
  ["urlquery", ofAll((values, line) => escapeQuery(print(values, line)))],
  ["index", takes(2, 2, (container, keys, line) => keys.reduce((value, key) => index(value, key(), line), container))],
  ["b64enc", takes(1, 1, (value, _, line) => encodeBase64(requireText(value, "b64enc", line), line))],
  ["b64dec", takes(1, 1, (value, _, line) => decodeBase64(requireText(value, "b64dec", line), line))],
]);

function encodeBase64(text: string, line: number): string {
  checkLength(text.length, line);
  return Buffer.from(text).toString("base64");
}

function index(container: Value, key: Value, line: number): Value {
  // Literal keys are parsed as fields. This one may have come from an env value, which must stay out of messages.
  return lookUp(container, requireText(key, "index", line), line, "named by index's argument");
}
