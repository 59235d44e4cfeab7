import { Duplex } from "node:stream";
import type { NatsConnection, Subscription } from "nats";
import { type SlipwayError, transient } from "../errors.js";

const DATA = 0;
const END = 1;
const STATUS = 2;
const CLOSE = 3;

const HEADER_BYTES = 9;
const FRAME_BYTES: number = 256 * 1024;
const WINDOW_FRAMES = 16;
const HEARTBEAT_MS = 2_000;
// Silence is counted in this process's own heartbeats, so that a stall here is not mistaken for the peer's death.
const SILENT_HEARTBEATS = 10;

/**
 * A byte stream over core NATS, with flow control. Every frame carries its kind and how many frames its sender
 * has sent and consumed, so a frame that NATS lost breaks the stream instead of corrupting it.
 */
export class LinkStream extends Duplex {
  private sent = 0;
  private received = 0;
  private consumed = 0;
  private peerConsumed = 0;
  private peerEnded = false;
  private peerClosed = false;
  private silentFor = 0;
  private resumeWriting: (() => void) | undefined;
  private readonly subscription: Subscription;
  private readonly heartbeat: NodeJS.Timeout;

  constructor(
    private readonly connection: NatsConnection,
    inbox: string,
    private readonly outbox: string,
  ) {
    super();
    this.subscription = connection.subscribe(inbox, {
      callback: (error, message) => (error ? this.destroy(broken(error.message)) : this.receive(message.data)),
    });
    this.heartbeat = setInterval(() => this.beat(), HEARTBEAT_MS).unref();
    // Whoever reads or writes sees the error; a stream that breaks while idle must not end the process.
    this.on("error", () => undefined);
  }

  override _read(): void {
    if (this.received - this.consumed < WINDOW_FRAMES / 2) return;
    this.consumed = this.received;
    this.send(STATUS);
  }

  override _write(chunk: Buffer, encoding: BufferEncoding, done: (error?: Error | null) => void): void {
    let rest = chunk;
    while (rest.length > 0 && !this.peerClosed && this.sent - this.peerConsumed < WINDOW_FRAMES) {
      this.send(DATA, rest.subarray(0, FRAME_BYTES));
      this.sent++;
      rest = rest.subarray(FRAME_BYTES);
    }
    if (rest.length === 0 || this.peerClosed) done();
    else this.resumeWriting = () => this._write(rest, encoding, done);
  }

  override _final(done: () => void): void {
    this.send(END);
    this.sent++;
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.send(CLOSE);
    this.disconnect();
    done(error);
  }

  private receive(data: Uint8Array): void {
    const frame = Buffer.from(data.buffer, data.byteOffset, data.length);
    if (frame.length < HEADER_BYTES || frame.readUInt32BE(1) !== this.received) {
      this.destroy(broken("a message was lost"));
      return;
    }
    this.silentFor = 0;
    this.peerConsumed = frame.readUInt32BE(5);
    const kind = frame[0];
    if (kind === DATA || kind === END) {
      this.received++;
      this.peerEnded = kind === END;
      this.push(kind === END ? null : frame.subarray(HEADER_BYTES));
    } else if (kind === CLOSE) {
      this.peerClosed = true;
      this.disconnect();
      if (!this.peerEnded) this.destroy(broken("the other side closed it"));
    }
    const resume = this.resumeWriting;
    this.resumeWriting = undefined;
    resume?.();
  }

  private beat(): void {
    if (++this.silentFor > SILENT_HEARTBEATS) this.destroy(broken("the other side stopped answering"));
    else this.send(STATUS);
  }

  private send(kind: number, payload: Buffer = Buffer.alloc(0)): void {
    if (this.peerClosed || this.connection.isClosed() || this.connection.isDraining()) return;
    const header = Buffer.alloc(HEADER_BYTES, kind);
    header.writeUInt32BE(this.sent, 1);
    header.writeUInt32BE(this.consumed, 5);
    this.connection.publish(this.outbox, Buffer.concat([header, payload]));
  }

  private disconnect(): void {
    clearInterval(this.heartbeat);
    this.subscription.unsubscribe();
  }
}

function broken(cause: string): SlipwayError {
  return transient({
    code: "LINK_BROKEN",
    message: `the link between two services broke: ${cause}`,
    next: "check that NATS and the services are running, then run the command again",
  });
}
