import { isNodeName, nodeNameOf } from "../../../lib/cluster/node-settings.js";
import { failed } from "../../../lib/errors.js";
import {
  type NetworkSettings,
  ownNames,
  renderEnsureHostNetwork,
  renderRemoveHostNetwork,
} from "../../../lib/hosts/host-network.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { show } from "../../../lib/messages.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";

export async function ensureHostname(step: Step): Promise<void> {
  const { hostname: name, address } = step.host;
  const text = renderScript("services/host-agent/scripts/set-hostname.sh", { name, address });
  await step.change({ title: "setting the host name", text });
}

/** Hooks may have renamed hosts. Each host claims its name, since two hosts with one name would share a Node. */
export async function checkName(step: Step): Promise<void> {
  const { command, context, host, recipe } = step;
  const hostname = (await step.read({ title: "reading the host name", text: "uname -n" })).trim();
  const name = nodeNameOf(recipe.env, host.address, hostname);
  const next = "fix the hook that names the hosts, or name them with a HOSTNAME plugin";
  if (!isNodeName(name)) {
    throw failed({
      code: "INVALID_NODE_NAME",
      message: `after the hooks ran, the host is named ${show(name)}, which is not a valid Node name`,
      next,
    });
  }
  const own = { address: host.address, attempt: `${command.operation}.${command.round}` };
  let owner = own.address;
  await context.records.nodeNames(command.pool).update(`${command.clusterId} ${name}`, async (claim) => {
    const kept = claim?.attempt === own.attempt ? claim : own;
    owner = kept.address;
    return kept;
  });
  if (owner === host.address) return;
  throw failed({
    code: "DUPLICATE_NODE_NAME",
    message: `after the hooks, ${owner} has the same host name, ${name}`,
    next,
  });
}

/**
 * Writes the host aliases, and installs the service that keeps /etc/hosts, the pods' resolver file and no_proxy
 * current.
 */
export async function ensureHostAliases(step: Step): Promise<void> {
  const { command, host, recipe } = step;
  const settings: NetworkSettings = {
    // These defaults apply to a plan from an earlier release, which has no settings.
    ...{ exemptions: [...ownNames(recipe), ...command.masters], nameServers: [] },
    ...{ containerdRestarts: [], kubeletRestarts: [] },
    ...INPUT.hostNetwork.read(step),
  };
  await step.change({
    title: "setting up names and the resolver",
    text: renderEnsureHostNetwork(recipe, host, settings),
  });
}

export async function removeHostAliases(step: Step): Promise<void> {
  await step.change({ title: "putting back names and the resolver", text: renderRemoveHostNetwork() });
}
