import { codeOf } from "../errors.js";
import { send } from "../http.js";
import { isLoopback } from "../network.js";
import { savedLogin } from "./docker-logins.js";
import { canonicalRegistry, DOCKER_HUB } from "./reference.js";
import { type Login, RegistryClient } from "./registry-client.js";

export interface RegistryOptions {
  /** Allows an unknown certificate, and plain HTTP. */
  insecure?: boolean;
  /** A login to use instead of the saved one. */
  login?: Login;
}

/** Plain HTTP is used only where the user allows it or on loopback, and only if the port speaks no TLS. */
async function baseOf(registry: string, insecure = false): Promise<URL> {
  const secure = new URL(`https://${registry === DOCKER_HUB ? "registry-1.docker.io" : registry}/v2/`);
  if (!insecure && !isLoopback(secure.hostname)) return secure;
  try {
    (await send(secure, { insecure })).destroy();
    return secure;
  } catch (error) {
    const speaksNoTls = /EPROTO|WRONG_VERSION|PACKET_LENGTH|ECONNRE/.test(String(codeOf(error)));
    return speaksNoTls ? new URL(`http://${registry}/v2/`) : secure;
  }
}

/** Connects from this machine. `mirror` serves /v2/ in the registry's place, and never gets the registry's login. */
export async function connectRegistry(
  registry: string,
  options: RegistryOptions,
  mirror?: URL,
): Promise<RegistryClient> {
  const site = mirror ? canonicalRegistry(mirror.host) : registry;
  return new RegistryClient({
    base: mirror ? new URL("v2/", mirror) : await baseOf(registry, options.insecure),
    insecure: options.insecure,
    login: async () => (mirror ? undefined : options.login) ?? savedLogin(site),
    advice: {
      denied: `check the image's name, and log in with \`slipway image login ${site}\``,
      untrusted: "name its CA's file in NODE_EXTRA_CA_CERTS or, for plain HTTP, give --insecure",
    },
  });
}
