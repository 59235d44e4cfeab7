import pLimit, { type LimitFunction } from "p-limit";
import type { Client, ClientChannel } from "ssh2";
import type { HostAccess } from "../../../lib/contracts/types.js";
import { messageOf, type SlipwayError, transient } from "../../../lib/errors/slipway-error.js";
import { refusalOf } from "./dial.js";

export const CONNECTION_LOST = "CONNECTION_LOST";

const COMMANDS_AT_ONCE = 8;
const REFUSALS = 10;

interface Line {
  client: Client;
  sessions: number;
}

export function connectionLost(address: string, cause: string): SlipwayError {
  const message = `the SSH connection was lost: ${cause}`;
  return transient({ code: CONNECTION_LOST, host: address, message, next: "check the host and the network" });
}

function exec(client: Client, command: string): Promise<ClientChannel> {
  return new Promise((resolve, reject) => {
    const onLost = (error?: Error): void => reject(error ?? new Error("it was closed"));
    client.exec(command, (error, channel) => {
      client.off("close", onLost).off("error", onLost);
      if (error) reject(error);
      else resolve(channel);
    });
    client.once("close", onLost).once("error", onLost);
  });
}

/**
 * The way to one host. Past sshd's MaxSessions it opens more connections: if commands waited for each other, a long
 * one would hold up its own cancellation, and the renewal of the cluster's lock.
 */
export class Connection {
  readonly commands: LimitFunction = pLimit(COMMANDS_AT_ONCE);
  private readonly lines = new Set<Line>();
  private opening: Promise<Line> | undefined;
  private isClosed = false;
  private sessionsPerLine = COMMANDS_AT_ONCE;

  constructor(
    readonly address: string,
    readonly access: HostAccess,
    private readonly connect: () => Promise<Client>,
  ) {}

  /** For tunnels, which take no session. */
  async client(): Promise<Client> {
    const [line] = this.lines;
    return (line ?? (await this.open())).client;
  }

  async start(command: string): Promise<{ client: Client; channel: ClientChannel }> {
    for (let refusals = 0; ; refusals++) {
      const line = await this.takeSession();
      try {
        const channel = await exec(line.client, command);
        channel.once("close", () => line.sessions--);
        return { client: line.client, channel };
      } catch (error) {
        line.sessions--;
        if (refusalOf(error) === undefined || refusals === REFUSALS)
          throw connectionLost(this.address, messageOf(error));
        this.sessionsPerLine = Math.min(this.sessionsPerLine, Math.max(1, line.sessions));
      }
    }
  }

  close(): void {
    this.isClosed = true;
    for (const { client } of this.lines) client.end();
  }

  private async takeSession(): Promise<Line> {
    for (;;) {
      const line = [...this.lines].find(({ sessions }) => sessions < this.sessionsPerLine);
      if (line) {
        line.sessions++;
        return line;
      }
      await this.open();
    }
  }

  /** One handshake at a time, which even the lowest MaxStartups allows. */
  private open(): Promise<Line> {
    this.opening ??= this.connect()
      .then((client) => {
        if (this.isClosed) {
          client.end();
          throw connectionLost(this.address, "it was no longer wanted");
        }
        const line = { client, sessions: 0 };
        const drop = (): void => void this.lines.delete(line);
        client.once("close", drop).once("error", drop);
        this.lines.add(line);
        return line;
      })
      .finally(() => {
        this.opening = undefined;
      });
    return this.opening;
  }
}
