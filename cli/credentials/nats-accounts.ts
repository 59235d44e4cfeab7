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

export const STORE_USER = "control-store";
export const AGENT_API_PREFIX = "slipway.jetstream";
export const agentUser = (pool: string): string => `agent-${pool}`;

/** All that an agent may ask of JetStream: the subject there, and the agent's own for it. */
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
 * In the shape of nats-server's configuration. JetStream answers to whichever subject its caller names, its own
 * API included, so no permission can make it safe to share an account with. Agents import a few subjects instead.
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
