import { runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Change, Host, Problem, Stage, VirtualIpState } from "../../../lib/contracts/types.js";
import { problem } from "../../../lib/errors.js";
import { virtualIpDigest } from "../../../lib/hosts/virtual-ip.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { addressesOf, factsAt } from "../cluster/observed.js";
import { keepalivedHosts } from "../cluster/virtual-ip.js";
import type { PlanSurroundings } from "./cluster-network.js";
import { change, type Draft } from "./draft.js";
import { NO_CLUSTER, type Rules, stagesFor } from "./stage.js";

type SetUp = Omit<VirtualIpState, "isHeld">;

/** Whether this is the first stage of a leaving master after its drain. With an external etcd, that is a second check. */
const beginsDeparture = ({ phase, waitFor }: Stage): boolean =>
  phase === "leave-etcd" || (phase === "safety-check" && waitFor.includes("drain"));

/** Plans the steps for keepalived. Its stages must be asked for in the order in which they run. */
class VirtualIpWork {
  /** What each host was seen to have. */
  private readonly seen: ReadonlyMap<string, SetUp>;
  /** What each host has once the stages that are planned so far have run. */
  private readonly planned: Map<string, SetUp>;
  /** The masters once the plan has run, whether they answer or not. */
  private readonly masters: string[];

  constructor(
    private readonly draft: Draft,
    private readonly surroundings: PlanSurroundings,
    private readonly address: string,
  ) {
    const { plan, recipe } = draft;
    this.seen = keepalivedHosts(recipe.cluster, surroundings.observed);
    this.planned = new Map(this.seen);
    this.masters = surroundings.network.masters.filter(
      (master) => address && !plan.leavingHosts.includes(master) && isMaster(plan.hosts[master] ?? { roles: [] }),
    );
  }

  /** An address that is no longer wanted goes first, before any firewall stops letting VRRP through. */
  plan(): Draft["plan"] {
    const { plan } = this.draft;
    const unwanted = [...this.seen.keys()].filter((host) => !this.masters.includes(host));
    const endsService = (stage: Stage): boolean =>
      this.address !== "" && beginsDeparture(stage) && stage.hosts.some((host) => unwanted.includes(host));
    const departing = plan.stages.filter(endsService).flatMap(({ hosts }) => hosts);
    // The clean-up of any other host that leaves removes its keepalived.
    const dropped = unwanted.filter(
      (host) => !departing.includes(host) && !(this.address && plan.leavingHosts.includes(host)),
    );
    const lastJoin = plan.stages.findLastIndex(({ phase }) => phase === "join-master");
    const stages = [
      ...this.remove(dropped, { barrier: true }),
      ...plan.stages.flatMap((stage, index) =>
        endsService(stage) ? [...this.retire(stage.hosts, index > lastJoin), stage] : [stage],
      ),
      ...this.setUp(this.masters),
    ];
    const touched = new Set(stages.flatMap(({ phase, hosts }) => (phase === "virtual-ip" ? hosts : [])));
    const changes = [...touched].flatMap((host) => this.describe(host));
    const isChecked = this.masters.some((master) => touched.has(master));
    return {
      ...plan,
      stages: [...stages, ...(isChecked ? this.check() : [])],
      changes: [...plan.changes, ...changes],
      warnings: [...plan.warnings, ...(touched.size > 0 ? this.warnOfMissedMasters() : [])],
    };
  }

  /** A master that has left etcd never has a ready API server again, and so needs no warning. */
  private warnOfMissedMasters(): Problem[] {
    const [{ plan, recipe }, { network, observed }] = [this.draft, this.surroundings];
    const missed = network.masters.filter((host) => this.seen.size > 0 && !factsAt(observed, host));
    return missed.flatMap((host) => {
      const leaves = plan.leavingHosts.includes(host);
      if (leaves && runsEtcd(recipe)) return [];
      return problem({
        code: "VIRTUAL_IP_MISSED",
        host,
        message:
          "this master's keepalived cannot be updated, so it may take its virtual IP whether or not another master has it",
        next: leaves ? "keep the host off until it is cleaned" : "once the host is back, run `slipway apply -f FILE`",
      });
    });
  }

  /** A master gives the address up while its API server still works. If it has no successor yet, it gets them first. */
  private retire(leaving: string[], haveAllJoined: boolean): Stage[] {
    const holders = leaving.filter((host) => this.planned.has(host));
    const hasSuccessor = this.masters.some((master) => this.planned.has(master));
    return [
      ...(hasSuccessor || !haveAllJoined ? [] : this.setUp([...this.masters, ...holders])),
      ...this.remove(holders, { waitFor: ["drain"] }),
    ];
  }

  /** The masters that run keepalived learn of a new one before it starts. Hearing none of them, it would take the address. */
  private setUp(masters: string[]): Stage[] {
    const group = { address: this.address, masters: masters.toSorted() };
    const digestFor = (host: string): string => virtualIpDigest(this.draft.recipe, group, host);
    const outdated = this.reachable(masters).filter((host) => this.planned.get(host)?.settings !== digestFor(host));
    const isInGroup = (host: string): boolean =>
      this.planned.get(host)?.address === this.address && this.planned.get(host)?.ownAddress === host;
    const [known, added] = [outdated.filter(isInGroup), outdated.filter((host) => !isInGroup(host))];
    for (const host of outdated)
      this.planned.set(host, { address: this.address, ownAddress: host, settings: digestFor(host) });
    const rules = { barrier: true, inputs: INPUT.virtualIp.write(group) };
    return [
      ...this.each(known, { ...rules, atOnce: 1 }),
      ...this.each(added, { ...rules, needsCleanRun: known.length > 0 }),
    ];
  }

  private remove(hosts: string[], rules: Rules): Stage[] {
    for (const host of hosts) this.planned.delete(host);
    return this.each(hosts, { ...rules, inputs: INPUT.virtualIp.write({ address: "", masters: [] }) });
  }

  private check(): Stage[] {
    const topology = { ...NO_CLUSTER, gateways: this.reachable(this.masters) };
    const inputs = INPUT.virtualIp.write({ address: this.address, masters: this.masters });
    return stagesFor(this.draft.recipe, topology).once("check-virtual-ip", { barrier: true, inputs });
  }

  private describe(host: string): Change[] {
    const [before, after] = [this.seen.get(host), this.planned.get(host)];
    const said = (detail: string): Change[] => [change("virtual-ip", { address: host }, detail)];
    if (!after) return before ? said(`keepalived is removed, and gives up ${before.address}`) : [];
    if (!before) return said(`keepalived is set up to hold ${after.address} while this API server is ready`);
    if (before.address !== after.address) return said(`${after.address} replaces ${before.address}`);
    return said(before.settings ? "keepalived gets the current masters and settings" : "keepalived is set up again");
  }

  private reachable(hosts: string[]): string[] {
    const { observed, arriving } = this.surroundings;
    const isOurs = (host: string): boolean => {
      const { owner, joined } = factsAt(observed, host) ?? {};
      return Boolean(joined) && owner?.clusterId === this.draft.plan.clusterId;
    };
    return hosts.filter((host) => isOurs(host) || this.seen.has(host) || addressesOf(arriving).includes(host));
  }

  private each(addresses: string[], rules: Rules): Stage[] {
    const hosts = addresses.flatMap((address): Host | [] => this.draft.plan.hosts[address] ?? []);
    return stagesFor(this.draft.recipe, NO_CLUSTER).each("virtual-ip", hosts, rules);
  }
}

/**
 * Adds the steps for the virtual IP to a workflow's plan. A workflow that does not set the address still keeps it right
 * when masters join or leave, or get other programs. A plan for a cluster without one stays as it is.
 */
export function withVirtualIp(draft: Draft, surroundings: PlanSurroundings): Draft {
  const { traits, network, arriving } = surroundings;
  const address = draft.recipe.api?.virtualIp ?? "";
  const mastersChange =
    arriving.some(isMaster) || network.masters.some((each) => draft.plan.leavingHosts.includes(each));
  const getsImage = draft.plan.stages.some(({ phase }) => phase === "end-upgrade");
  const keepsItRight = (mastersChange || getsImage) && address !== "" && network.virtualIp === address;
  if (traits.includes("deletesCluster") || !(traits.includes("setsVirtualIp") || keepsItRight)) return draft;
  return { ...draft, plan: new VirtualIpWork(draft, surroundings, address).plan() };
}
