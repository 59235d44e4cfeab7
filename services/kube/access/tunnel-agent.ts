import { Agent, type RequestOptions } from "node:https";
import type { Duplex } from "node:stream";
import { type ConnectionOptions, connect } from "node:tls";
import { tunnelRequestCodec } from "../../../lib/contracts/codecs.js";
import type { TunnelRequest } from "../../../lib/contracts/types.js";
import { tunnel } from "../../../lib/link/calls.js";
import { openLink } from "../../../lib/link/open-link.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";

/** Makes HTTPS connections through a host agent's SSH tunnel, so that port 22 is enough. */
export class TunnelAgent extends Agent {
  constructor(
    private readonly context: ServiceContext,
    private readonly pool: string,
    private readonly target: TunnelRequest,
    private readonly tls: ConnectionOptions,
  ) {
    super({ keepAlive: true, maxSockets: 8 });
  }

  override createConnection(_options: RequestOptions, done?: (error: Error | null, socket: Duplex) => void): undefined {
    openLink(this.context, this.pool, tunnel, tunnelRequestCodec.encode(this.target)).then(
      (link) => {
        const socket = connect({ ...this.tls, socket: link });
        done?.(
          null,
          socket.once("close", () => link.destroy()),
        );
      },
      (error: Error) => done?.(error, undefined as never),
    );
  }
}
