import { hostAccessCodec, hostCodec } from "../../../lib/contracts/codecs.js";
import type { ClusterSpec, Host, HostSpec } from "../../../lib/contracts/types.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
/** The host as an agent needs it, to log in outside any plan. */
export async function withAccess(
  { vault }: ServiceContext,
  { agentPool }: ClusterSpec,
  { address, ssh, env }: HostSpec,
): Promise<Host> {
  return hostCodec.create({ address, accessRef: await vault.put(agentPool, hostAccessCodec, { ssh, env }) });
}
