/** The message may name keys and functions, but never a value, which could be a secret. */
export class TemplateError extends Error {
  override readonly name = "TemplateError";

  constructor(
    readonly line: number,
    message: string,
    readonly next: string,
  ) {
    super(message);
  }
}

/** A key that the env lacks: false in a condition, and an error wherever its text is needed. */
export class Missing {
  constructor(readonly key: string) {}
}

export type Env = ReadonlyMap<string, string>;
export type Value = string | number | boolean | Env | Missing;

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

export function requireText(value: Value, name: string, line: number): string {
  const text = requireSet(value, line);
  if (typeof text === "string") return text;
  throw new TemplateError(line, `${name} needs text`, "give it a key or a quoted string");
}

const maxOutputLength = 64 * 1024 * 1024;

export function checkLength(length: number, line: number): void {
  if (length > maxOutputLength)
    throw new TemplateError(line, "the result is larger than 64 MB", "ship large content as a plain file of the image");
}

export function textOf(value: Value, line: number): string {
  const set = requireSet(value, line);
  if (typeof set !== "object") return String(set);
  throw new TemplateError(line, "printing the whole env is not supported", "name one key, as in .Name");
}
