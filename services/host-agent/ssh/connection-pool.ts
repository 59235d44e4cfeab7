import { hostAccessCodec } from "../../../lib/contracts/codecs.js";
import { required } from "../../../lib/contracts/format-version.js";
import type { Host } from "../../../lib/contracts/types.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { Connection } from "./connection.js";
import { Connector } from "./connector.js";
import { Shared } from "./shared.js";

/** One Connection for each host and login, closed soon after its last use. */
export class ConnectionPool {
  private readonly connections = new Shared<Connection>();
  private readonly connector: Connector;

  constructor(private readonly context: ServiceContext) {
    this.connector = new Connector(context);
  }

  async use<T>(pool: string, { address, accessRef }: Host, work: (connection: Connection) => Promise<T>): Promise<T> {
    const { value, giveBack } = await this.connections.borrow(`${pool} ${address} ${accessRef}`, async () => {
      const access = await this.context.vault.get(hostAccessCodec, accessRef);
      return new Connection(address, access, () =>
        this.connector.connect(pool, address, required(access.ssh, "a login")),
      );
    });
    return work(value).finally(giveBack);
  }

  close(): void {
    this.connections.close();
    this.connector.close();
  }
}
