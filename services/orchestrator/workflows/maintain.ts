import { canSpareMaster, hasEtcdMember, runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { isMaster, isUnderMaintenance } from "../../../lib/cluster/node-settings.js";
import { batchSize } from "../../../lib/cluster/rollout-policy.js";
import type { Phase } from "../../../lib/contracts/phases.js";
import type {
  DrainSettings,
  Host,
  HostSelection,
  LiveCluster,
  MaintainRequest,
  Recipe,
  Stage,
  Topology,
} from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { required } from "../../../lib/errors.js";
import { commandShown, secretsOf } from "../../../lib/secrets/scrub.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { commandLine } from "../../../lib/shell.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { type DesiredCluster, keepingMembers, policyFor, withPolicy } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import { addressesOf, gatewaysOf, type Observed, type SeenHost } from "../cluster/observed.js";
import { INSTALL_UNFINISHED } from "../cluster/problems.js";
import { wholeCluster } from "../cluster/read-cluster.js";
import { isNarrowed, selectHosts } from "../cluster/select-hosts.js";
import { checkNoUpgrade, checkObservable, identifyCluster } from "../planning/check-cluster.js";
import { batchesOfNodes, change, type Draft, everyHostAsItIs, hostAsItIs, SAME_MEMBERS } from "../planning/draft.js";
import { describeDrain } from "../planning/remove-hosts.js";
import { ALONE, around, drainRules, NO_CLUSTER, stagesFor, TO_THE_END, VITAL } from "../planning/stage.js";
import { members, type Workflow } from "../planning/workflow.js";

interface MaintenanceTerms extends DesiredCluster {
  selection: HostSelection | undefined;
  maintenance: { script: string; reboot: boolean; startOver: boolean };
}

/** Drains the chosen nodes one batch at a time, and runs a command on them, reboots them, or both. */
export const maintain: Workflow<"maintain", MaintenanceTerms> = {
  call: "maintain",
  name: "maintain",
  role: "administer",
  read,
  observes: { api: true, hosts: members, replicas: true },
  plan: planMaintenance,
};

async function read(context: ServiceContext, request: MaintainRequest): Promise<MaintenanceTerms> {
  const { command, reboot, startOver, hosts: selection, policy } = request;
  const script = reboot && command.length === 0 ? "" : commandLine(command);
  const desired = withPolicy(keepingMembers(await wholeCluster(context, request)), policy);
  return { ...desired, selection, maintenance: { script, reboot, startOver } };
}

/** A node that an earlier run left in mid-turn need not be Ready, since finishing its turn is what repairs it. */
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

/** Continues an unfinished run of the same command, which it finds by the annotations on the Nodes. */
function planMaintenance(terms: MaintenanceTerms, observed: Observed): Draft {
  const findings = new Findings(terms);
  const clusterId = identifyCluster(terms, observed, findings);
  checkObservable(terms, observed, findings);
  findings.throwIfAny();
  const [live, recipe] = [required(observed.live, "the cluster"), required(terms.recipe, "the recipe")];
  if (live.state) checkNoUpgrade(live.state, findings);
  else findings.refuse(INSTALL_UNFINISHED);

  const { script, reboot, startOver } = terms.maintenance;
  // The key is a digest, since it shows on the Nodes and the command may hold a password.
  const key = digestOf([script, reboot]).slice(0, 8);
  const nodes = [...observed.hosts.values()].filter(({ node }) => node?.record);
  const choices = nodes.map((seen) => ({ ...seen.spec, roles: seen.node?.record?.roles ?? [], seen }));
  const chosen = selectHosts(choices, terms.selection).map(({ seen }) => seen);
  const marks = live.nodes.flatMap(({ maintenance }) => (maintenance?.key === key ? maintenance : []));
  // After a --start-over that was itself interrupted, the later run is the one with a node in mid-turn.
  const earlier = startOver ? undefined : (marks.find(({ done }) => !done) ?? marks[0]);
  const asked = digestOf(terms.selection ?? {}).slice(0, 8);
  const { run = "", selection = asked } = earlier ?? {};
  const endsRun = selection === asked || !isNarrowed(terms.selection);
  const masters = runsEtcd(recipe) ? live.etcdMembers : live.nodes.filter(({ controlPlane }) => controlPlane);
  const keepsQuorum = canSpareMaster(recipe, addressesOf(masters));
  const due = chosen.filter(({ node }) => !(node?.maintenance?.done && node.maintenance.run === run));
  checkHosts(due, live, findings);
  findings.throwIfAny();

  if (run) {
    const message = `this run continues the operation ${run}, which has done ${chosen.length - due.length} of these hosts`;
    findings.warn({ code: "MAINTENANCE_RESUMED", message, next: "to do all of them again, give --start-over" });
  }
  if (reboot && !keepsQuorum && due.some(({ node }) => node?.controlPlane)) {
    const cause = runsEtcd(recipe) || masters.length < 2 ? "fewer than three masters" : "so few members of etcd";
    findings.warn({ code: "API_OUTAGE", message: `with ${cause}, the API is down while one reboots` });
  }

  const policy = policyFor(terms);
  const workers = nodes.filter(({ node }) => !node?.controlPlane);
  // Two workers of one batch could each have a member of an external etcd.
  const size = workers.some((host) => hasEtcdMember(recipe, hostAsItIs(host))) ? 1 : batchSize(policy, workers.length);
  const batches = [true, false].flatMap((isUnfinished) =>
    batchesOfNodes(due.filter(({ node }) => isUnderMaintenance(node) === isUnfinished).map(hostAsItIs), size),
  );
  const drain = live.nodes.length > 1 ? policy.drain : undefined;
  const shown = script && `run ${commandShown(script, secretsOf(terms.spec))}`;
  const detail = [drain && describeDrain(drain), shown, reboot && "reboot"].filter(Boolean).join("; ");
  const gateways = addressesOf(gatewaysOf(terms.spec.name, observed));
  const topology = { ...NO_CLUSTER, masters: gateways, gateways };
  const isChosen = new Set(addressesOf(chosen));
  const plan = {
    clusterId,
    changes: batches.flat().map((host) => change("maintain", host, detail)),
    warnings: findings.warnings,
    hosts: everyHostAsItIs(observed),
    stages: maintainHosts(recipe, topology, {
      batches,
      drain,
      runsCommand: script !== "",
      reboots: reboot,
      keepsQuorum,
      endsRun,
    }),
    inputs: INPUT.bystanders.write(
      addressesOf(live.nodes.filter(({ address, ready }) => !ready && !isChosen.has(address))),
    ),
    keepsRecord: true,
    ...SAME_MEMBERS,
  };
  return {
    plan,
    recipe,
    hostsToRecord: terms.spec.hosts,
    sealedInputs: { maintenance: { script, key, run, selection } },
  };
}

interface Maintenance {
  batches: Host[][];
  /** Undefined in a cluster of one node, whose pods have nowhere to go. */
  drain: DrainSettings | undefined;
  runsCommand: boolean;
  reboots: boolean;
  /** etcd has enough members to keep its quorum while one is down. */
  keepsQuorum: boolean;
  /** False while other hosts of the run are still to be done. */
  endsRun: boolean;
}

function maintainHosts(recipe: Recipe, topology: Topology, maintenance: Maintenance): Stage[] {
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
