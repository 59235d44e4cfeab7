import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { GetCallerResponse } from "../../lib/contracts/types.js";
import { sha256 } from "../../lib/digest.js";
import { refused, type SlipwayError, transient } from "../../lib/errors.js";
import type { Api } from "../../lib/grpc/connect-api.js";
import { UNAUTHENTICATED } from "../../lib/grpc/failure-status.js";
import { TOO_MANY_CALLS } from "../../lib/service/memory-quota.js";

const HOUR_MS = 3_600_000;
const IDLE_AT_MOST_MS: number = 12 * HOUR_MS;
const AGE_AT_MOST_MS: number = 7 * 24 * HOUR_MS;
// These limits are per caller, so that no caller can crowd out another.
const SESSIONS_AT_MOST = 20;
const CALLS_AT_ONCE = 64;

/** A connection to the API that carries one person's own credentials. */
export interface Access {
  api(): Api;
  close(): void;
}

/** How a person proves who they are: with a token of `slipway access add`, or a link that `slipway console` gave. */
export interface Login {
  method: "token" | "link";
  /** The API has the last word, at the first call and at every later one. */
  accessFor(secret: string): Access;
}

export interface ConsoleSession {
  caller: GetCallerResponse;
  access: Access;
  /** Aborts when the session ends, which ends its streams. */
  ended: AbortSignal;
  end(): void;
  startedAt: number;
  usedAt: number;
}

export const newSecret = (): string => randomBytes(32).toString("base64url");

export const notLoggedIn = (message: string, next: string): SlipwayError =>
  refused({ code: UNAUTHENTICATED, message, next });

/**
 * Who is logged in. The page sends its session's key in a header, and not as a cookie: a browser gives cookies to every
 * port of a host, so another user's server on loopback would get them.
 */
export class Sessions {
  /** By the digest of their keys, oldest first. */
  private readonly open = new Map<string, ConsoleSession>();
  private readonly callsOf = new Map<string, number>();

  constructor(private readonly login: Login) {}

  /** Returns the new session's key. */
  async begin(secret: string): Promise<string> {
    const access = this.login.accessFor(secret);
    let caller: GetCallerResponse;
    try {
      caller = await access.api().operations.getCaller({});
    } catch (error) {
      access.close();
      throw error;
    }
    const own = [...this.open.values()].filter((each) => each.caller.name === caller.name);
    if (own.length >= SESSIONS_AT_MOST) own.sort((a, b) => a.usedAt - b.usedAt)[0]?.end();
    const [key, ending, now] = [newSecret(), new AbortController(), Date.now()];
    setMaxListeners(CALLS_AT_ONCE, ending.signal);
    const end = (): void => {
      if (!this.open.delete(sha256(key))) return;
      ending.abort();
      access.close();
    };
    this.open.set(sha256(key), { caller, access, ended: ending.signal, end, startedAt: now, usedAt: now });
    return key;
  }

  find(key: string): ConsoleSession {
    this.endExpired();
    const session = this.open.get(sha256(key));
    if (!session) throw notLoggedIn("you are not logged in, or your session has ended", "log in again");
    session.usedAt = Date.now();
    return session;
  }

  /** Runs one call of a session, unless its caller has too many under way. */
  async counting(session: ConsoleSession, call: () => Promise<void>): Promise<void> {
    const { name } = session.caller;
    const count = (): number => this.callsOf.get(name) ?? 0;
    if (count() >= CALLS_AT_ONCE) {
      const message = `${name} has ${CALLS_AT_ONCE} calls under way in the console`;
      throw transient({ code: TOO_MANY_CALLS, message, next: "close some of its tabs" });
    }
    this.callsOf.set(name, count() + 1);
    await call().finally(() => this.callsOf.set(name, count() - 1));
  }

  endExpired(): void {
    for (const { startedAt, usedAt, end } of this.open.values())
      if (Date.now() > Math.min(startedAt + AGE_AT_MOST_MS, usedAt + IDLE_AT_MOST_MS)) end();
  }

  endAll(): void {
    for (const { end } of this.open.values()) end();
  }
}
