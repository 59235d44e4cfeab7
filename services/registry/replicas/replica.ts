import { replicaNames } from "../../../lib/cluster/certificates.js";
import { replicaSettings } from "../../../lib/cluster/digests.js";
import { issueCertificate } from "../../../lib/cluster/issue-certificate.js";
import type { Replica, ReplicaQuery } from "../../../lib/contracts/types.js";
import { failed, required } from "../../../lib/errors.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { clusterEnv } from "../../../lib/steps/image-env.js";
import { lifetimeOf } from "../../../lib/steps/inputs.js";
import { readFromHost, type Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import { authorityOf } from "./authority.js";
import { registryForClients, renderHtpasswd } from "./client.js";
import { probeUploads, SETTINGS_FILES, withReadOnlyMode } from "./read-only.js";
import { storeScript } from "./store-listing.js";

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
  const [htpasswd = "", ...settings] = (await step.read({ title: "reading the registry's settings", text })).split(
    "\0",
  );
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
