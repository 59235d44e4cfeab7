import { isMaster, isUnderMaintenance } from "../../../lib/cluster/node-settings.js";
import { batchSize } from "../../../lib/cluster/rollout-policy.js";
import type { Phase } from "../../../lib/contracts/phases.js";
import type { DrainSettings, Host, LiveCluster, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { required } from "../../../lib/format-version.js";
import { commandShown, secretsOf } from "../../../lib/secrets/secrets-of.js";
import { INPUTS } from "../../../lib/steps/inputs.js";
import { type Intent, policyFor } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import { gatewaysOf, type Observed, type SeenHost } from "../cluster/observed.js";
import { isNarrowed, selectHosts } from "../cluster/select-hosts.js";
import { checkNoUpgrade, checkObservable, INSTALL_UNFINISHED, identifyCluster } from "../planning/check-cluster.js";
import { addressesOf, batchesOfNodes, change, type Draft } from "../planning/draft.js";
import { ALONE, around, drainRules, NO_CLUSTER, stagesFor, TO_THE_END, VITAL } from "../planning/stage.js";
import { asPlanHost } from "./reconcile/sort-hosts.js";
import { describeDrain } from "./rollout/differences.js";

const QUORUM_WITH_ONE_DOWN = 3;

/** A node that an earlier run left is excused from being Ready: finishing its turn is what mends it. */
function checkHosts(due: SeenHost[], live: LiveCluster, findings: Findings): void {
  const refuse = (host: string, fault: string): void =>
    findings.refuse({
      code: "CLUSTER_UNHEALTHY",
      host,
      message: `no maintenance starts while ${fault}`,
      next: "see `slipway status`, or leave hosts out with --hosts; `slipway exec` needs no healthy node",
    });
  for (const { address, node, observation } of due) {
    if (observation?.error) findings.cannotLogIn(observation.error);
    else if (observation?.unreachable) refuse(address, `this host does not answer: ${observation.unreachable.message}`);
    else if (!node?.ready && !isUnderMaintenance(node)) refuse(address, "this Node is not Ready");
  }
  const masters = due.filter(({ node }) => node?.controlPlane);
  if (masters.length === 0) return;
  const unfinished = addressesOf(masters.filter(({ node }) => isUnderMaintenance(node)));
  for (const { address, healthy } of live.etcdMembers)
    if (!healthy && !unfinished.includes(address)) refuse(address, "this master's etcd member is unhealthy");
}

/** Carries on an unfinished run of the same command, by the marks that it left on the Nodes. */
export function planMaintenance(intent: Intent, observed: Observed): Draft {
  const findings = new Findings(intent);
  const clusterId = identifyCluster(intent, observed, findings);
  checkObservable(intent, observed, findings);
  findings.throwIfAny();
  const [live, recipe] = [required(observed.live, "the cluster"), required(intent.recipe, "the recipe")];
  if (live.state) checkNoUpgrade(live.state, findings);
  else findings.refuse(INSTALL_UNFINISHED);

  const { script, reboot, startOver } = required(intent.maintenance, "the command");
  // It shows on the Nodes, and the command may hold a password.
  const key = digestOf([script, reboot]).slice(0, 8);
  const members = [...observed.hosts.values()].filter(({ node }) => node?.record);
  const choices = members.map((seen) => ({ ...seen.spec, roles: seen.node?.record?.roles ?? [], seen }));
  const chosen = selectHosts(choices, intent.selection).map(({ seen }) => seen);
  const marks = live.nodes.flatMap(({ maintenance }) => (maintenance?.key === key ? maintenance : []));
  // After a start over that was itself stopped, the later run is the one with a node in mid-turn.
  const earlier = startOver ? undefined : (marks.find(({ done }) => !done) ?? marks[0]);
  const asked = digestOf(intent.selection ?? {}).slice(0, 8);
  const { run = "", selection = asked } = earlier ?? {};
  const endsRun = selection === asked || !isNarrowed(intent.selection);
  const keepsQuorum = live.etcdMembers.length >= QUORUM_WITH_ONE_DOWN;
  const due = chosen.filter(({ node }) => !(node?.maintenance?.done && node.maintenance.run === run));
  checkHosts(due, live, findings);
  findings.throwIfAny();

  if (run) {
    const message = `this carries on the operation ${run}, which has done ${chosen.length - due.length} of these hosts`;
    findings.warn({ code: "MAINTENANCE_RESUMED", message, next: "to do all of them anew, give --start-over" });
  }
  if (reboot && !keepsQuorum && due.some(({ node }) => node?.controlPlane))
    findings.warn({ code: "API_OUTAGE", message: "with fewer than three masters, the API is down while one reboots" });

  const policy = policyFor(intent);
  const size = batchSize(policy, members.filter(({ node }) => !node?.controlPlane).length);
  const planned = (hosts: SeenHost[]): Host[] => hosts.map((host) => asPlanHost(host, false));
  const batches = [true, false].flatMap((isUnfinished) =>
    batchesOfNodes(planned(due.filter(({ node }) => isUnderMaintenance(node) === isUnfinished)), size),
  );
  const drain = live.nodes.length > 1 ? policy.drain : undefined;
  const shown = script && `run ${commandShown(script, secretsOf(intent.spec))}`;
  const detail = [drain && describeDrain(drain), shown, reboot && "reboot"].filter(Boolean).join("; ");
  const gateways = addressesOf(gatewaysOf(intent.spec.name, observed));
  const topology = { ...NO_CLUSTER, masters: gateways, gateways };
  const isChosen = new Set(addressesOf(chosen));
  const plan = {
    clusterId,
    changes: batches.flat().map((host) => change("maintain", host, detail)),
    warnings: findings.warnings,
    hosts: Object.fromEntries(planned([...observed.hosts.values()]).map((host) => [host.address, host])),
    stages: maintainHosts(recipe, topology, {
      batches,
      drain,
      runsCommand: script !== "",
      reboots: reboot,
      keepsQuorum,
      endsRun,
    }),
    inputs: {
      [INPUTS.bystanders]: addressesOf(
        live.nodes.filter(({ address, ready }) => !ready && !isChosen.has(address)),
      ).join(),
    },
    keepsRecord: true,
    rollback: [],
    revertibleHosts: [],
    leavingHosts: [],
  };
  return { plan, recipe, hostsToRecord: intent.spec.hosts, maintenance: { script, key, run, selection } };
}

export interface Maintenance {
  batches: Host[][];
  /** Undefined for a node that is the whole cluster: its pods have nowhere to go. */
  drain: DrainSettings | undefined;
  runsCommand: boolean;
  reboots: boolean;
  /** etcd has members enough to outlast one of them. */
  keepsQuorum: boolean;
  /** False while other hosts of the run are still to be done. */
  endsRun: boolean;
}

export function maintainHosts(recipe: Recipe, topology: Topology, maintenance: Maintenance): Stage[] {
  const { batches, drain, runsCommand, reboots, keepsQuorum, endsRun } = maintenance;
  const turn = (batch: Host[]): Stage[] => {
    const { each } = stagesFor(recipe, around(topology, batch));
    const disturbing = (phase: Phase): Stage[] => [
      ...each("quorum-check", keepsQuorum ? batch.filter(isMaster) : [], TO_THE_END),
      ...each(phase, batch, TO_THE_END),
    ];
    return [
      each("begin-maintenance", batch, ALONE),
      drain ? each("drain", batch, { ...VITAL, ...drainRules(drain) }) : [],
      runsCommand ? disturbing("maintain") : [],
      reboots ? disturbing("reboot") : [],
      each("maintenance-gate", batch, TO_THE_END),
      each("uncordon", batch, TO_THE_END),
    ].flat();
  };
  return [...batches.flatMap(turn), ...(endsRun ? stagesFor(recipe, topology).once("end-maintenance", ALONE) : [])];
}
