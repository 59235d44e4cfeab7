import { isUtf8 } from "node:buffer";
import { TemplateError } from "./template-error.js";

/** A key that the env lacks: false in a condition, and an error wherever its text is needed. */
export class Missing {
  constructor(readonly key: string) {}
}

export type Env = ReadonlyMap<string, string>;
export type Value = string | number | boolean | Env | Missing;

/** Evaluated on demand, because `and` and `or` stop at the first argument that decides. */
export type Argument = () => Value;

export interface TemplateFunction {
  least: number;
  most: number;
  call(first: Value, others: Argument[], line: number): Value;
}

export function isTrue(value: Value): boolean {
  if (value instanceof Missing) return false;
  return typeof value === "object" ? value.size > 0 : Boolean(value);
}

export function requireSet(value: Value, line: number): Exclude<Value, Missing> {
  if (!(value instanceof Missing)) return value;
  throw new TemplateError(
    line,
    `env has no key ${value.key}`,
    "add it to env in the Clusterfile, or give it a default with `or`",
  );
}

/** `label` stands for the key in messages. */
export function lookUp(container: Value, key: string, line: number, label = key): Value {
  if (container instanceof Missing) return container;
  if (typeof container === "object") return container.get(key) ?? new Missing(label);
  throw new TemplateError(
    line,
    `${label} is looked up in a value that has no keys`,
    "env is flat: write .Key, or $.Key inside `with`",
  );
}

function requireText(value: Value, name: string, line: number): string {
  const text = requireSet(value, line);
  if (typeof text === "string") return text;
  throw new TemplateError(line, `${name} needs text`, "give it a key or a quoted string");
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

export const functions: ReadonlyMap<string, TemplateFunction> = new Map([
  ["and", takes(1, many, (first, others) => firstThatIs(false, first, others))],
  ["or", takes(1, many, (first, others) => firstThatIs(true, first, others))],
  ["not", takes(1, 1, (value) => !isTrue(value))],
  ["eq", takes(2, many, (first, others, line) => others.some((other) => equal(first, other(), line)))],
  ["ne", takes(2, 2, (first, others, line) => !others.some((other) => equal(first, other(), line)))],
  ["index", takes(2, 2, (container, keys, line) => keys.reduce((value, key) => index(value, key(), line), container))],
  ["b64enc", takes(1, 1, (value, _, line) => encodeBase64(requireText(value, "b64enc", line), line))],
  ["b64dec", takes(1, 1, (value, _, line) => decodeBase64(requireText(value, "b64dec", line), line))],
]);

export const maxOutputLength = 64 * 1024 * 1024;

export function checkLength(length: number, line: number): void {
  if (length > maxOutputLength)
    throw new TemplateError(line, "the result is larger than 64 MB", "ship large content as a plain file of the image");
}

function encodeBase64(text: string, line: number): string {
  checkLength(text.length, line);
  return Buffer.from(text).toString("base64");
}

function index(container: Value, key: Value, line: number): Value {
  // Literal keys are parsed as fields. This one may have come from an env value, which must stay out of messages.
  return lookUp(container, requireText(key, "index", line), line, "named by index's argument");
}
