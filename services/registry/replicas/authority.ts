import { hasOwnAuthority } from "../../../lib/cluster/certificates.js";
import { createAuthority } from "../../../lib/cluster/issue-certificate.js";
import { certificateAuthorityCodec } from "../../../lib/contracts/codecs.js";
import type { CertificateAuthority, ReplicaQuery } from "../../../lib/contracts/types.js";
import { failed, required } from "../../../lib/errors.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { INPUT, OUTPUTS } from "../../../lib/steps/inputs.js";
import { readFromHost, type Step, type StepOutputs } from "../../../lib/steps/step.js";

/** Reads the registry's CA from a host. The certificate and the key are empty if the host has none. */
export async function readAuthority(
  context: ServiceContext,
  pool: string,
  { host }: Pick<ReplicaQuery, "host">,
): Promise<CertificateAuthority> {
  const text = renderScript("services/registry/scripts/read-authority.sh");
  const place = { context, pool, host: required(host, "the CA's host") };
  const output = await readFromHost(place, { title: "reading the registry's CA", text });
  const [certificate = "", key = ""] = output.split("\0");
  return { certificate, key };
}

/** Every master keeps the registry's CA, so any one of them is enough to add a host. A new cluster gets a new one. */
export async function findAuthority(step: Step): Promise<StepOutputs> {
  const { command, context } = step;
  if (!hasOwnAuthority(step.registry) || command.inputs[OUTPUTS.registryAuthority]) return {};
  const remember = async (authority: CertificateAuthority): Promise<StepOutputs> => ({
    [OUTPUTS.registryAuthority]: await context.vault.put(command.pool, certificateAuthorityCodec, authority),
  });
  const errors: unknown[] = [];
  let clusterExists = false;
  for (const host of command.gateways) {
    clusterExists ||= host.nodeName !== "";
    const authority = await readAuthority(context, command.pool, { host }).catch(
      (error: unknown) => void errors.push(error),
    );
    if (authority?.key) return remember(authority);
  }
  if (errors.length > 0) throw errors[0];
  if (!clusterExists || INPUT.adopts.read(step))
    return remember(await createAuthority("Slipway registry CA", command.cluster));
  throw failed({
    code: "REGISTRY_CA_MISSING",
    message: "no master has the registry's CA",
    next: "put registry-ca.crt and registry-ca.key back in /var/lib/slipway on one master",
  });
}

/** Returns the CA that `findAuthority` found in an earlier step. */
export async function authorityOf(step: Step): Promise<CertificateAuthority | undefined> {
  if (!hasOwnAuthority(step.registry)) return undefined;
  const reference = required(step.command.inputs[OUTPUTS.registryAuthority], "the registry's CA");
  return step.context.vault.get(certificateAuthorityCodec, reference);
}
