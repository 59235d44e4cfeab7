import protobuf from "protobufjs";
import { maxFileBytes, maxHosts } from "../../../lib/clusterfile/limits.js";
import { badInput, SlipwayError } from "../../../lib/errors.js";

const LENGTH_DELIMITED = 2;
const START_OF_GROUP = 3;
// The limit allows a host list or an SSH configuration with an entry for each host.
const ITEMS_AT_MOST: number = 2 * maxHosts;
const VALUES_AT_MOST: number = 25 * maxHosts;
const TEXT_BYTES_AT_MOST: number = 2 ** 20;
/** The fields that hold a whole file. The CLI sends one byte too many to have a file reported as too large. */
const FILE_FIELDS = ["Clusterfile.text", "Clusterfile.content", "LocalInputs.files", "LoginOverride.knownHosts"];

const tooLarge = (message: string): SlipwayError =>
  badInput({ code: "REQUEST_TOO_LARGE", message, next: "check what the client puts into the request" });

function byteLimitOf(field: protobuf.Field): number {
  if (FILE_FIELDS.includes(`${field.parent?.name}.${field.name}`)) return maxFileBytes + 1;
  return field.type === "bytes" ? Number.POSITIVE_INFINITY : TEXT_BYTES_AT_MOST;
}

/** What a message has under one field number. */
type Slot = { field: protobuf.Field } & (
  | { kind: "number" | "text" }
  | { kind: "message"; slotOf: (id: number) => Slot | undefined }
);

function valueSlot(field: protobuf.Field): Slot {
  if (field.resolvedType instanceof protobuf.Type)
    return { field, kind: "message", slotOf: slotsOf(field.resolvedType) };
  return { field, kind: field.type === "string" || field.type === "bytes" ? "text" : "number" };
}

function slotsOf(type: protobuf.Type): (id: number) => Slot | undefined {
  return (id) => {
    const field = type.fieldsById[id];
    if (!field?.map) return field && valueSlot(field);
    // A map's entry is a message with a key, which in this API is always a string, and a value.
    const entry: (Slot | undefined)[] = [undefined, { field, kind: "text" }, valueSlot(field)];
    return { field, kind: "message", slotOf: (inner) => entry[inner] };
  };
}

/**
 * Throws unless a request is cheap to decode and to work on. Two bytes make a value, so a message of the allowed size
 * could hold millions. This reads only tags and lengths, and stops at the first limit.
 */
export function checkRequestSize(type: protobuf.Type, bytes: Uint8Array): void {
  const reader = protobuf.Reader.create(bytes);
  let values = 0;
  const walk = (slotOf: (id: number) => Slot | undefined, end: number): void => {
    const items = new Map<number, number>();
    while (reader.pos < end) {
      if (++values > VALUES_AT_MOST) throw tooLarge(`the request has more than ${VALUES_AT_MOST} values`);
      const tag = reader.uint32();
      const [id, wireType] = [tag >>> 3, tag & 7];
      const declared = slotOf(id);
      const isPacked = declared?.kind === "number" && declared.field.repeated && wireType === LENGTH_DELIMITED;
      const slot: Slot | undefined = isPacked ? { ...declared, kind: "text" } : declared;
      // The decoder follows a field's declared type, so another wire type would let it read uncounted values.
      if (wireType === START_OF_GROUP || (slot && (slot.kind === "number") === (wireType === LENGTH_DELIMITED)))
        throw new RangeError(`the field ${id} has the wire type ${wireType}`);
      if (!slot || slot.kind === "number") {
        // Reads the number as the decoder would, since each type treats an overlong encoding differently.
        if (slot) reader[slot.field.resolvedType ? "int32" : (slot.field.type as "uint32")]();
        else reader.skipType(wireType);
        continue;
      }
      const [{ field }, length, count] = [slot, reader.uint32(), (items.get(id) ?? 0) + 1];
      items.set(id, count);
      if (count > ITEMS_AT_MOST) throw tooLarge(`${field.name} has more than ${ITEMS_AT_MOST} items`);
      if (slot.kind === "message") walk(slot.slotOf, reader.pos + length);
      else if (length <= byteLimitOf(field)) reader.skip(length);
      else throw tooLarge(`${field.name} is larger than ${Math.floor(byteLimitOf(field) / 2 ** 20)} MiB`);
    }
  };
  try {
    walk(slotsOf(type), reader.len);
  } catch (error) {
    if (error instanceof SlipwayError) throw error;
    const next = "generate the client from this release's proto files";
    throw badInput({ code: "MALFORMED_REQUEST", message: `the request is not a ${type.name}`, next }).causedBy(error);
  }
}
