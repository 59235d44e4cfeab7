import { KUBELET_PORT, portsCalledOnMaster } from "../../../lib/cluster/endpoints.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { probeRequestCodec } from "../../../lib/contracts/codecs.js";
import type { Endpoint, Host } from "../../../lib/contracts/types.js";
import { failed, type ProblemFields } from "../../../lib/errors.js";
import { firewallDigest, firewallRulesFor } from "../../../lib/hosts/firewall-rules.js";
import { keptHostSettings } from "../../../lib/hosts/host-changes.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { INPUT, OUTPUTS } from "../../../lib/steps/inputs.js";
import type { ScriptRunner, Step, StepOutputs } from "../../../lib/steps/step.js";
import { probeHostOverSsh } from "../observe/probe-host.js";
import { renderFirewalld } from "./render-firewalld.js";
import { renderUfwChains, renderUfwProfile } from "./render-ufw.js";

const scripts = (...names: string[]): string[] => names.map((name) => `services/host-agent/scripts/${name}`);
const FIREWALL_FUNCTIONS: string[] = scripts("read-defences.sh", "firewalld.sh", "ufw.sh");

export async function openFirewalls(step: Step): Promise<StepOutputs> {
  const { recipe, host } = step;
  const rules = firewallRulesFor(recipe, INPUT.network.read(step), host);
  const firewalld = renderFirewalld(rules);
  const text = renderScript([...FIREWALL_FUNCTIONS, ...scripts("open-firewalls.sh")], {
    kept: keptHostSettings(recipe).join(),
    turn_on: INPUT.firewallsToTurnOn.read(step),
    digest: firewallDigest(recipe, rules),
    firewalld_files: Object.entries(firewalld.files).flat(),
    firewalld_rules: firewalld.runtimeRules,
    pod_ranges: rules.podRanges,
    ufw_ipv4_chains: renderUfwChains(rules, false),
    ufw_ipv6_chains: renderUfwChains(rules, true),
    ufw_profile_text: renderUfwProfile(rules),
    own_addresses: rules.ownAddresses,
  });
  await step.change({ title: "opening the cluster's ports", text });
  return { [OUTPUTS.hasFirewall]: "true" };
}

/**
 * Preflight cannot probe through a closed firewalld or ufw, so a joining host's ports are checked after they are
 * opened.
 */
export async function checkPorts(step: Step, run: ScriptRunner): Promise<void> {
  const { recipe, host, command } = step;
  const endpoints = (address: string, ports: number[]): Endpoint[] => ports.map((port) => ({ address, port }));
  const probe = async (from: Host, targets: Endpoint[]): Promise<ProblemFields[]> => {
    const { blocked } = await probeHostOverSsh(run, command.pool, probeRequestCodec.create({ host: from, targets }));
    return [...new Set(blocked.map(({ address }) => address))].map((address) => {
      const ports = blocked.filter((each) => each.address === address).map(({ port }) => port);
      return {
        check: "firewall",
        code: "PORT_BLOCKED",
        message: `${from.address} cannot reach ${address} on ${ports.sort((a, b) => a - b).join(", ")}, although Slipway has opened firewalld and ufw`,
        next: "open these TCP ports in the hosts' other packet filters, and in the network between them",
      };
    });
  };
  // Only the masters that answered at planning time are probed, so that a dead master cannot keep a host from joining.
  const masters = command.gateways.filter(({ address }) => address !== host.address);
  const outgoing = masters.flatMap(({ address }) => endpoints(address, portsCalledOnMaster(recipe, isMaster(host))));
  const incoming = endpoints(host.address, isMaster(host) ? portsCalledOnMaster(recipe, true) : [KUBELET_PORT]);
  const callers = isMaster(host) ? masters : masters.slice(0, 1);
  const found = await Promise.all([probe(host, outgoing), ...callers.map((master) => probe(master, incoming))]);
  if (found.flat().length > 0) throw failed(...found.flat());
}

export async function makeSelinuxPermissive(step: Step): Promise<void> {
  await step.change({ title: "making SELinux permissive", text: renderScript(scripts("make-selinux-permissive.sh")) });
}

export async function restoreDefences(step: Step): Promise<void> {
  const text = renderScript([...FIREWALL_FUNCTIONS, ...scripts("restore-defences.sh")]);
  await step.change({ title: "putting the firewall and SELinux back", text });
}
