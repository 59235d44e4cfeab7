import type { Duplex } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import ssh2, { type Client } from "ssh2";
import { hasProblem, logAsWarning, messageOf, type SlipwayError, transient } from "../../../lib/errors.js";
import type { Authentication } from "./authentication.js";
import { SSH_FAULT } from "./dial.js";
import type { HostKeyCheck } from "./host-keys.js";

export const SSH_PENALTY = "SSH_PENALTY";

/** OpenSSH 9.8 and later send this instead of their version, both during a penalty and beyond MaxStartups. */
const TURNED_AWAY = "Not allowed at this time";

// By default, sshd blocks an address for about 20 s after refused logins, and for 90 s after a crashed session.
const PATIENCE_MS = 120_000;
const PAUSE_MS = 1_000;

function penalised(): SlipwayError {
  return transient({
    code: SSH_PENALTY,
    message: `sshd turns this address away ("${TURNED_AWAY}"): its PerSourcePenalties do so after refused logins, and a full MaxStartups does too`,
    next: "stop whatever fails to log in from this address, and try again: a penalty lasts 10 minutes at most, by default; or list the address in sshd's PerSourcePenaltyExemptList",
  });
}

/** Retries until sshd's penalty has expired. A rejected connection does not extend the penalty. */
export async function waitOutPenalty<T>(host: string, signal: AbortSignal, logIn: () => Promise<T>): Promise<T> {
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

export interface LoginTarget {
  open(): Promise<Duplex>;
  hostKey: HostKeyCheck;
  authentication: Authentication;
}

function explain({ authentication }: LoginTarget, error: Error & { level?: string }): Error {
  if (error.level === "client-authentication" || /too many authentication/i.test(error.message)) {
    return authentication.refusal();
  }
  const code = error.level === "client-timeout" || /no matching/.test(error.message) ? SSH_FAULT : DROPPED;
  return transient({ code, message: `the SSH handshake failed: ${messageOf(error)}`, next: "check sshd on the host" });
}

/** The host's key is checked before any password is sent. */
async function handshake(target: LoginTarget, onTurnedAway: () => void): Promise<Client> {
  const sock = await target.open();
  const client = new ssh2.Client().setMaxListeners(0);
  return new Promise((resolve, reject) => {
    const giveUp = (error: unknown): void => {
      reject(error);
      sock.destroy();
    };
    client.on("ready", () => resolve(client));
    client.on("error", (error) => {
      // After an error of the ssh-agent, ssh2 tries the next authentication method by itself.
      if (error.level !== "agent") giveUp(explain(target, error));
    });
    client.on("close", () => giveUp(explain(target, new Error("the connection was closed"))));
    client.connect({
      sock,
      username: "given by the handler",
      authHandler: target.authentication.handler(),
      algorithms: { serverHostKey: target.hostKey.algorithms },
      hostVerifier: (key: Buffer, trust: (trusted: boolean) => void) =>
        void target.hostKey
          .verify(key)
          .then(() => trust(true))
          .catch(giveUp),
      readyTimeout: 30_000,
      keepaliveInterval: 5_000,
      keepaliveCountMax: 3,
    });
    // ssh2 reports a server's banner only if a version line follows it, so the socket is read directly.
    sock.once("data", (chunk: Buffer) => chunk.includes(TURNED_AWAY) && onTurnedAway());
  });
}

/** Beyond MaxStartups, sshd drops connections at random. Only those dropped connections are retried. */
export async function logIn(target: LoginTarget): Promise<Client> {
  // This is remembered across attempts, since a TCP reset may arrive before sshd's notice does.
  let wasTurnedAway = false;
  for (let attempt = 1; ; attempt++) {
    try {
      return await handshake(target, () => (wasTurnedAway = true));
    } catch (error) {
      if (!hasProblem(error, DROPPED)) throw error;
      if (attempt === TRIES) throw wasTurnedAway ? penalised() : error;
      await delay(FIRST_PAUSE_MS * 2 ** attempt * Math.random());
    }
  }
}
