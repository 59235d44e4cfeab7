import { hashSync } from "bcryptjs";
import { COMMAND_STREAM } from "../../lib/bus/bus.js";
import { inboxOf } from "../../lib/bus/connect-nats.js";
import {
  auditSubject,
  commandSubject,
  consumerName,
  progressSubject,
  resultSubject,
  setAsideSubject,
} from "../../lib/bus/subjects.js";
import { hostPort } from "../../lib/network.js";
import type { Deployment } from "./authority.js";

export const STORE_USER = "control-store";
export const AGENT_API_PREFIX = "slipway.jetstream";
export const agentUser = (pool: string): string => `agent-${pool}`;

/** Everything that a host agent may ask of JetStream: `subject` in the store's account, and `to` in the agent's. */
function servicesFor(pool: string): { subject: string; to: string; response_type: string }[] {
  const consumer = `${COMMAND_STREAM}.${consumerName("host-agent", pool)}`;
  const call = (name: string, response_type: string): ReturnType<typeof servicesFor>[number] => ({
    subject: `$JS.API.CONSUMER.${name}.${consumer}`,
    to: `${AGENT_API_PREFIX}.CONSUMER.${name}.${consumer}`,
    response_type,
  });
  const plain = [
    // Acknowledgements. With `js_ack_fc_v2`, a domain and an account's hash come first. The tokens are counted, so that
    // neither form can be made to match another pool's subject in the other.
    `$JS.ACK.${consumer}.*.*.*.*.*`,
    `$JS.ACK.*.*.${consumer}.*.*.*.*.>`,
    resultSubject(pool, "*"),
    setAsideSubject(commandSubject("host-agent", pool, "*")),
  ];
  return [
    call("INFO", "singleton"),
    call("MSG.NEXT", "stream"),
    ...plain.map((subject) => ({ subject, to: subject, response_type: "singleton" })),
  ];
}

/**
 * Builds the `accounts` section of nats-server's configuration. JetStream replies to any subject that its caller names,
 * including its own API, so no permission makes it safe to share its account. Agents import a few subjects instead.
 */
export function accountsFor(pools: string[], passwordOf: (user: string) => string): object {
  const user = (name: string, permissions?: object): object => ({
    user: name,
    password: passwordOf(name === STORE_USER ? "control" : name),
    permissions,
  });
  const setAside = auditSubject("_", "_", "message-set-aside");
  const services = [...pools.flatMap(servicesFor), { subject: setAside, to: setAside, response_type: "singleton" }];
  const agent = (pool: string): object => {
    const links = `slipway.link.${pool}.>`;
    const publish = { allow: [links, progressSubject(pool, "*"), setAside, ...servicesFor(pool).map(({ to }) => to)] };
    return user(agentUser(pool), {
      publish,
      subscribe: { allow: [links, `${inboxOf(agentUser(pool))}.>`] },
      allow_responses: true,
    });
  };
  return {
    STORE: {
      jetstream: "enabled",
      users: [
        user(STORE_USER),
        user("auditor", { publish: { deny: [">"] }, subscribe: { allow: ["slipway.audit.>"] } }),
      ],
      exports: services.map(({ subject: service, response_type }) => ({ service, response_type, accounts: ["LINKS"] })),
    },
    LINKS: {
      users: [user("control"), ...pools.map(agent)],
      imports: services.map(({ subject, to }) => ({
        service: { account: "STORE", subject },
        ...(to !== subject && { to }),
      })),
    },
  };
}

export const NATS_PORT = 4222;
const ROUTE_PORT = 6222;
// The passwords are random, so a slower hash would only slow every connection.
const BCRYPT_COST = 4;

/** Paths are relative to the configuration's folder. A server's name and store are set on its command line. */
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
