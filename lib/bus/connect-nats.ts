import { checkServerIdentity, type PeerCertificate } from "node:tls";
import { connect, Events, type Msg, type NatsConnection } from "nats";
import { readTlsFiles, type Settings } from "../config/settings.js";
import { badInput, failed, logAsWarning, messageOf } from "../errors.js";
import type { Logger } from "../logger.js";
import { isLoopback, splitHostPort } from "../network.js";

/** Each NATS user has its own inbox prefix, so that permissions can keep it from reading other users' replies. */
export const inboxOf = (user: string): string => `_INBOX_${user}`;

/** Connects with credentials, and with TLS unless every server is on loopback. */
export async function connectNats(settings: Settings, name: string): Promise<NatsConnection> {
  const { natsUrl, natsToken: token, natsUser: user, natsPassword: pass } = settings;
  if (!token && !(user && pass)) {
    const next = "set natsUser and natsPassword, or natsToken; `slipway credentials` makes them";
    throw badInput({
      code: "NATS_CREDENTIALS_NEEDED",
      message: "Slipway does not connect to NATS without credentials",
      next,
    });
  }
  const servers = natsUrl.split(",");
  const hostOf = (url: string): string => splitHostPort(url.replace(/^\w+:\/\//, "")).host;
  const isLocal = (url: string): boolean => !url.startsWith("tls:") && isLoopback(hostOf(url));
  const tls = {
    ca: readTlsFiles(settings).ca,
    // For a server that is given by its address, the client would check the name localhost.
    checkServerIdentity(_name: string, certificate: PeerCertificate): Error | undefined {
      const faults = servers.map((url) => checkServerIdentity(hostOf(url), certificate));
      return faults.includes(undefined) ? undefined : faults[0];
    },
  };
  const options = {
    ...{ servers, name, maxReconnectAttempts: -1, reconnectTimeWait: 500 },
    ...(user ? { user, pass, inboxPrefix: inboxOf(user) } : { token }),
    // Without TLS, a server must not be able to redirect the client and its credentials to another server.
    ...(servers.every(isLocal) ? { ignoreClusterUpdates: true } : { tls }),
    // Async traces would capture a stack for every request.
    noAsyncTraces: true,
    // NATS may be restarting with new users.
    ignoreAuthErrorAbort: true,
  };
  return connect(options).catch((error: unknown) => {
    throw failed({
      code: "NATS_UNREACHABLE",
      message: `cannot connect to NATS: ${messageOf(error)}`,
      next: "check natsUrl and the credentials, and that nats-server runs, with TLS unless it is on loopback",
    }).causedBy(error);
  });
}

/** NATS reports a denied publish or subscription only here, and not to the code that made it. */
export async function logConnectionEvents(connection: NatsConnection, log: Logger): Promise<void> {
  for await (const { type, data, permissionContext } of connection.status()) {
    if (type === Events.Disconnect) log.warn({ server: data }, "lost the connection to NATS");
    else if (type === Events.Reconnect) log.info({ server: data }, "connected to NATS again");
    else if (type === Events.Error) logAsWarning("NATS refused", { ...permissionContext })(data);
  }
}

/**
 * Replies only to an inbox. The sender chooses the subject, and must not publish elsewhere with this service's rights.
 */
export function respond(message: Msg, answer: Uint8Array): void {
  if (/^_INBOX[\w-]*\.[\w.-]+$/.test(message.reply ?? "")) message.respond(answer);
}
