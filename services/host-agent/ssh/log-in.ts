import type { Duplex } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import ssh2, { type Client } from "ssh2";
import { logAsWarning } from "../../../lib/errors/failure-log.js";
import { hasProblem, messageOf, type SlipwayError, transient } from "../../../lib/errors/slipway-error.js";
import type { Authentication } from "./authentication.js";
import { SSH_FAULT } from "./dial.js";
import type { HostKeyCheck } from "./host-keys.js";

export const SSH_PENALTY = "SSH_PENALTY";

/** What sshd sends in place of its version, from OpenSSH 9.8 on, for a penalty and past MaxStartups alike. */
export const TURNED_AWAY = "Not allowed at this time";

// By default, refused logins shut a source out for about 20 s, and a crashed session for 90 s.
const PATIENCE_MS = 120_000;
const PAUSE_MS = 1_000;

export function penalised(): SlipwayError {
  return transient({
    code: SSH_PENALTY,
    message: `sshd turns this address away ("${TURNED_AWAY}"): its PerSourcePenalties do so after refused logins, and a full MaxStartups does too`,
    next: "stop whatever fails to log in from this address, and try again: a penalty lasts 10 minutes at most, by default; or list the address in sshd's PerSourcePenaltyExemptList",
  });
}

/** Tries again until the penalty has run out. A connection that sshd turns away does not make the penalty longer. */
export async function outlastPenalty<T>(host: string, signal: AbortSignal, logIn: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await logIn();
    } catch (error) {
      if (!hasProblem(error, SSH_PENALTY) || signal.aborted || performance.now() > deadline) throw error;
      logAsWarning("waiting for sshd's penalty to end", { host })(error);
      await delay(PAUSE_MS);
    }
  }
}

const DROPPED = "SSH_HANDSHAKE_DROPPED";
const TRIES = 8;
const FIRST_PAUSE_MS = 50;

export interface Door {
  open(): Promise<Duplex>;
  hostKey: HostKeyCheck;
  authentication: Authentication;
}

function explain({ authentication }: Door, error: Error & { level?: string }): Error {
  if (error.level === "client-authentication" || /too many authentication/i.test(error.message)) {
    return authentication.refusal();
  }
  const code = error.level === "client-timeout" || /no matching/.test(error.message) ? SSH_FAULT : DROPPED;
  return transient({ code, message: `the SSH handshake failed: ${messageOf(error)}`, next: "check sshd on the host" });
}

/** The host's key is checked before any password is sent. */
async function handshake(door: Door, onTurnedAway: () => void): Promise<Client> {
  const sock = await door.open();
  const client = new ssh2.Client().setMaxListeners(0);
  return new Promise((resolve, reject) => {
    const giveUp = (error: unknown): void => {
      reject(error);
      sock.destroy();
    };
    client.on("ready", () => resolve(client));
    client.on("error", (error) => {
      // The next way to log in is tried by itself.
      if (error.level !== "agent") giveUp(explain(door, error));
    });
    client.on("close", () => giveUp(explain(door, new Error("the connection was closed"))));
    client.connect({
      sock,
      username: "given by the handler",
      authHandler: door.authentication.handler(),
      algorithms: { serverHostKey: door.hostKey.algorithms },
      hostVerifier: (key: Buffer, trust: (trusted: boolean) => void) =>
        void door.hostKey
          .verify(key)
          .then(() => trust(true))
          .catch(giveUp),
      readyTimeout: 30_000,
      keepaliveInterval: 5_000,
      keepaliveCountMax: 3,
    });
    // The library reports a server's greeting only if a version follows it.
    sock.once("data", (chunk: Buffer) => chunk.includes(TURNED_AWAY) && onTurnedAway());
  });
}

/** Past MaxStartups, sshd drops connections at random. Those are made again; no other fault is. */
export async function logIn(door: Door): Promise<Client> {
  // Noted over all tries, since a reset may overtake the notice.
  let wasTurnedAway = false;
  for (let attempt = 1; ; attempt++) {
    try {
      return await handshake(door, () => (wasTurnedAway = true));
    } catch (error) {
      if (!hasProblem(error, DROPPED)) throw error;
      if (attempt === TRIES) throw wasTurnedAway ? penalised() : error;
      await delay(FIRST_PAUSE_MS * 2 ** attempt * Math.random());
    }
  }
}
