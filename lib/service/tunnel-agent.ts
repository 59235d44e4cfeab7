import { Agent, type ClientRequestArgs } from "node:http";
import type { Duplex } from "node:stream";
import { type ConnectionOptions, connect } from "node:tls";
import { tunnelRequestCodec } from "../contracts/codecs.js";
import type { TunnelRequest } from "../contracts/types.js";
import { tunnel } from "./calls.js";
import { openLink } from "./link-calls.js";
import type { ServiceContext } from "./service-context.js";

/** Makes connections through a host agent's SSH tunnel, so that port 22 is enough. Without `tls`, they are plain. */
export class TunnelAgent extends Agent {
  readonly protocol: string;

  constructor(
    private readonly context: ServiceContext,
    private readonly pool: string,
    private readonly target: TunnelRequest,
    private readonly tls: ConnectionOptions | undefined,
  ) {
    // A bare link lacks the socket methods that keeping it alive needs.
    super({ keepAlive: tls !== undefined, maxSockets: 8 });
    this.protocol = tls ? "https:" : "http:";
  }

  override createConnection(
    _options: ClientRequestArgs,
    done?: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    openLink(this.context, this.pool, tunnel, tunnelRequestCodec.encode(this.target)).then(
      (link) => {
        const socket = this.tls && connect({ ...this.tls, socket: link }).once("close", () => link.destroy());
        done?.(null, socket ?? link);
      },
      (error: Error) => done?.(error, undefined as never),
    );
  }
}
