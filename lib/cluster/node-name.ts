/** The name under which a host registers. Kubernetes has only lower-case names. */
export function nodeNameOf(env: Record<string, string>, address: string, hostname: string): string {
  return env.UseIPasNodeName === "true" ? address.replaceAll(":", "-") : hostname.toLowerCase();
}

/** It is also the value of a label, hence the length. */
export function isNodeName(name: string): boolean {
  return name.length <= 63 && name.split(".").every((part) => /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(part));
}
