import { timingSafeEqual } from "node:crypto";
import type { Keyring } from "../secrets/keyring.js";

const LIFETIME_MS: number = 5 * 60_000;

/** Proves to a registry service that the caller has a pool's key. It is good for one method and path, briefly. */
export function imageToken(keyring: Keyring, pool: string, action: string, expiry = Date.now() + LIFETIME_MS): string {
  return `Bearer ${pool}.${expiry}.${keyring.sign(pool, "image", `${expiry} ${action}`)}`;
}

export function isImageToken(keyring: Keyring, pools: string[], action: string, header: string): boolean {
  const [, pool = "", expiry] = /^Bearer ([\w-]+)\.(\d+)\./.exec(header) ?? [];
  if (!pools.includes(pool) || Number(expiry) < Date.now()) return false;
  const given = Buffer.from(header);
  return keyring.signatures(pool, "image", `${expiry} ${action}`).some((signature) => {
    const expected = Buffer.from(`Bearer ${pool}.${expiry}.${signature}`);
    return given.length === expected.length && timingSafeEqual(given, expected);
  });
}
