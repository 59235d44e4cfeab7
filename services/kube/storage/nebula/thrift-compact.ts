import { Reader } from "./thrift-binary.js";

const [STOP, I16, I64, BYTES] = [0, 4, 6, 8];

function varint(reader: Reader): number {
  let value = 0;
  for (let weight = 1; ; weight *= 128) {
    const byte = reader.byte();
    value += (byte & 127) * weight;
    if (byte < 128) return value;
  }
}

function signed(reader: Reader): number {
  const zigzag = varint(reader);
  return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
}

/** Returns the values by field id, and reads only as far as the fields are integers and strings. */
export function readCompactStruct(bytes: Buffer): Map<number, number | string> {
  const [reader, fields] = [new Reader(bytes), new Map<number, number | string>()];
  let id = 0;
  for (let header = reader.byte(); header !== STOP; header = reader.byte()) {
    const [step, tag] = [header >> 4, header & 15];
    id = step === 0 ? signed(reader) : id + step;
    if (tag === BYTES) fields.set(id, reader.take(varint(reader)).toString());
    else if (tag >= I16 && tag <= I64) fields.set(id, signed(reader));
    else break;
  }
  return fields;
}
