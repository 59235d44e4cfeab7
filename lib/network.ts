export function hostPort(host: string, port: number): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

export function isLoopback(host: string): boolean {
  return host === "localhost" || host === "::1" || host === "[::1]" || /^127(\.\d+){3}$/.test(host);
}

/** Splits HOST or HOST:PORT as people write it: an IPv6 address has a port only if it is in brackets, which stay. */
export function splitWrittenPort(text: string): [host: string, port?: string] {
  const [, host = text, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(text) ?? [];
  return [host, port];
}

/** Splits HOST:PORT, and removes the brackets of an IPv6 address. */
export function splitHostPort(address: string): { host: string; port: number } {
  const [, host = address, port = "0"] = /^(.*):(\d+)$/.exec(address) ?? [];
  return { host: host.replace(/^\[|\]$/g, ""), port: Number(port) };
}
