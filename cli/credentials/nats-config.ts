import { hashSync } from "bcryptjs";
import { accountsFor } from "../../lib/bus/accounts.js";
import { hostPort } from "../../lib/network/host-port.js";

export const NATS_PORT = 4222;
const ROUTE_PORT = 6222;
// The passwords are random, so a slower hash would only slow every connection.
const BCRYPT_COST = 4;

/** Its paths are relative to its folder. A server's name and store are given on its command line. */
export function renderNatsConfig(servers: string[], pools: string[], passwordOf: (user: string) => string): string {
  const accounts = accountsFor(pools, (user) => hashSync(passwordOf(user), BCRYPT_COST));
  const tls = { cert_file: "tls.crt", key_file: "tls.key", ca_file: "ca.crt", timeout: 10 };
  const cluster = {
    ...{ name: "slipway", port: ROUTE_PORT, tls },
    // Clients would be told addresses that no certificate has.
    no_advertise: true,
    authorization: { user: "route", password: passwordOf("route"), timeout: 10 },
    routes: servers.map((server) => `tls://route:${passwordOf("route")}@${hostPort(server, ROUTE_PORT)}`),
  };
  const config = {
    port: NATS_PORT,
    tls,
    jetstream: { sync_interval: "always" },
    authorization: { timeout: 10 },
    accounts,
    ...(servers.length > 1 && { cluster }),
  };
  return `${JSON.stringify(config, undefined, 2)}\n`;
}
