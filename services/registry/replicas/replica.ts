import { isMap, parseDocument } from "yaml";
import { replicaNames } from "../../../lib/cluster/certificates.js";
import { replicaSettings } from "../../../lib/cluster/digests.js";
import { issueCertificate } from "../../../lib/cluster/issue-certificate.js";
import type { Host, RegistrySpec, Replica, ReplicaQuery } from "../../../lib/contracts/types.js";
import { failed, required } from "../../../lib/errors.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { send } from "../../../lib/http.js";
import { encodeLogin } from "../../../lib/images/registry-client.js";
import { hostPort } from "../../../lib/network.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { TunnelAgent } from "../../../lib/service/tunnel-agent.js";
import { lifetimeOf } from "../../../lib/steps/inputs.js";
import { clusterEnv, readFromHost, type Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import { authorityOf } from "./authority.js";
import { registryForClients, renderHtpasswd } from "./client.js";
import { storeScript } from "./store-listing.js";

const SEALER_SETTINGS = "etc/registry_config.yml";

/** Where Slipway's images and sealer's keep Distribution's settings, relative to the rootfs. */
const SETTINGS_FILES: string[] = ["etc/registry.yml", SEALER_SETTINGS];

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
async function probeUploads(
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

const LISTING_SECONDS = 300;
const START_TIMEOUT_MS = 60_000;

const PROBE_FAILURES = {
  unanswered: {
    code: "REGISTRY_SILENT",
    what: "does not answer on its port",
    next: "read the registry's log on the host, then run the same command again",
  },
  "login-refused": {
    code: "REGISTRY_LOGIN_REFUSED",
    what: "refuses the login that nodes pull with",
    next: "use an image whose script restarts the registry with the logins in etc/registry_htpasswd",
  },
  accepted: {
    code: "REGISTRY_OPEN",
    what: "accepts uploads, so any pod could replace any image",
    next: `use an image whose script restarts Distribution with the settings in ${SETTINGS_FILES.join(" or ")}`,
  },
} as const;

/** Returns the script variables that set who may pull from a replica, and that make it read-only. */
async function accessSettings(step: Step): Promise<{ htpasswd: string; read_only_files: string[] }> {
  const text = renderScript("services/registry/scripts/read-replica-files.sh", {
    rootfs: step.recipe.rootfs,
    paths: ["etc/registry_htpasswd", ...SETTINGS_FILES],
  });
  const output = await step.read({ title: "reading the registry's settings", text });
  const [htpasswd = "", ...settings] = output.split("\0");
  const files = SETTINGS_FILES.flatMap((path, index) => {
    const content = withReadOnlyMode(path, settings[index] ?? "");
    return content ? [path, content] : [];
  });
  return { htpasswd: await renderHtpasswd(step, htpasswd), read_only_files: files };
}

/** The image's script starts the registry, so only the running replica can show that it is read-only. */
async function requireReadOnly(step: Step): Promise<void> {
  const { context, command, host, signal } = step;
  const answer = await waitFor(
    async () => {
      const found = await probeUploads({ context, pool: command.pool, host }, registryForClients(step));
      return found !== "unanswered" && found;
    },
    { timeoutMs: START_TIMEOUT_MS, signal },
  );
  // If the Clusterfile has no login, the image may have set up its own logins, so a 401 is no failure.
  if (answer === "refused" || (answer === "login-refused" && !step.registry.username)) return;
  const { code, what, next } = PROBE_FAILURES[answer ?? "unanswered"];
  throw failed({
    code,
    host: host.address,
    message: `the registry that the image's init-registry.sh starts ${what}`,
    next,
  });
}

/** Copies the registry's CA to a master and, if the master is a registry host, starts its read-only replica. */
export async function ensureReplica(step: Step): Promise<void> {
  const { command, host } = step;
  const { domain, port } = step.registry;
  const serves = command.registryHosts.some(({ address }) => address === host.address);
  const authority = await authorityOf(step);
  const names = replicaNames(step.registry, host.address);
  const issued =
    authority && serves
      ? await issueCertificate(authority, { commonName: "Slipway registry", names, lifetimeSeconds: lifetimeOf(step) })
      : undefined;
  const text = storeScript("ensure-replica.sh", {
    ...clusterEnv(step),
    serves,
    settings: replicaSettings(step.recipe),
    domain,
    port,
    ca_certificate: authority?.certificate ?? "",
    ca_key: authority?.key ?? "",
    certificate: issued?.certificate ?? "",
    key: issued?.key ?? "",
    ...(serves && (await accessSettings(step))),
  });
  await step.change({ title: "the image's init-registry.sh", text });
  if (serves) await requireReadOnly(step);
}

export async function removeReplica(step: Step): Promise<void> {
  const text = renderScript("services/registry/scripts/remove-replica.sh", clusterEnv(step));
  await step.change({ title: "stopping the registry", text });
}

export async function describeReplica(context: ServiceContext, pool: string, query: ReplicaQuery): Promise<Replica> {
  const { rootfs, port, registry } = query;
  const host = required(query.host, "a replica's host");
  const text = storeScript("observe-replica.sh", { rootfs, port, address: host.address });
  const place = { context, pool, host };
  const output = await readFromHost(place, { title: "looking at the registry", text }, LISTING_SECONDS);
  const fact = (name: string): string => new RegExp(`^${name}=(.*)$`, "m").exec(output)?.[1] ?? "";
  const listens = fact("serving") !== "";
  const uploads = listens && registry ? await probeUploads(place, registry) : undefined;
  return {
    address: host.address,
    installed: fact("installed") !== "",
    serving: listens && uploads !== "unanswered",
    acceptsUploads: uploads === "accepted",
    lostFiles: Number(fact("lost")) > 0,
    contents: fact("contents"),
    tags: Number(fact("tags")),
  };
}
