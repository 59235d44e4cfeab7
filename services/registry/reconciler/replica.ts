import { hash } from "bcryptjs";
import { renderScript } from "../../../lib/host-script/render-script.js";
import { clusterEnv } from "../../../lib/steps/image-env.js";
import type { Step } from "../../../lib/steps/step.js";
import { authorityOf } from "./authority.js";
import { issueCertificate } from "./certificates.js";

/** Gives a master the registry's CA and, if it is a registry host, starts its replica. */
export async function ensureReplica(step: Step): Promise<void> {
  const { command, host } = step;
  const { domain, port, username, password, certificateNames, certificateAddresses } = step.registry;
  const serves = command.registryHosts.some(({ address }) => address === host.address);
  const authority = await authorityOf(step);
  const names = [...new Set([domain, host.address, ...certificateNames, ...certificateAddresses])];
  const issued = authority && serves ? await issueCertificate(authority, names) : undefined;
  const text = renderScript("services/registry/scripts/ensure-replica.sh", {
    ...clusterEnv(step),
    serves,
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
