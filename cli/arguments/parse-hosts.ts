import { badInput } from "../../lib/errors/slipway-error.js";
import type { HostFlags } from "./options.js";

/** Single addresses, each under one flag only. */
export async function parseHosts({ masters = [], nodes = [] }: HostFlags): Promise<Required<HostFlags>> {
  const { parseAddresses } = await import("../../lib/clusterfile/addresses.js");
  const { addresses, problems } = parseAddresses([...masters, ...nodes]);
  if (problems.length > 0) throw badInput(...problems);
  if (addresses.length === 0) {
    throw badInput({ code: "NO_HOSTS", message: "no host is named", next: "name hosts with --masters or --nodes" });
  }
  return { masters: parseAddresses(masters).addresses, nodes: parseAddresses(nodes).addresses };
}
