/** The name under which a host registers. Kubernetes has only lower-case names. */
export function nodeNameOf(env: Record<string, string>, address: string, hostname: string): string {
  return env.UseIPasNodeName === "true" ? address.replaceAll(":", "-") : hostname.toLowerCase();
}
