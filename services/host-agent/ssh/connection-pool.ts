import pLimit, { type LimitFunction } from "p-limit";
import type { Client } from "ssh2";
import { hostAccessCodec } from "../../../lib/contracts/codecs.js";
import { required } from "../../../lib/contracts/format-version.js";
import type { Host, HostAccess } from "../../../lib/contracts/types.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { connectHost } from "./connect-host.js";

export interface Connection {
  address: string;
  client: Client;
  access: HostAccess;
  /** sshd allows 10 sessions on a connection by default. Tunnels do not count. */
  session: LimitFunction;
}

interface Entry {
  connection: Promise<Connection>;
  users: number;
  idleTimer?: NodeJS.Timeout;
}

const IDLE_MS = 10_000;
const SESSIONS = 6;
const HANDSHAKES = 64;

/** One SSH connection for each host and login, closed soon after its last use. */
export class ConnectionPool {
  private readonly entries = new Map<string, Entry>();
  private readonly handshake: LimitFunction = pLimit(HANDSHAKES);

  constructor(private readonly context: ServiceContext) {}

  async use<T>(pool: string, host: Host, work: (connection: Connection) => Promise<T>): Promise<T> {
    const key = `${pool} ${host.address} ${host.accessRef}`;
    const entry = this.entries.get(key) ?? this.open(key, pool, host);
    entry.users++;
    clearTimeout(entry.idleTimer);
    try {
      return await work(await entry.connection);
    } finally {
      if (--entry.users === 0) entry.idleTimer = setTimeout(() => this.discard(key, entry), IDLE_MS).unref();
    }
  }

  close(): void {
    for (const [key, entry] of this.entries) this.discard(key, entry);
  }

  private open(key: string, pool: string, host: Host): Entry {
    const entry: Entry = { connection: this.handshake(() => this.connect(pool, host)), users: 0 };
    const forget = (): void => this.forget(key, entry);
    entry.connection.then(({ client }) => client.once("close", forget).once("error", forget), forget);
    this.entries.set(key, entry);
    return entry;
  }

  private async connect(pool: string, { address, accessRef }: Host): Promise<Connection> {
    const access = await this.context.vault.get(hostAccessCodec, accessRef);
    const client = await connectHost(address, required(access.ssh, "a login"), this.context.records.hostKeys(pool));
    client.setMaxListeners(0);
    return { address, client, access, session: pLimit(SESSIONS) };
  }

  private discard(key: string, entry: Entry): void {
    this.forget(key, entry);
    entry.connection.then(
      ({ client }) => client.end(),
      () => undefined,
    );
  }

  private forget(key: string, entry: Entry): void {
    if (this.entries.get(key) === entry) this.entries.delete(key);
  }
}
