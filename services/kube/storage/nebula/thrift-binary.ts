export class Reader {
  private offset = 0;

  constructor(private readonly bytes: Buffer) {}

  take(count: number): Buffer {
    if (count < 0 || this.offset + count > this.bytes.length) throw new Error("a Thrift message is cut short");
    this.offset += count;
    return this.bytes.subarray(this.offset - count, this.offset);
  }

  byte(): number {
    return this.take(1).readUInt8();
  }

  /**
   * Reads a collection's size. Each item takes at least a byte, so a damaged count cannot cost more than the message's
   * size.
   */
  count(): number {
    const count = this.take(4).readInt32BE();
    if (count < 0 || count > this.bytes.length - this.offset) throw new Error("a Thrift message is cut short");
    return count;
  }
}

/** One type of Thrift's binary protocol. A struct may be written with some of its fields only. */
export interface WireType<Value, Written = Value> {
  tag: number;
  /** The value of a field that was not sent. */
  absent: Value;
  write(value: Written): Buffer;
  read(reader: Reader): Value;
}

export type ValueOf<Type> = Type extends { absent: infer Value } ? Value : never;
type WrittenOf<Type> = Type extends { write(value: infer Written): Buffer } ? Written : never;
type Fields = Record<string, readonly [id: number, type: WireType<unknown, never>]>;
export type Struct<F extends Fields> = WireType<
  { [Name in keyof F]: ValueOf<F[Name][1]> },
  { [Name in keyof F]?: WrittenOf<F[Name][1]> }
>;

const [STOP, BYTES, STRUCT, MAP, SET, LIST] = [0, 11, 12, 13, 14, 15];
// These are the sizes by tag of bool, byte, double, i16, i32, i64 and fbthrift's float.
const FIXED_SIZES: Record<number, number> = { 2: 1, 3: 1, 4: 8, 6: 2, 8: 4, 10: 8, 19: 4 };

function integer(tag: number, size: number): WireType<number> {
  return {
    tag,
    absent: 0,
    write(value): Buffer {
      const written = Buffer.alloc(size);
      written.writeIntBE(value, 0, size);
      return written;
    },
    read: (reader) => reader.take(size).readIntBE(0, size),
  };
}

const i16: WireType<number> = integer(6, 2);
export const i32: WireType<number> = integer(8, 4);

export const bool: WireType<boolean> = {
  tag: 2,
  absent: false,
  write: (value) => Buffer.of(Number(value)),
  read: (reader) => reader.byte() !== 0,
};

export const bytes: WireType<Buffer> = {
  tag: BYTES,
  absent: Buffer.alloc(0),
  write: (value) => Buffer.concat([i32.write(value.length), value]),
  read: (reader) => reader.take(reader.count()),
};

export const text: WireType<string> = {
  tag: BYTES,
  absent: "",
  write: (value) => bytes.write(Buffer.from(value)),
  read: (reader) => bytes.read(reader).toString(),
};

/** Data of another type, read as this one, could pass for an empty answer. */
function expectTag(found: number, { tag }: { tag: number }): void {
  if (found !== tag) throw new Error(`a Thrift value has the type ${found}, not ${tag}`);
}

export function list<Value, Written>(item: WireType<Value, Written>): WireType<Value[], Written[]> {
  return {
    tag: LIST,
    absent: [],
    write: (items) => Buffer.concat([Buffer.of(item.tag), i32.write(items.length), ...items.map(item.write)]),
    read(reader): Value[] {
      const [tag, length] = [reader.byte(), reader.count()];
      if (length > 0) expectTag(tag, item);
      return Array.from({ length }, () => item.read(reader));
    },
  };
}

function skip(reader: Reader, tag: number): void {
  const size = tag === BYTES ? reader.count() : FIXED_SIZES[tag];
  if (size !== undefined) reader.take(size);
  else if (tag === STRUCT) struct({}).read(reader);
  else if ([MAP, SET, LIST].includes(tag)) {
    const tags = [...reader.take(tag === MAP ? 2 : 1)];
    for (let left = reader.count(); left > 0; left--) for (const each of tags) skip(reader, each);
  } else throw new Error(`a Thrift value has the unknown type ${tag}`);
}

/** Fields that are not named here are skipped. */
export function struct<const F extends Fields>(fields: F): Struct<F> {
  type Value = ValueOf<Struct<F>>;
  const named = Object.entries(fields);
  const absent = Object.fromEntries(named.map(([name, [, type]]) => [name, type.absent]));
  return {
    tag: STRUCT,
    absent: absent as Value,
    write(value): Buffer {
      const given = named.filter(([name]) => value[name] !== undefined);
      const parts = given.flatMap(([name, [id, type]]) => [
        Buffer.of(type.tag),
        i16.write(id),
        type.write(value[name] as never),
      ]);
      return Buffer.concat([...parts, Buffer.of(STOP)]);
    },
    read(reader): Value {
      const value = { ...absent };
      for (let tag = reader.byte(); tag !== STOP; tag = reader.byte()) {
        const id = i16.read(reader);
        const [name, field] = named.find(([, [known]]) => known === id) ?? [];
        if (name && field) {
          expectTag(tag, field[1]);
          value[name] = field[1].read(reader);
        } else skip(reader, tag);
      }
      return value as Value;
    },
  };
}
