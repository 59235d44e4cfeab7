import { hostAccessCodec, hostCodec } from "../../../lib/contracts/codecs.js";
import type { ClusterSpec, Host, HostSpec } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";

/** Most hosts share a login, which is stored once. A spec lasts for one request, during which no sweep erases it. */
const storedFor = new WeakMap<ClusterSpec, Map<string, Promise<string>>>();

/** The host as an agent needs it, to log in outside any plan. */
export async function withAccess(
  { vault }: ServiceContext,
  spec: ClusterSpec,
  { address, ssh, env }: HostSpec,
): Promise<Host> {
  const [stored, key] = [storedFor.get(spec) ?? new Map<string, Promise<string>>(), digestOf([ssh, env])];
  const accessRef = stored.get(key) ?? vault.put(spec.agentPool, hostAccessCodec, { ssh, env });
  storedFor.set(spec, stored.set(key, accessRef));
  return hostCodec.create({ address, accessRef: await accessRef });
}
