import type { Endpoint } from "../contracts/types.js";

export const DEFAULT_STALL_SECONDS = 3_600;
export const MOST_REPLICAS = 1_000;
const METAD_PORT = 9559;

/** Parses NAMESPACE/NAME, and returns undefined for anything else. */
export function parseWorkload(workload: string): { namespace: string; name: string } | undefined {
  const [, namespace, name] = /^([a-z0-9][a-z0-9-]{0,62})\/([a-z0-9][a-z0-9.-]{0,200})$/.exec(workload) ?? [];
  return namespace && name ? { namespace, name } : undefined;
}

/** Parses HOST or HOST:PORT, and returns undefined for anything else. */
export function parseMetadAddress(text: string): Endpoint | undefined {
  const [, name, bracketed, digits] = /^(?:([\w.-]+)|\[([\da-f:.]+)\])(?::(\d+))?$/i.exec(text.trim()) ?? [];
  const [address, port] = [name ?? bracketed, Number(digits ?? METAD_PORT)];
  return address && port > 0 && port < 65_536 ? { address, port } : undefined;
}
