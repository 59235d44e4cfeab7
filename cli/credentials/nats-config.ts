import { hashSync } from "bcryptjs";
import { hostPort } from "../../lib/network.js";
import type { Deployment } from "./authority.js";
import { accountsFor } from "./nats-accounts.js";

export const NATS_PORT = 4222;
const ROUTE_PORT = 6222;
// The passwords are random, so a slower hash would only slow every connection.
const BCRYPT_COST = 4;

/**
 * Builds nats-server's configuration. Paths are relative to its folder. A server's name and store are set on its
 * command line.
 */
export function natsConfigFor(
  { nats: servers, loopback }: Deployment,
  pools: string[],
  passwordOf: (user: string) => string,
): object {
  const accounts = accountsFor(pools, (user) => hashSync(passwordOf(user), BCRYPT_COST));
  const tls = { cert_file: "tls.crt", key_file: "tls.key", ca_file: "ca.crt", timeout: 10 };
  const host = loopback?.nats;
  const cluster = {
    ...{ name: "slipway", host, port: ROUTE_PORT, tls },
    // Otherwise clients would be given addresses that are in no certificate.
    no_advertise: true,
    authorization: { user: "route", password: passwordOf("route"), timeout: 10 },
    routes: servers.map((server) => `tls://route:${passwordOf("route")}@${hostPort(server, ROUTE_PORT)}`),
  };
  return {
    host,
    port: NATS_PORT,
    tls,
    jetstream: { sync_interval: "always" },
    authorization: { timeout: 10 },
    accounts,
    ...(servers.length > 1 && { cluster }),
  };
}
