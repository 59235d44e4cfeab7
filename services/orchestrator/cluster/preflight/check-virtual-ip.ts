import { isMaster } from "../../../../lib/cluster/node-settings.js";
import { type ProblemFields, problem, toFailure } from "../../../../lib/errors.js";
import { renderProbeVirtualIp } from "../../../../lib/hosts/virtual-ip.js";
import { readFromHost } from "../../../../lib/steps/step.js";
import type { DesiredCluster } from "../desired-cluster.js";
import type { Findings } from "../findings.js";
import { factsOf, type Observed, type SeenHost } from "../observed.js";
import { asHost, type Observer } from "../observer.js";
import { virtualIpInUse } from "../virtual-ip.js";

/** Turns what probe-virtual-ip.sh has printed on a master into problems. */
function problemsIn(output: string, address: string, host: string): ProblemFields[] {
  const one = (name: string): string | undefined => new RegExp(`^${name}=(.*)$`, "m").exec(output)?.[1];
  const [network, user, check] = [one("off-network"), one("user"), "virtual-ip"];
  const found = [
    one("lacks-curl") && {
      check: "tools",
      code: "TOOLS_MISSING",
      message: "the host lacks curl, which spec.api.virtualIp needs",
      next: "install it from its distribution",
    },
    network && {
      check,
      code: "VIRTUAL_IP_OFF_NETWORK",
      message: `the virtual IP ${address} is not a host's address in the network of this master, which has ${network}`,
      next: "choose an unused address of a network that all masters are on",
    },
    user && {
      check,
      code: "VIRTUAL_IP_IN_USE",
      message: `the virtual IP ${address} is in use: ${user}`,
      next: "choose an unused address, or take this one away from what has it",
    },
  ];
  return found.flatMap((each) => (each ? { ...each, host } : []));
}

/**
 * Asks the masters that are to get the virtual IP whether they could hold it. Unless `setsIt`, the plan only passes on
 * an address that the cluster has already.
 */
export async function probeVirtualIp(desired: DesiredCluster, observer: Observer, setsIt: boolean): Promise<void> {
  const [{ observed, context }, { name, agentPool: pool }] = [observer, desired.spec];
  const address = desired.recipe?.api?.virtualIp;
  const isNew = virtualIpInUse(name, observed, address) !== address;
  if (!address || (isNew && !setsIt)) return;
  const needsProbe = (host: SeenHost): boolean => {
    const { missingTools, virtualIp } = factsOf(host) ?? {};
    return missingTools?.length === 0 && (virtualIp?.address !== address || virtualIp.ownAddress !== host.address);
  };
  const probe = async (host: SeenHost): Promise<void> => {
    const script = { title: "checking the virtual IP", text: renderProbeVirtualIp(address, host.address, isNew) };
    // A failed probe is noted and not thrown, so that the other hosts' problems are still reported.
    host.virtualIpProblems = await readFromHost({ context, pool, host: asHost(host) }, script).then(
      (output) => problemsIn(output, address, host.address).map(problem),
      (error: unknown) => toFailure(error).problems,
    );
  };
  const masters = desired.listed.filter(isMaster).flatMap((master) => observed.hosts.get(master.address) ?? []);
  await Promise.all(masters.filter(needsProbe).map(probe));
}

export function checkVirtualIp({ hosts }: Observed, findings: Findings): void {
  const problems = [...hosts.values()].flatMap(({ virtualIpProblems = [] }) => virtualIpProblems);
  // Every master finds the same other machine.
  const isRepeated = ({ code }: ProblemFields, index: number): boolean =>
    code === "VIRTUAL_IP_IN_USE" && problems.findIndex((each) => each.code === code) < index;
  for (const each of problems.filter((found, index) => !isRepeated(found, index))) {
    if (each.check) findings.unfit(each);
    else findings.cannotObserve(each);
  }
}
