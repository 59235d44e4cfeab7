import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { checkServerIdentity, connect } from "node:tls";
import pLimit, { type LimitFunction } from "p-limit";
import type { Endpoint, MetadTls } from "../../../../lib/contracts/types.js";
import { failed, messageOf, refused, SlipwayError, transient } from "../../../../lib/errors.js";
import { hostPort } from "../../../../lib/network.js";
import { waitFor } from "../../../../lib/waiting.js";
import type { Route } from "../database/routes.js";
import { describeCode, metadError, NOT_LEADER } from "./error-codes.js";
import { type Answer, verifyClientVersion } from "./protocol.js";
import { type Method, ThriftConnection, ThriftException } from "./thrift-connection.js";

export interface MetadOptions {
  addresses: Endpoint[];
  routesTo(address: Endpoint): Promise<Route[]>;
  tls: MetadTls | undefined;
  /** The timeout of one call. */
  timeoutMs?: number;
  /** How long to look for the leader. */
  patienceMs?: number;
}

// Every 3.x release accepts this client version by default.
const HANDSHAKE = { clientVersion: "3.0.0", host: { host: "", port: 0 }, buildVersion: "slipway" };

export const tooOld = (message: string): SlipwayError =>
  refused({ code: "METAD_TOO_OLD", message, next: "storage scaling needs NebulaGraph 3.1 or a later 3.x" });

function secured(socket: Duplex, { host }: Route, { ca, certificate, key, serverName, insecure }: MetadTls): Duplex {
  const name = serverName || host;
  const secure = connect({
    socket,
    ...(ca && { ca }),
    ...(certificate && { cert: certificate, key }),
    ...(!isIP(name) && { servername: name }),
    rejectUnauthorized: !insecure,
    checkServerIdentity: (_, shown) => checkServerIdentity(name, shown),
  });
  return secure.once("close", () => socket.destroy());
}

/** Calls whichever member of metad is the leader. */
export class MetadClient {
  private current: { route: Route; connection: ThriftConnection } | undefined;
  private readonly inTurn: LimitFunction = pLimit(1);
  private readonly timeoutMs: number;

  constructor(private readonly options: MetadOptions) {
    this.timeoutMs = options.timeoutMs ?? 10_000;
  }

  /** The member that gave the last answer. */
  get leader(): string {
    return this.current?.route.name ?? "";
  }

  read<Request, Response extends Answer>(method: Method<Request, Response>, request: Request): Promise<Response> {
    return this.inTurn(() => this.call(method, request, false));
  }

  /** A write is never resent after a lost answer: the caller must first read what became of it. */
  write<Request, Response extends Answer>(method: Method<Request, Response>, request: Request): Promise<Response> {
    return this.inTurn(() => this.call(method, request, true));
  }

  close(): void {
    this.current?.connection.close();
    this.current = undefined;
  }

  private async call<Request, Response extends Answer>(
    method: Method<Request, Response>,
    request: Request,
    writes: boolean,
  ): Promise<Response> {
    const faults = new Map<string, string>();
    const round = async (): Promise<Response | undefined> => {
      const redirects: Endpoint[] = [];
      for await (const route of this.candidates(redirects, faults)) {
        const response = await this.ask(route, method, request, writes).catch((error: unknown) => {
          this.close();
          if (error instanceof SlipwayError) throw error;
          faults.set(route.name, messageOf(error));
        });
        if (!response) continue;
        if (!NOT_LEADER.includes(response.code)) return response;
        const { host, port } = response.leader;
        faults.set(route.name, `this member is not the leader, and names ${host ? hostPort(host, port) : "no leader"}`);
        if (host) redirects.push({ address: host, port });
      }
      return undefined;
    };
    const response = await waitFor(round, { timeoutMs: this.options.patienceMs ?? 20_000 });
    if (response?.code === 0) return response;
    if (response) throw metadError(method.name, response.code);
    throw transient({
      code: "METAD_UNREACHABLE",
      message: "no member of metad answers as its leader",
      output: [...faults].map(([name, fault]) => `${name}: ${fault}`).join("\n"),
      next: "check metad's pods; give another address with --metad, and TLS with --metad-ca",
    });
  }

  /** Yields each member once: the last one that answered, any that another redirects to, and then the rest. */
  private async *candidates(redirects: Endpoint[], faults: Map<string, string>): AsyncGenerator<Route> {
    const [addresses, tried] = [[...this.options.addresses], new Set<string>()];
    const routes = this.current ? [this.current.route] : [];
    for (;;) {
      const address = redirects.shift() ?? (routes.length === 0 && addresses.shift());
      if (address) {
        const found = await this.options.routesTo(address);
        if (found.length === 0) faults.set(hostPort(address.address, address.port), "no pod has this name");
        routes.unshift(...found);
        continue;
      }
      const route = routes.shift();
      if (!route) return;
      if (tried.has(route.name)) continue;
      tried.add(route.name);
      yield route;
    }
  }

  private async ask<Request, Response>(
    route: Route,
    method: Method<Request, Response>,
    request: Request,
    writes: boolean,
  ): Promise<Response> {
    const connection = this.current?.route.name === route.name ? this.current.connection : await this.open(route);
    return connection.call(method, request, this.timeoutMs).catch((error: unknown) => {
      const message = `metad's answer to ${method.name}: ${messageOf(error)}`;
      if (error instanceof ThriftException)
        throw failed({ code: "METAD_EXCEPTION", message, next: "read metad's log" });
      throw writes ? transient({ code: "METAD_ANSWER_LOST", message, next: "run the same command again" }) : error;
    });
  }

  /** The handshake also shows that a server is listening, which an open forwarded port does not. */
  private async open(route: Route): Promise<ThriftConnection> {
    const { tls } = this.options;
    this.close();
    const socket = await route.open();
    const connection = new ThriftConnection(tls ? secured(socket, route, tls) : socket);
    this.current = { route, connection };
    const { code, message } = await connection
      .call(verifyClientVersion, HANDSHAKE, this.timeoutMs)
      .catch((error: unknown) => {
        throw error instanceof ThriftException
          ? tooOld(`${route.name} does not know metad's handshake: ${error.message}`)
          : error;
      });
    if (code !== 0 && !NOT_LEADER.includes(code))
      throw tooOld(`metad refused the handshake: ${message || describeCode(code)}`);
    return connection;
  }
}
