import { EventEmitter, once } from "node:events";
import { existsSync, readlinkSync } from "node:fs";
import { connect, createServer, type Server, type Socket } from "node:net";
import { createInterface } from "node:readline";

/**
 * Only one process at a time runs the embedded server of a SLIPWAY_HOME. Other commands are its guests, and use that
 * server. This is what the server's process tells each guest.
 */
export interface Greeting {
  pid: number;
  networkNamespace: string;
  mode: "embedded" | "sole-server";
}

const GREETING_TIMEOUT_MS = 10_000;

export function networkNamespace(): string {
  return existsSync("/proc/self/ns/net") ? readlinkSync("/proc/self/ns/net") : "";
}

/**
 * Counts the commands that use this process's server. Each keeps a socket open, which closes however the command ends.
 */
export class Guests {
  private readonly present = new Set<Socket>();
  private readonly events = new EventEmitter();
  private readonly server: Server;
  /** The number of guests that have ever connected. */
  arrivals = 0;

  constructor(mode: Greeting["mode"]) {
    const greeting: Greeting = { pid: process.pid, networkNamespace: networkNamespace(), mode };
    this.server = createServer((socket) => {
      this.arrivals += 1;
      this.present.add(socket);
      socket.on("error", () => undefined).resume();
      socket.on("close", () => {
        this.present.delete(socket);
        this.events.emit("left");
      });
      socket.write(`${JSON.stringify(greeting)}\n`);
    });
  }

  get count(): number {
    return this.present.size;
  }

  async admit(socketPath: string): Promise<void> {
    await once(this.server.listen(socketPath), "listening");
  }

  async allLeft(): Promise<void> {
    while (this.count > 0) await once(this.events, "left");
  }

  admitNoMore(): void {
    this.server.close();
  }
}

export interface Visit {
  greeting: Greeting;
  leave(): void;
}

/**
 * Connects as a guest. Returns undefined while the server is starting or stopping. The server waits for a greeted
 * guest.
 */
export function visit(socketPath: string): Promise<Visit | undefined> {
  return new Promise((resolve) => {
    const socket = connect(socketPath);
    const leave = (): void => void socket.destroy();
    socket.setTimeout(GREETING_TIMEOUT_MS, leave).on("close", () => resolve(undefined));
    createInterface({ input: socket })
      .on("error", leave)
      .once("line", (line) => {
        socket.setTimeout(0);
        resolve({ greeting: JSON.parse(line) as Greeting, leave });
      });
  });
}
