import pLimit, { type LimitFunction } from "p-limit";
import type { Client, ClientChannel } from "ssh2";
import type { HostAccess } from "../../../lib/contracts/types.js";
import { messageOf, type SlipwayError, transient } from "../../../lib/errors.js";
import { refusalOf } from "./dial.js";

const COMMANDS_AT_ONCE = 8;
const REFUSALS = 10;

interface Transport {
  client: Client;
  sessions: number;
}

export function connectionLost(address: string, cause: string): SlipwayError {
  const message = `the SSH connection was lost: ${cause}`;
  return transient({ code: "CONNECTION_LOST", host: address, message, next: "check the host and the network" });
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
 * The SSH connections to one host. Once sshd's MaxSessions is reached, another connection is opened. If commands queued
 * instead, a long one would delay its own cancellation and the renewal of the cluster's lock.
 */
export class Connection {
  readonly commands: LimitFunction = pLimit(COMMANDS_AT_ONCE);
  private readonly transports = new Set<Transport>();
  private opening: Promise<Transport> | undefined;
  private isClosed = false;
  private sessionsPerTransport = COMMANDS_AT_ONCE;

  constructor(
    readonly address: string,
    readonly access: HostAccess,
    private readonly connect: () => Promise<Client>,
  ) {}

  /** Returns a client for port forwarding, which does not count against MaxSessions. */
  async client(): Promise<Client> {
    const [transport] = this.transports;
    return (transport ?? (await this.open())).client;
  }

  async start(command: string): Promise<{ client: Client; channel: ClientChannel }> {
    for (let refusals = 0; ; refusals++) {
      const transport = await this.takeSession();
      try {
        const channel = await exec(transport.client, command);
        channel.once("close", () => transport.sessions--);
        return { client: transport.client, channel };
      } catch (error) {
        transport.sessions--;
        if (refusalOf(error) === undefined || refusals === REFUSALS)
          throw connectionLost(this.address, messageOf(error));
        this.sessionsPerTransport = Math.min(this.sessionsPerTransport, Math.max(1, transport.sessions));
      }
    }
  }

  close(): void {
    this.isClosed = true;
    for (const { client } of this.transports) client.end();
  }

  private async takeSession(): Promise<Transport> {
    for (;;) {
      const transport = [...this.transports].find(({ sessions }) => sessions < this.sessionsPerTransport);
      if (transport) {
        transport.sessions++;
        return transport;
      }
      await this.open();
    }
  }

  /** Opens one connection at a time, which even the lowest MaxStartups allows. */
  private open(): Promise<Transport> {
    this.opening ??= this.connect()
      .then((client) => {
        if (this.isClosed) {
          client.end();
          throw connectionLost(this.address, "Slipway no longer needed it");
        }
        const transport = { client, sessions: 0 };
        const drop = (): void => void this.transports.delete(transport);
        client.once("close", drop).once("error", drop);
        this.transports.add(transport);
        return transport;
      })
      .finally(() => {
        this.opening = undefined;
      });
    return this.opening;
  }
}
