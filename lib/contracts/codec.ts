import { readdirSync } from "node:fs";
import protobuf from "protobufjs";
import { packagePath } from "../package-path.js";

export interface Codec<T> {
  /** Fills in protobuf's defaults. */
  create(fields?: Partial<T>): T;
  encode(message: T): Uint8Array;
  decode(bytes: Uint8Array): T;
  /** Returns undefined for bytes that are not a message of this type. */
  tryDecode(bytes: Uint8Array): T | undefined;
  /** Leaves out the fields that hold their default. */
  toJson(message: T): Record<string, unknown>;
}

let root: protobuf.Root | undefined;

export function contracts(): protobuf.Root {
  if (root) return root;
  const loading = new protobuf.Root();
  loading.resolvePath = (_origin, target) => packagePath("proto", target);
  const files = readdirSync(packagePath("proto/slipway/v1")).map((file) => `slipway/v1/${file}`);
  root = loading.loadSync(files);
  root.resolveAll();
  return root;
}

// protobufjs gives null for an absent message; the generated types say undefined.
function dropNulls(value: unknown): unknown {
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return value;
  for (const [key, field] of Object.entries(value)) {
    if (field === null) Reflect.deleteProperty(value, key);
    else dropNulls(field);
  }
  return value;
}

function withoutDefaults(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutDefaults);
  if (typeof value !== "object" || value === null) return value;
  const isSet = (field: unknown): boolean => (Array.isArray(field) ? field.length > 0 : Boolean(field));
  const fields = Object.entries(value).filter(([, field]) => isSet(field));
  return Object.fromEntries(fields.map(([key, field]) => [key, withoutDefaults(field)]));
}

/** `T` must be the generated type of the message `name`. */
export function codec<T extends object>(name: string): Codec<T> {
  let found: protobuf.Type | undefined;
  const type = (): protobuf.Type => {
    found ??= contracts().lookupType(`slipway.v1.${name}`);
    return found;
  };
  const plain = (message: protobuf.Message): T =>
    dropNulls(type().toObject(message, { defaults: true, longs: Number, enums: String })) as T;
  return {
    create: (fields = {}) => plain(type().fromObject(fields)),
    encode: (message) => type().encode(type().fromObject(message)).finish(),
    decode: (bytes) => plain(type().decode(bytes)),
    tryDecode(bytes): T | undefined {
      try {
        return plain(type().decode(bytes));
      } catch {
        return undefined;
      }
    },
    toJson: (message) => withoutDefaults(message) as Record<string, unknown>,
  };
}
