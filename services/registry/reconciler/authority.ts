import { certificateAuthorityCodec } from "../../../lib/contracts/codecs.js";
import { required } from "../../../lib/contracts/format-version.js";
import type { CertificateAuthority, Host, RegistrySpec } from "../../../lib/contracts/types.js";
import { failed } from "../../../lib/errors/slipway-error.js";
import { renderScript } from "../../../lib/host-script/render-script.js";
import { OUTPUTS } from "../../../lib/steps/phases.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import { createAuthority } from "./certificates.js";

const hasOwnAuthority = ({ external, insecure }: RegistrySpec): boolean => !external && !insecure;

async function readAuthority(step: Step, host: Host): Promise<CertificateAuthority | undefined> {
  const text = renderScript("services/registry/scripts/read-authority.sh", { rootfs: step.recipe.rootfs });
  const [certificate, key] = (await step.read({ title: "reading the registry's CA", text }, host)).split("\0");
  return certificate && key ? { certificate, key } : undefined;
}

/** Every master keeps the registry's CA, so any one of them is enough to add a host. A new cluster gets a new one. */
export async function findAuthority(step: Step): Promise<StepOutputs> {
  if (!hasOwnAuthority(step.registry)) return {};
  const { command, context } = step;
  const remember = async (authority: CertificateAuthority): Promise<StepOutputs> => ({
    [OUTPUTS.registryAuthority]: await context.vault.put(command.pool, certificateAuthorityCodec, authority),
  });
  const errors: unknown[] = [];
  let clusterExists = false;
  for (const host of command.gateways) {
    clusterExists ||= host.nodeName !== "";
    const authority = await readAuthority(step, host).catch((error: unknown) => void errors.push(error));
    if (authority) return remember(authority);
  }
  if (errors.length > 0) throw errors[0];
  if (!clusterExists) return remember(await createAuthority(command.cluster));
  throw failed({
    code: "REGISTRY_CA_MISSING",
    message: `no master has the registry's CA in ${step.recipe.rootfs}/certs`,
    next: "restore slipway-ca.crt and slipway-ca.key there on one master",
  });
}

/** What `findAuthority` found, for the steps after it. */
export async function authorityOf(step: Step): Promise<CertificateAuthority | undefined> {
  if (!hasOwnAuthority(step.registry)) return undefined;
  const reference = required(step.command.inputs[OUTPUTS.registryAuthority], "the registry's CA");
  return step.context.vault.get(certificateAuthorityCodec, reference);
}
