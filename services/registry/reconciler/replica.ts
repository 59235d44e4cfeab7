import { hash } from "bcryptjs";
import { issueCertificate } from "../../../lib/certificates/issue.js";
import { replicaNames } from "../../../lib/certificates/names.js";
import { replicaSettings } from "../../../lib/cluster/settings-digests.js";
import { required } from "../../../lib/contracts/format-version.js";
import type { Replica, ReplicaQuery } from "../../../lib/contracts/types.js";
import { renderScript } from "../../../lib/host-script/render-script.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { lifetimeOf } from "../../../lib/steps/certificate-terms.js";
import { clusterEnv } from "../../../lib/steps/image-env.js";
import { readFromHost } from "../../../lib/steps/read-from-host.js";
import type { Step } from "../../../lib/steps/step.js";
import { authorityOf } from "./authority.js";
import { storeScript } from "./store-script.js";

const LISTING_SECONDS = 300;

/** Gives a master the registry's CA and, if it is a registry host, starts its replica. */
export async function ensureReplica(step: Step): Promise<void> {
  const { command, host } = step;
  const { domain, port, username, password } = step.registry;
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
    // The registry checks the hash on every request, so a high cost would slow every pull.
    htpasswd: username && password ? `${username}:${await hash(password, 6)}\n` : "",
  });
  await step.change({ title: "the image's init-registry.sh", text });
}

export async function removeReplica(step: Step): Promise<void> {
  const text = renderScript("services/registry/scripts/remove-replica.sh", clusterEnv(step));
  await step.change({ title: "stopping the registry", text });
}

export async function describeReplica(context: ServiceContext, pool: string, query: ReplicaQuery): Promise<Replica> {
  const { rootfs, port } = query;
  const host = required(query.host, "a replica's host");
  const text = storeScript("observe-replica.sh", { rootfs, port, address: host.address });
  const output = await readFromHost(
    { context, pool, host },
    { title: "looking at the registry", text },
    LISTING_SECONDS,
  );
  const fact = (name: string): string => new RegExp(`^${name}=(.*)$`, "m").exec(output)?.[1] ?? "";
  return {
    address: host.address,
    installed: fact("installed") !== "",
    serving: fact("serving") !== "",
    lostFiles: Number(fact("lost")) > 0,
    contents: fact("contents"),
    tags: Number(fact("tags")),
  };
}
