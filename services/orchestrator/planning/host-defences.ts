import { isMaster } from "../../../lib/cluster/node-settings.js";
import { hasTrait } from "../../../lib/contracts/phases.js";
import type { Change, ClusterNetwork, Host, HostFacts, Problem, Recipe, Stage } from "../../../lib/contracts/types.js";
import { problem } from "../../../lib/errors.js";
import { firewallDigest, firewallRulesFor, managedFirewalls } from "../../../lib/hosts/firewall-rules.js";
import { chosenSelinux, enforcesSelinux, selinuxSetting } from "../../../lib/hosts/host-changes.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { addressesOf, factsAt, gatewaysOf, type Observed } from "../cluster/observed.js";
import { hostsInPhasesWith, hostsOf, type PlanSurroundings } from "./cluster-network.js";
import { change, type Draft, inOrder, type Work } from "./draft.js";
import { firewallChanges } from "./settings/kinds.js";
import { NO_CLUSTER, type Rules, stagesFor } from "./stage.js";

/** Plans the steps for firewalls and SELinux. */
class DefenceWork {
  private readonly recipe: Recipe;
  private readonly observed: Observed;
  /** The hosts that the plan joins or adopts, and those that it cleans. A spare host may be both. */
  private readonly arriving: Host[];
  private readonly released: Host[];
  /** The other members that were looked at. */
  private readonly present: Host[];
  private readonly grown: ClusterNetwork;
  private readonly final: ClusterNetwork;

  constructor(
    private readonly draft: Draft,
    private readonly surroundings: PlanSurroundings,
  ) {
    const { plan, recipe } = draft;
    const { traits } = surroundings;
    this.recipe = recipe;
    this.observed = surroundings.observed;
    this.arriving = surroundings.arriving;
    this.released = hostsInPhasesWith(draft, "releasesHost");
    this.grown = surroundings.network;
    const arriving = new Set(addressesOf(this.arriving));
    const returning = new Set(addressesOf(draft.hostsReturning ?? []));
    const gone = new Set([...addressesOf(this.released), ...plan.leavingHosts].filter((each) => !returning.has(each)));
    const isDemoted = (address: string): boolean =>
      returning.has(address) && !isMaster(plan.hosts[address] ?? { roles: [] });
    const staying = (addresses: string[]): string[] => addresses.filter((address) => !gone.has(address));
    this.final = {
      ...this.grown,
      members: staying(this.grown.members),
      masters: staying(this.grown.masters).filter((each) => !isDemoted(each)),
    };
    const membersChange = arriving.size + gone.size > 0 && !traits.includes("deletesCluster");
    const reconciles = membersChange || traits.includes("repairsDefences");
    this.present = (reconciles ? this.grown.members : [])
      .flatMap((address) => (arriving.has(address) && !isDemoted(address) ? [] : (plan.hosts[address] ?? [])))
      .filter((host) => this.factsOf(host)?.owner?.clusterId === plan.clusterId);
  }

  /** Members admit a new host before it connects to them, and shut out a leaving one only after it has gone. */
  plan(): Draft["plan"] {
    const { plan } = this.draft;
    const [first, last] = [this.updateMembers(), this.shutOutDeparted()];
    const stages = plan.stages.flatMap((stage) => [
      ...this.restoreBefore(stage),
      stage,
      ...this.prepareAfter(stage),
      ...this.turnOnAfter(stage),
    ]);
    const updates = new Map([...first.changes, ...last.changes].map((each) => [`${each.action} ${each.host}`, each]));
    return {
      ...plan,
      stages: [...first.stages, ...stages, ...last.stages],
      rollback: plan.rollback.flatMap((stage) => [...this.restoreBefore(stage), stage]),
      changes: [...plan.changes, ...this.describeArrivals(), ...updates.values(), ...this.describeDepartures()],
      warnings: [...plan.warnings, ...this.warnOfStoppedFirewalld()],
    };
  }

  private updateMembers(): Work {
    const { live } = this.observed;
    const firewalled = this.present.filter((host) => this.hasFirewall(host));
    // The mark on the Node is how a later plan knows that it must log in to this host.
    const unmarked = firewalled.filter(
      ({ address }) => this.observed.hosts.get(address)?.node?.record?.hasFirewall === false,
    );
    const wantedRules = (host: Host): string =>
      firewallDigest(this.recipe, firewallRulesFor(this.recipe, this.grown, host));
    const isOutdated = (host: Host): boolean =>
      unmarked.includes(host) || firewallChanges(wantedRules(host), this.factsOf(host)).length > 0;
    const outdated = firewalled.filter(isOutdated);
    const repairsSelinux = ({ address }: Host): boolean =>
      chosenSelinux(this.recipe, address) === "permissive" && this.surroundings.traits.includes("repairsDefences");
    const enforcing = this.present.filter((host) => repairsSelinux(host) && enforcesSelinux(this.factsOf(host)));
    const gateways = live ? addressesOf(gatewaysOf(this.recipe.cluster, this.observed)) : [];
    const { each } = stagesFor(this.recipe, { ...NO_CLUSTER, gateways });
    return inOrder(
      {
        stages: [...this.open(outdated, this.grown, { barrier: true }), ...each("node-settings", unmarked)],
        changes: outdated.map((host) => this.describeOpening(host)),
      },
      { stages: each("selinux", enforcing), changes: enforcing.map((host) => this.describeSelinux(host)) },
    );
  }

  private shutOutDeparted(): Work {
    const staying = new Set(this.final.members);
    const shrinks = this.grown.members.length > staying.size || this.grown.masters.length > this.final.masters.length;
    const hosts = [...new Set([...this.present, ...this.arriving])].filter(
      (host) => shrinks && staying.has(host.address) && this.hasFirewall(host),
    );
    // After a failure, a host that was to leave may still be a member.
    const stages = this.open(hosts, this.final, { barrier: true, needsCleanRun: true });
    const described = hosts.filter((host) => !this.arriving.includes(host));
    return { stages, changes: described.map((host) => this.describeOpening(host)) };
  }

  private prepareAfter(stage: Stage): Stage[] {
    if (!hasTrait(stage.phase, "claimsHost")) return [];
    const topology = stage.topology ?? NO_CLUSTER;
    const { each } = stagesFor(this.recipe, topology);
    const hosts = hostsOf(this.draft, stage);
    const mastersHaveFirewalls = topology.gateways.some((address) => this.hasFirewall({ address }));
    const checks = stage.phase === "preflight" && !this.surroundings.desired.waivedChecks.includes("firewall");
    const toCheck = hosts.filter(
      (host) => checks && !this.factsOf(host)?.joined && (mastersHaveFirewalls || this.hasFirewall(host)),
    );
    const [firewalled, enforcing] = [
      hosts.filter((host) => this.hasFirewall(host)),
      hosts.filter((host) => this.becomesPermissive(host)),
    ];
    return [
      ...this.open(firewalled, this.grown),
      ...each("check-ports", toCheck, { waitFor: ["firewall"] }),
      ...each("selinux", enforcing),
    ];
  }

  /** The init-kube.sh of sealer's own images always turns the firewall off, so it is turned on again afterwards. */
  private turnOnAfter(stage: Stage): Stage[] {
    if (!this.recipe.turnsFirewallOff || !hasTrait(stage.phase, "runsInitKube")) return [];
    const running = (host: Host): string =>
      managedFirewalls(this.factsOf(host), this.recipe)
        .filter((name) => this.factsOf(host)?.defences?.runningFirewalls.includes(name))
        .join();
    const hosts = hostsOf(this.draft, stage).filter(running);
    return [...new Set(hosts.map(running))].flatMap((names) =>
      this.open(
        hosts.filter((host) => running(host) === names),
        this.grown,
        { followsThrough: true, inputs: INPUT.firewallsToTurnOn.write(names.split(",")) },
      ),
    );
  }

  /** The new stage takes the rules of `release-host`, so that it runs exactly when that one does. */
  private restoreBefore(stage: Stage): Stage[] {
    if (!hasTrait(stage.phase, "releasesHost")) return [];
    const hosts = hostsOf(this.draft, stage).filter((host) => this.hasOpenPorts(host) || this.isMadePermissive(host));
    return hosts.length > 0 ? [{ ...stage, phase: "restore-defences", hosts: addressesOf(hosts) }] : [];
  }

  private open(hosts: Host[], network: ClusterNetwork, rules: Rules = {}): Stage[] {
    if (hosts.length === 0) return [];
    const inputs = { ...rules.inputs, ...INPUT.network.write(network) };
    return stagesFor(this.recipe, NO_CLUSTER).each("firewall", hosts, { ...rules, inputs });
  }

  private describeOpening(host: Host): Change {
    const facts = this.factsOf(host);
    const firewalls = managedFirewalls(facts, this.recipe).join(" and ");
    if (facts?.defences?.firewallRules)
      return change(
        "open-ports",
        host,
        `in ${firewalls}, the cluster's rules and its list of hosts are brought up to date`,
      );
    const { fromAnyone, fromMembers, fromMasters } = firewallRulesFor(this.recipe, this.grown, host);
    const openings = [
      `TCP ${fromAnyone.tcp.join(", ")} and UDP ${fromAnyone.udp.join(", ")} to anyone`,
      `TCP ${fromMembers.tcp.join(", ")} and UDP ${fromMembers.udp.join(", ")} to members`,
      ...(isMaster(host) ? [`TCP ${fromMasters.tcp.join(", ")} to masters`] : []),
      ...(isMaster(host) && this.grown.virtualIp ? ["VRRP to masters"] : []),
    ];
    const detail = `${firewalls} forwards pods' traffic, and opens ${openings.join("; ")}; until the host leaves`;
    return change("open-ports", host, detail);
  }

  private describeSelinux(host: Host): Change {
    return change("prepare-host", host, "SELinux becomes permissive, until the host leaves");
  }

  private describeArrivals(): Change[] {
    return this.arriving.flatMap((host) => [
      ...(this.hasFirewall(host) ? [this.describeOpening(host)] : []),
      ...(this.becomesPermissive(host) ? [this.describeSelinux(host)] : []),
    ]);
  }

  private describeDepartures(): Change[] {
    return this.released.flatMap((host) => [
      ...(this.hasOpenPorts(host)
        ? [change("close-ports", host, "the cluster's rules are taken out of its firewall")]
        : []),
      ...(this.isMadePermissive(host) ? [change("restore-host", host, "SELinux becomes enforcing again")] : []),
    ]);
  }

  /** Slipway does not start firewalld, since the owner's workloads may by now depend on ports that it would close. */
  private warnOfStoppedFirewalld(): Problem[] {
    return this.present
      .filter((host) => this.hasFirewall(host) && this.factsOf(host)?.defences?.firewalldTurnedOff)
      .map(({ address }) =>
        problem({
          code: "FIREWALLD_OFF",
          host: address,
          message: "an earlier Slipway turned firewalld off when this host joined",
          next: "once `slipway apply` has written the cluster's rules, run `systemctl enable --now firewalld` there",
        }),
      );
  }

  /** An adopted or restored node that runs already is left as it is. */
  private becomesPermissive(host: Host): boolean {
    const facts = this.factsOf(host);
    const state = this.observed.live?.state ?? this.draft.restoredState;
    const returns = addressesOf(this.draft.hostsReturning ?? []).includes(host.address);
    const joins = !this.surroundings.traits.includes("adoptsHosts") && (!facts?.joined || returns);
    // A host gets its enforcing mode back as it leaves.
    const enforces = enforcesSelinux(facts) || (returns && Boolean(facts?.defences?.madePermissive));
    return joins && enforces && selinuxSetting(this.recipe, host.address, state) === "permissive";
  }

  private isMadePermissive(host: Host): boolean {
    const isChangedNow = this.becomesPermissive(host) && this.arriving.includes(host);
    return isChangedNow || Boolean(this.factsOf(host)?.defences?.madePermissive);
  }

  private hasOpenPorts(host: Host): boolean {
    const isOpenedNow = this.hasFirewall(host) && (this.arriving.includes(host) || this.present.includes(host));
    return isOpenedNow || Boolean(this.factsOf(host)?.defences?.firewallRules);
  }

  private hasFirewall(host: Pick<Host, "address">): boolean {
    return managedFirewalls(this.factsOf(host), this.recipe).length > 0;
  }

  private factsOf({ address }: Pick<Host, "address">): HostFacts | undefined {
    return factsAt(this.observed, address);
  }
}

/**
 * Adds the steps for firewalls and SELinux to any workflow's plan, around the stages that claim and release hosts.
 * A plan for hosts that have neither stays as it is.
 */
export function withHostDefences(draft: Draft, surroundings: PlanSurroundings): Draft {
  return { ...draft, plan: new DefenceWork(draft, surroundings).plan() };
}
