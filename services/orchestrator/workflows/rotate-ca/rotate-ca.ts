import { authorityFaults, CA_STAGES, type CaStage, isCaStage, stagesUpTo } from "../../../../lib/cluster/authority.js";
import { batchSize } from "../../../../lib/cluster/rollout-policy.js";
import type { CertificateAuthority, ObservedAuthority, RotateCaRequest } from "../../../../lib/contracts/types.js";
import { badInput, type ProblemFields, required } from "../../../../lib/errors.js";
import { show, suggest } from "../../../../lib/messages.js";
import { surveyApiClients } from "../../../../lib/service/calls.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { INPUT } from "../../../../lib/steps/inputs.js";
import { type DesiredCluster, keepingMembers, policyFor } from "../../cluster/desired-cluster.js";
import { Findings } from "../../cluster/findings.js";
import { gatewaysOf, liveSettingsOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { INSTALL_UNFINISHED } from "../../cluster/problems.js";
import { wholeCluster } from "../../cluster/read-cluster.js";
import { authorityOf, idOfGiven, unfinishedRotation } from "../../planning/authority.js";
import { checkNoUpgrade, checkObservable, identifyCluster } from "../../planning/check-cluster.js";
import { type Draft, everyHostAsItIs, inOrder, managedHosts, SAME_MEMBERS } from "../../planning/draft.js";
import { members, type Workflow } from "../../planning/workflow.js";

import { checkUsualFiles, sortNodes, warnOfInterruptions, warnOfLosses } from "./check-rotation.js";
import { Runbook } from "./runbook.js";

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
  const rotation = unfinishedRotation(terms.spec.name, observed);
  // A master that went down in its turn may be why the API is down, and its turn is then the cure.
  if (!hasExpired && !rotation?.completedStage) checkObservable(terms, observed, findings);
  if (live && !live.state) findings.refuse(INSTALL_UNFINISHED);
  if (live?.state && !hasExpired) checkNoUpgrade(live.state, findings);
  findings.throwIfAny();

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
  const restarted = clients.filter(({ canRestart, isSystem }) => canRestart && (isSystem || !keepsPods));
  const restarts = stages.includes("trust") || hasExpired;
  const left = clients.filter((each) =>
    restarts ? !restarted.includes(each) : each.oldestPodAt < (live?.state?.caPublishedAt ?? 0),
  );
  warnOfInterruptions(restarts ? restarted : [], findings);
  warnOfLosses(stages, hasExpired, left, findings);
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
