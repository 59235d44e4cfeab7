import { isIP } from "node:net";
import { rootCertificates } from "node:tls";
import { TunnelAgent } from "../../../lib/link/tunnel-agent.js";
import { hostPort } from "../../../lib/network/host-port.js";
import { RegistryClient } from "../../../lib/oci/registry-client.js";
import type { Step } from "../../../lib/steps/step.js";

/** Reaches the user's registry from the step's host, with the names and CAs that it has. */
export async function throughHost(
  step: Step,
  hostAuthorities: string,
  work: (registry: RegistryClient) => Promise<void>,
): Promise<void> {
  const { context, command, host, signal } = step;
  const { domain, port, insecure, username, password, ca } = step.registry;
  const agents = new Map<string, TunnelAgent>();
  const agentFor = (url: URL): TunnelAgent => {
    const address = url.hostname.replace(/^\[|\]$/g, "");
    const isPlain = url.protocol === "http:";
    const authorities = [...rootCertificates, hostAuthorities, ca].filter(Boolean);
    const tls = { ca: authorities, host: address, servername: isIP(address) ? undefined : address };
    const target = { host, address, port: Number(url.port) || (isPlain ? 80 : 443) };
    const agent = agents.get(url.origin) ?? new TunnelAgent(context, command.pool, target, isPlain ? undefined : tls);
    agents.set(url.origin, agent);
    return agent;
  };
  const registry = new RegistryClient({
    base: new URL(`${insecure ? "http" : "https"}://${hostPort(domain, port || (insecure ? 80 : 443))}/v2/`),
    login: async () => (username ? { username, password } : undefined),
    advice: {
      denied: "give externalRegistry a username and password that may push, or put the images there first",
      untrusted: "give its CA as externalRegistry.ca or, for plain HTTP, set externalRegistry.insecure",
    },
    agentFor,
    signal,
  });
  try {
    await work(registry);
  } finally {
    for (const agent of agents.values()) agent.destroy();
  }
}
