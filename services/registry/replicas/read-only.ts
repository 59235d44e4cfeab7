import { isMap, parseDocument } from "yaml";
import type { Host, RegistrySpec } from "../../../lib/contracts/types.js";
import { send } from "../../../lib/http.js";
import { encodeLogin } from "../../../lib/images/registry-client.js";
import { hostPort } from "../../../lib/network.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { TunnelAgent } from "../../../lib/service/tunnel-agent.js";

const SEALER_SETTINGS = "etc/registry_config.yml";

/** Where Slipway's images and sealer's keep Distribution's settings, relative to the rootfs. */
export const SETTINGS_FILES: string[] = ["etc/registry.yml", SEALER_SETTINGS];

// sealer's init-registry.sh mounts the file only if the image has it, and replaces 5000 with the real port.
const SETTINGS_OF_STOCK_CONTAINER = `version: 0.1
storage:
  filesystem: { rootdirectory: /var/lib/registry }
http:
  addr: ":5000"
`;

const PROBE_TIMEOUT_MS = 15_000;

type UploadAnswer = "refused" | "login-refused" | "accepted" | "unanswered";

/** The meaning of each HTTP status. A read-only Distribution answers 405. */
const REFUSALS: Record<number, UploadAnswer> = { 401: "login-refused", 403: "refused", 405: "refused" };

/**
 * Turns on read-only mode in a Distribution configuration file. The rest keeps its order and layout, because
 * init-registry.sh appends to the last section. Returns undefined if the text is not such a configuration.
 */
export function withReadOnlyMode(path: string, text: string): string | undefined {
  const document = parseDocument(text || (path === SEALER_SETTINGS ? SETTINGS_OF_STOCK_CONTAINER : ""));
  if (document.errors.length > 0 || !isMap(document.get("storage"))) return undefined;
  const maintenance = ["storage", "maintenance"];
  const readOnly = [...maintenance, "readonly"];
  if (!isMap(document.getIn(maintenance))) document.deleteIn(maintenance);
  else if (!isMap(document.getIn(readOnly))) document.deleteIn(readOnly);
  document.setIn([...readOnly, "enabled"], true);
  return document.toString({ lineWidth: 0 });
}

/**
 * Tests whether the running replica accepts uploads, whatever its configuration says. The probe sends an empty
 * manifest, which a replica that accepts uploads rejects as invalid, so nothing is stored.
 */
export async function probeUploads(
  { context, pool, host }: { context: ServiceContext; pool: string; host: Host },
  registry: RegistrySpec,
): Promise<UploadAnswer> {
  const { port, insecure, username } = registry;
  // The certificate is not verified: SSH has authenticated the host, which connects to itself, and an expired
  // certificate must not hide a replica that accepts uploads.
  const tls = insecure ? undefined : { rejectUnauthorized: false };
  const agent = new TunnelAgent(context, pool, { host, address: host.address, port }, tls);
  const url = new URL(`${tls ? "https" : "http"}://${hostPort(host.address, port)}/v2/slipway/probe/manifests/probe`);
  try {
    const { statusCode = 0 } = await send(url, {
      method: "PUT",
      headers: username ? { authorization: `Basic ${encodeLogin(registry)}` } : {},
      agentFor: () => agent,
      signal: AbortSignal.timeout(PROBE_TIMEOUT_MS),
    }).then((response) => response.on("error", () => undefined).resume());
    return REFUSALS[statusCode] ?? "accepted";
  } catch (error) {
    context.log.debug({ host: host.address, err: error }, "the registry's replica did not answer");
    return "unanswered";
  } finally {
    agent.destroy();
  }
}
