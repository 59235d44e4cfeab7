import { isNodeName, nodeNameOf } from "../../../../lib/cluster/node-settings.js";
import { show } from "../../../../lib/messages.js";
import type { DesiredCluster } from "../desired-cluster.js";
import type { Findings } from "../findings.js";
import { addressesOf, factsOf, type Observed, type SeenHost } from "../observed.js";

const NEXT = "rename the host, name it with a HOSTNAME plugin, or set the env entry UseIPasNodeName=true";

/** Checks the Node names that the hosts will have once HOSTNAME plugins and UseIPasNodeName are applied. */
export function checkNodeNames(
  desired: DesiredCluster,
  observed: Observed,
  sorted: { dead: SeenHost[]; joining: SeenHost[] },
  findings: Findings,
): void {
  const env = desired.recipe?.env ?? desired.spec.env;
  const freed = new Set(addressesOf(sorted.dead));
  const nodes = (observed.live?.nodes ?? []).filter(({ address }) => !freed.has(address));
  const owners = new Map(nodes.map(({ name, address }) => [name, address]));
  for (const host of sorted.joining) {
    const facts = factsOf(host);
    if (!facts) continue;
    const name = nodeNameOf(
      env,
      host.address,
      (facts.joined ? facts.network?.pinnedName : host.spec.hostname) || facts.hostname,
    );
    const owner = owners.get(name) ?? host.address;
    owners.set(name, owner);
    const report = (code: string, message: string): void =>
      findings.unfit({ check: "names", code, host: host.address, message, next: NEXT });
    if (owner !== host.address) report("DUPLICATE_NODE_NAME", `${owner} has the same host name, ${name}`);
    else if (!isNodeName(name)) report("INVALID_NODE_NAME", `the host name ${show(name)} cannot be a Node's name`);
  }
  for (const { address, spec, node } of observed.hosts.values()) {
    if (!node || !spec.hostname || freed.has(address) || node.name === nodeNameOf(env, address, spec.hostname))
      continue;
    const message = `the host has joined as ${node.name}, so it is not renamed to ${spec.hostname}`;
    findings.warn({ code: "NO_EFFECT", host: address, message, next: "remove it from the cluster, then add it again" });
  }
}
