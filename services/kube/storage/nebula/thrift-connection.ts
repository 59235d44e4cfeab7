import type { Duplex } from "node:stream";
import { i32, Reader, struct, text, type WireType } from "./thrift-binary.js";

const STRICT: Buffer = Buffer.of(0x80, 1, 0);
const [CALL, REPLY, EXCEPTION] = [1, 2, 3];
const LARGEST_FRAME_BYTES: number = 256 * 2 ** 20;
const exception = struct({ message: [1, text], kind: [2, i32] });

/** A method with one argument. */
export interface Method<Request, Response> {
  name: string;
  request: WireType<unknown, Request>;
  response: WireType<Response, never>;
}

/** The server understood the call and refused it. */
export class ThriftException extends Error {
  override readonly name = "ThriftException";
}

export function encodeCall<Request>(
  { name, request }: Method<Request, unknown>,
  sequence: number,
  value: Request,
): Buffer {
  const body = struct({ value: [1, request] }).write({ value } as never);
  const message = Buffer.concat([STRICT, Buffer.of(CALL), text.write(name), i32.write(sequence), body]);
  return Buffer.concat([i32.write(message.length), message]);
}

export function decodeReply<Response>(
  { name, response }: Method<never, Response>,
  sequence: number,
  message: Buffer,
): Response {
  const reader = new Reader(message);
  if (!reader.take(STRICT.length).equals(STRICT)) throw new Error("the answer is not in Thrift's binary protocol");
  const [type, method, echoed] = [reader.byte(), text.read(reader), i32.read(reader)];
  if (type === EXCEPTION) throw new ThriftException(exception.read(reader).message);
  if (type !== REPLY || method !== name || echoed !== sequence) throw new Error("the answer is to another call");
  const { value } = struct({ value: [0, response] }).read(reader);
  if (value === response.absent) throw new Error("the answer is empty");
  return value as Response;
}

/** Thrift's framed transport, for one call at a time. After any error the connection stays broken. */
export class ThriftConnection {
  private sequence = 0;
  private readonly chunks: AsyncIterator<Buffer>;

  constructor(private readonly stream: Duplex) {
    // The next call reports the error.
    stream.on("error", () => undefined);
    this.chunks = stream[Symbol.asyncIterator]();
  }

  async call<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
    timeoutMs: number,
  ): Promise<Response> {
    const sequence = ++this.sequence;
    const timer = setTimeout(() => this.stream.destroy(new Error(`no answer within ${timeoutMs / 1000} s`)), timeoutMs);
    try {
      this.stream.write(encodeCall(method, sequence, request));
      return decodeReply(method, sequence, await this.readFrame());
    } catch (error) {
      this.close();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  close(): void {
    this.stream.destroy();
  }

  private async readFrame(): Promise<Buffer> {
    const parts: Buffer[] = [];
    let [received, length]: [number, number | undefined] = [0, undefined];
    while (length === undefined || received < length + 4) {
      const { done, value } = await this.chunks.next();
      if (done) throw new Error("the connection was closed");
      parts.push(value);
      received += value.length;
      if (received >= 4) length ??= Buffer.concat(parts).readUInt32BE();
      if (length && length > LARGEST_FRAME_BYTES)
        throw new Error("the answer is not framed Thrift: is it TLS, or another port?");
    }
    return Buffer.concat(parts).subarray(4, length + 4);
  }
}
