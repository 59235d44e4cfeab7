import { authorityFaults, CA_STAGES, type CaStage, isCaStage, stagesUpTo } from "../../../lib/cluster/authority.js";
import { type Document, isDocument, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { batchSize } from "../../../lib/cluster/rollout-policy.js";
import type {
  ApiClient,
  CertificateAuthority,
  ObservedAuthority,
  Recipe,
  RotateCaRequest,
  Topology,
} from "../../../lib/contracts/types.js";
import { badInput, type ProblemFields, required } from "../../../lib/errors.js";
import { show, suggest } from "../../../lib/messages.js";
import { surveyApiClients } from "../../../lib/service/calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { type DesiredCluster, keepingMembers, policyFor } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import {
  addressesOf,
  factsOf,
  gatewaysOf,
  isIntact,
  liveSettingsOf,
  type Observed,
  type SeenHost,
} from "../cluster/observed.js";
import { INSTALL_UNFINISHED } from "../cluster/problems.js";
import { wholeCluster } from "../cluster/read-cluster.js";
import { authorityOf, caRules, describeGiven, idOfGiven, unfinishedRotation } from "../planning/authority.js";
import { checkNoUpgrade, checkObservable, identifyCluster } from "../planning/check-cluster.js";
import {
  change,
  type Draft,
  everyHostAsItIs,
  hostAsItIs,
  inOrder,
  managedHosts,
  SAME_MEMBERS,
  type Work,
} from "../planning/draft.js";
import { ALONE, around, NO_CLUSTER, stagesFor } from "../planning/stage.js";
import { members, type Workflow } from "../planning/workflow.js";

interface RotationTerms extends DesiredCluster {
  rotation: {
    /** The CA to rotate to. Without one, Slipway makes a new CA. */
    given: CertificateAuthority | undefined;
    stopAfter: CaStage;
    keepsPods: boolean;
  };
}

/** Replaces the cluster's CA in three stages, after each of which the cluster can stay as it is for any time. */
export const rotateCa: Workflow<"rotateCa", RotationTerms> = {
  call: "rotateCa",
  name: "cert-rotate-ca",
  role: "administer",
  unsupported: { on: ({ managesOwnCertificates }) => managesOwnCertificates, next: "follow k0s's own manual" },
  read,
  observes: {
    api: true,
    hosts: members,
    replicas: false,
    async surveys(_terms, observer): Promise<void> {
      const { observed, gateways } = observer;
      if (observed.live) observed.apiClients = (await observer.ask(surveyApiClients, { gateways })).clients;
    },
  },
  plan: planRotation,
};

function faultsOfGiven(given: CertificateAuthority): ProblemFields[] {
  if (!given.certificate || !given.key)
    return [{ code: "INVALID_CA", message: "a CA needs a certificate and a key", next: "give --ca-cert and --ca-key" }];
  const names = { certificate: "the CA's certificate (--ca-cert)", key: "the CA's key (--ca-key)" };
  return authorityFaults(given, Date.now()).map(({ of, code, what, next }) => ({
    code,
    message: `${names[of]} ${what}`,
    next,
  }));
}

async function read(context: ServiceContext, request: RotateCaRequest): Promise<RotationTerms> {
  const { caCertificate: certificate, caKey: key, keepPods: keepsPods } = request;
  const stopAfter = request.stopAfter || "finish";
  if (!isCaStage(stopAfter)) {
    const message = `${show(stopAfter)} (--stop-after) is not a stage of a rotation`;
    throw badInput({ code: "INVALID_STAGE", message, next: suggest(stopAfter, CA_STAGES) });
  }
  const given = certificate || key ? { certificate, key } : undefined;
  const faults = given ? faultsOfGiven(given) : [];
  if (faults.length > 0) throw badInput(...faults);
  return { ...keepingMembers(await wholeCluster(context, request)), rotation: { given, stopAfter, keepsPods } };
}

/** With one of these flags, a component takes its CA or its certificate from a file that Slipway does not know. */
const OWN_FILE_FLAGS: RegExp =
  /^((client|root)-ca-file|tls-cert-file|cluster-signing-.*-file|kubelet-client-certificate)$/;

function checkUsualFiles(settings: Document, masters: SeenHost[], isUnderWay: boolean, findings: Findings): void {
  const refuse = (message: string, host = ""): void =>
    findings.refuse({ code: "CA_NOT_ROTATABLE", host, message, next: "undo that, or rotate the CA by hand" });
  for (const component of ["apiServer", "controllerManager"]) {
    const { extraArgs } = mapAt(settings, component);
    const names = Array.isArray(extraArgs)
      ? extraArgs.filter(isDocument).map(({ name }) => String(name))
      : Object.keys(extraArgs ?? {});
    for (const name of names.filter((each) => OWN_FILE_FLAGS.test(each)))
      refuse(`kubeadm's settings have ${component}.extraArgs.${name}, whose file Slipway would not change`);
  }
  for (const master of masters) {
    const { hasKey = false, trusted = [] } = authorityOf(master) ?? {};
    if (!hasKey) refuse("this master lacks the CA's key, as it does with an external CA", master.address);
    else if (trusted.length > 1 && !isUnderWay) refuse("this master's ca.crt has several certificates", master.address);
  }
}

interface Nodes {
  masters: SeenHost[];
  workers: SeenHost[];
}

/** Sorts out the nodes that the plan works on, and says what becomes of the others. */
function sortNodes(
  { spec }: RotationTerms,
  observed: Observed,
  { clusterId, cutsOff, hasExpired }: { clusterId: string; cutsOff: boolean; hasExpired: boolean },
  findings: Findings,
): Nodes {
  const nodes: Nodes = { masters: [], workers: [] };
  const gateways = gatewaysOf(spec.name, observed);
  for (const host of observed.hosts.values()) {
    const [{ address, node, observation }, facts] = [host, factsOf(host)];
    if (observed.live ? !node : !observation || (facts && facts.owner?.clusterId !== clusterId)) continue;
    const asMaster = node?.controlPlane || isMaster(hostAsItIs(host));
    const isUsable = facts?.owner?.clusterId === clusterId && isIntact(facts) && (!asMaster || gateways.includes(host));
    if (isUsable) {
      nodes[asMaster ? "masters" : "workers"].push(host);
      continue;
    }
    const { message: output = "" } = observation?.unreachable ?? observation?.error ?? {};
    const leftOut = { code: "CA_MISSES_NODE", host: address, output };
    // Under an expired CA a master can do no harm, and cannot be removed either.
    if (asMaster && !hasExpired) {
      const message = "Slipway cannot work on this master, which would go on serving and publishing the old CA";
      findings.refuse({
        ...leftOut,
        message,
        next: "bring it back or repair it, or remove it with `slipway scale-down`",
      });
    } else if (node && !node.record) {
      const message = "Slipway did not join this node, so it loses the API when the API servers switch to the new CA";
      findings.warn({ ...leftOut, message, next: "give it the new ca.crt after the stage trust, or join it again" });
    } else if (node?.ready && cutsOff) {
      const message = "this worker runs, but Slipway cannot work on it, so the new CA would cut it off from the API";
      findings.refuse({ ...leftOut, message, next: "repair it, or remove it with `slipway scale-down`" });
    } else {
      const next = asMaster
        ? "once it is back, run `slipway cert rotate-ca` again"
        : "once it is back, run the command that `slipway status` names";
      findings.warn({
        ...leftOut,
        message: "this node keeps the old CA, and cannot use the API without the new",
        next,
      });
    }
  }
  return nodes;
}

const isRestarted = ({ canRestart, isSystem }: ApiClient, keepsPods: boolean): boolean =>
  canRestart && (isSystem || !keepsPods);

const TITLES_SHOWN = 50;

function listOf(clients: ApiClient[]): string {
  const titles = clients.slice(0, TITLES_SHOWN).map(({ title }) => title);
  return `${titles.join(", ")}${clients.length > titles.length ? ` and ${clients.length - titles.length} more` : ""}`;
}

/** Says what stops working in the stages that the plan has. */
function warnOfLosses(stages: CaStage[], isAtOnce: boolean, left: ApiClient[], findings: Findings): void {
  const warn = (code: string, message: string, next: string): void => findings.warn({ code, message, next });
  const switches = stages.includes("switch") || isAtOnce;
  if (left.length > 0 && (switches || stages.includes("trust")))
    warn(
      "PODS_KEEP_OLD_CA",
      `Slipway does not restart these, whose pods lose the API in the stage switch unless they started after the stage trust: ${listOf(left)}`,
      "stop with `--stop-after trust`, restart them, then run `slipway cert rotate-ca`",
    );
  if (switches && (stages.includes("trust") || isAtOnce))
    warn(
      "KUBECONFIGS_EXPIRE",
      "every kubeconfig and every copy of the CA outside the cluster stops working",
      isAtOnce
        ? "hand out new ones from `slipway kubeconfig`"
        : "hand out new ones from `slipway kubeconfig`; to do that before the old ones stop, give `--stop-after trust`",
    );
  else if (switches)
    warn(
      "KUBECONFIGS_EXPIRE",
      "kubeconfigs and copies of the CA from before the end of the stage trust stop working",
      "first hand out new ones from `slipway kubeconfig`",
    );
  if (stages.includes("finish"))
    warn(
      "OLD_CA_DROPPED",
      "the cluster accepts no certificate of the old CA any more, also none that it signed for a CertificateSigningRequest",
      "have those signed again, and take a new backup: an earlier one still restores, but brings the old CA back",
    );
}

const EFFECTS: Record<CaStage, { action: string; detail: string }> = {
  trust: { action: "trust-ca", detail: "stage trust: trusts the new CA beside the old" },
  switch: { action: "switch-ca", detail: "stage switch: gets certificates of the new CA" },
  finish: { action: "drop-old-ca", detail: "stage finish: trusts only the new CA" },
};

/** The parts of the runbook. */
class Runbook {
  private readonly topology: Topology;

  constructor(
    private readonly recipe: Recipe,
    private readonly nodes: Nodes,
    private readonly workersAtOnce: number,
  ) {
    const masters = addressesOf(nodes.masters);
    this.topology = { ...NO_CLUSTER, masters, gateways: masters };
  }

  prepare(given: CertificateAuthority | undefined): Work {
    const detail = `${given ? describeGiven(given) : "a new CA"} goes to the masters; the CAs of etcd and the front proxy, and the service accounts' key, stay`;
    return {
      stages: stagesFor(this.recipe, this.topology).once("prepare-ca", ALONE),
      changes: [change("prepare-ca", undefined, detail)],
    };
  }

  /** The masters go first, one at a time, since a worker may need a certificate that only they can then accept. */
  turns(stage: CaStage, isDue: (host: SeenHost) => boolean, { hasExpired = false } = {}): Work {
    const [masters, workers] = [this.nodes.masters.filter(isDue), this.nodes.workers.filter(isDue)];
    const { each } = stagesFor(this.recipe, this.topology);
    const [gated, ungated] = [caRules(stage), caRules(stage, { ungated: true })];
    // A worker that is not Ready may have any other fault too, which must not hold up the rest.
    const isWorking = ({ node }: SeenHost): boolean => !hasExpired && Boolean(node?.ready);
    const stages = [
      ...masters.map(hostAsItIs).flatMap((master) =>
        stagesFor(this.recipe, around(this.topology, [master])).each("switch-ca", [master], {
          ...ALONE,
          ...(hasExpired ? ungated : gated),
        }),
      ),
      ...each("api-ready", hasExpired ? this.nodes.masters.map(hostAsItIs) : [], ALONE),
      ...each("switch-ca", workers.filter((host) => !isWorking(host)).map(hostAsItIs), { ...ALONE, ...ungated }),
      ...each("switch-ca", workers.filter(isWorking).map(hostAsItIs), {
        ...ALONE,
        ...gated,
        atOnce: this.workersAtOnce,
      }),
      ...each("node-ready", hasExpired ? [...masters, ...workers].map(hostAsItIs) : [], ALONE),
    ];
    const { action, detail } = EFFECTS[stage];
    return { stages, changes: [...masters, ...workers].map((host) => change(action, host, detail)) };
  }

  /** `restarted` is absent in a stage that restarts no pods, and empty if the API could not be asked. */
  end(stage: CaStage, restarted: ApiClient[] | undefined): Work {
    const { each, once } = stagesFor(this.recipe, this.topology);
    const rules = { ...ALONE, ...caRules(stage) };
    const which = restarted?.length ? `: ${listOf(restarted)}` : "";
    return {
      stages: [
        ...(stage === "switch" ? [] : once("publish-ca", rules)),
        ...(restarted ? once("restart-api-clients", ALONE) : []),
        ...each("end-ca-stage", this.nodes.masters.map(hostAsItIs), rules),
      ],
      changes: [
        ...(restarted ? [change("restart-pods", undefined, `rolls the workloads that use the API${which}`)] : []),
        change("end-ca-stage", undefined, `ends the stage ${stage}`),
      ],
    };
  }
}

/** Counts the stages that a host has been through for the rotation under way. */
function stagesDoneOn(host: SeenHost, rotation: ObservedAuthority | undefined): number {
  const own = authorityOf(host);
  return rotation && own?.ownStageFor === rotation.next ? stagesUpTo(own.ownStage) : 0;
}

function planRotation(terms: RotationTerms, observed: Observed): Draft {
  const findings = new Findings(terms);
  const [{ given, stopAfter, keepsPods }, { live }] = [terms.rotation, observed];
  const clusterId = identifyCluster(terms, observed, findings);
  const gateways = gatewaysOf(terms.spec.name, observed);
  // An expired CA has stopped the cluster already, so nothing is gained by stages, and no API is there to ask.
  const hasExpired = gateways.some((master) => authorityOf(master)?.hasExpired);
  if (!hasExpired) checkObservable(terms, observed, findings);
  if (live && !live.state) findings.refuse(INSTALL_UNFINISHED);
  if (live?.state && !hasExpired) checkNoUpgrade(live.state, findings);
  findings.throwIfAny();

  const rotation = unfinishedRotation(terms.spec.name, observed);
  const wanted = given && idOfGiven(given);
  if (wanted && gateways.some((master) => (authorityOf(master)?.next || wanted) !== wanted)) {
    const message = "a rotation to another CA has not finished";
    const next = "finish it with `slipway cert rotate-ca` and no --ca-cert, then rotate again";
    findings.refuse({ code: "CA_ROTATION_UNFINISHED", message, next });
  }
  const isThere = !rotation && wanted && gateways.every((master) => authorityOf(master)?.trusted.join() === wanted);
  const done = stagesUpTo(rotation?.completedStage ?? "");
  const stages = isThere ? [] : hasExpired ? CA_STAGES.slice(-1) : CA_STAGES.slice(done, stagesUpTo(stopAfter));
  if (hasExpired && stopAfter !== "finish") {
    const message = "the CA has expired, so the rotation cannot stop between stages";
    findings.refuse({ code: "CERTIFICATE_EXPIRED", message, next: "leave out --stop-after" });
  }
  const cutsOff = stages.some((stage) => stage !== "trust");
  const nodes = sortNodes(terms, observed, { clusterId, cutsOff, hasExpired }, findings);
  checkUsualFiles(liveSettingsOf(live), nodes.masters, rotation !== undefined, findings);
  findings.throwIfAny();

  const clients = observed.apiClients ?? [];
  const [restarted, left] = [true, false].map((is) => clients.filter((each) => isRestarted(each, keepsPods) === is));
  warnOfLosses(stages, hasExpired, left ?? [], findings);
  const recipe = required(terms.recipe, "the recipe");
  const runbook = new Runbook(recipe, nodes, batchSize(policyFor(terms), nodes.workers.length));
  const isPrepared = rotation && nodes.masters.every((master) => authorityOf(master)?.next === rotation.next);
  const prepares = stages.length > 0 && !isPrepared;
  const lastDone = hasExpired ? undefined : CA_STAGES[done - 1];
  const { stages: steps, changes } = inOrder(
    ...(prepares ? [runbook.prepare(given)] : []),
    // A worker that was down, or has joined since, catches up before the masters go on.
    ...(lastDone ? [runbook.turns(lastDone, (host) => stagesDoneOn(host, rotation) < done)] : []),
    ...stages.flatMap((stage, index) => [
      runbook.turns(stage, (host) => index > 0 || stagesDoneOn(host, rotation) !== stagesUpTo(stage), { hasExpired }),
      runbook.end(stage, stage === "trust" || hasExpired ? restarted : undefined),
    ]),
  );
  return {
    recipe,
    hostsToRecord: managedHosts(observed),
    sealedInputs: prepares && given ? { authority: given } : {},
    plan: {
      ...SAME_MEMBERS,
      clusterId,
      changes,
      warnings: findings.warnings,
      hosts: everyHostAsItIs(observed),
      stages: steps,
      inputs: INPUT.keepsPods.write(keepsPods),
      keepsRecord: true,
    },
  };
}
