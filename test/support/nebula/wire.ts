import thrift from "thrift";

// Apache's Thrift does all encoding and decoding here, so that none of Slipway's own is trusted.
const { TBinaryProtocol, TBufferedTransport, TCompactProtocol, TFramedTransport, Thrift } = thrift;
const { Type } = Thrift;

const typed = (type, write) => ({ type, write });
export const i32 = (value) => typed(Type.I32, (out) => out.writeI32(value));
export const i64 = (value) => typed(Type.I64, (out) => out.writeI64(value));
export const double = (value) => typed(Type.DOUBLE, (out) => out.writeDouble(value));
export const bool = (value) => typed(Type.BOOL, (out) => out.writeBool(value));
export const binary = (value) => typed(Type.STRING, (out) => out.writeBinary(Buffer.from(value)));

export const list = (items) =>
  typed(Type.LIST, (out) => {
    out.writeListBegin(items[0]?.type ?? Type.STRUCT, items.length);
    for (const item of items) item.write(out);
  });

export const map = (pairs) =>
  typed(Type.MAP, (out) => {
    out.writeMapBegin(pairs[0]?.[0].type ?? Type.STRING, pairs[0]?.[1].type ?? Type.LIST, pairs.length);
    for (const part of pairs.flat()) part.write(out);
  });

/** By field id. */
export const struct = (fields) =>
  typed(Type.STRUCT, (out) => {
    out.writeStructBegin("");
    for (const [id, field] of Object.entries(fields).filter(([, value]) => value)) {
      out.writeFieldBegin("", field.type, Number(id));
      field.write(out);
    }
    out.writeFieldStop();
    out.writeStructEnd();
  });

function written(Transport, Protocol, write) {
  let bytes = Buffer.alloc(0);
  const transport = new Transport(undefined, (all) => (bytes = all));
  write(new Protocol(transport));
  transport.flush();
  return bytes;
}

export const compact = (value) => written(TBufferedTransport, TCompactProtocol, value.write);

export const frame = (name, type, sequence, body) =>
  written(TFramedTransport, TBinaryProtocol, (out) => {
    out.writeMessageBegin(name, type, sequence);
    body.write(out);
    out.writeMessageEnd();
  });

function read(input, type) {
  if (type === Type.I32) return input.readI32();
  if (type === Type.BOOL) return input.readBool();
  if (type === Type.STRING) return input.readString();
  if (type === Type.LIST) {
    const { etype, size } = input.readListBegin();
    return Array.from({ length: size }, () => read(input, etype));
  }
  if (type !== Type.STRUCT) throw new Error(`no request has the type ${type}`);
  const fields = {};
  for (let field = input.readFieldBegin(); field.ftype !== Type.STOP; field = input.readFieldBegin())
    fields[field.fid] = read(input, field.ftype);
  return fields;
}

/** Gives a function that takes bytes as they come. Structs arrive as objects by field id. */
export const receiver = (onMessage) =>
  TFramedTransport.receiver((transport) => {
    const input = new TBinaryProtocol(transport, true);
    const { fname: name, mtype: type, rseqid: sequence } = input.readMessageBegin();
    onMessage({ name, type, sequence, body: read(input, Type.STRUCT) });
  });
