// What every planner and `status` need to know of the cluster's CA.
import {
  authorityId,
  type CaStage,
  certificatesIn,
  describeAuthority,
  stagesUpTo,
} from "../../../lib/cluster/authority.js";
import { distributionOf } from "../../../lib/cluster/distribution.js";
import type { Phase } from "../../../lib/contracts/phases.js";
import type { CertificateAuthority, ObservedAuthority, Problem, Stage } from "../../../lib/contracts/types.js";
import { asError, asWarning, badInput, problem, refused, required } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import { factsOf, gatewaysOf, isIntact, type Observed, type SeenHost } from "../cluster/observed.js";
import { change, type Draft } from "./draft.js";
import type { Rules } from "./stage.js";

export const authorityOf = (host: SeenHost): ObservedAuthority | undefined => factsOf(host)?.authority;

export const idOfGiven = ({ certificate }: CertificateAuthority): string =>
  authorityId(required(certificatesIn(certificate)[0], "the CA's certificate"));

export const describeGiven = ({ certificate }: CertificateAuthority): string =>
  `your CA (${describeAuthority(required(certificatesIn(certificate)[0], "the CA's certificate"))})`;

/** An ungated step waits for nothing after its restarts, for a node that cannot be healthy yet. */
export const caRules = (stage: CaStage, { ungated = false } = {}): Rules => ({
  inputs: { ...INPUT.caStage.write(stage), ...INPUT.ungated.write(ungated) },
});

/** The rotation that has begun and not ended, as the master that knows most of it has it. */
export function unfinishedRotation(cluster: string, observed: Observed): ObservedAuthority | undefined {
  const rotating = gatewaysOf(cluster, observed).flatMap((master) => (authorityOf(master)?.next ? master : []));
  const known = rotating.flatMap((master) => authorityOf(master) ?? []);
  return known.toSorted((a, b) => stagesUpTo(b.completedStage) - stagesUpTo(a.completedStage))[0];
}

/** The workers that were down while the cluster's CA was rotated, or while a restore brought back another. */
export function workersWithOtherAuthority(cluster: string, observed: Observed): SeenHost[] {
  const [master] = gatewaysOf(cluster, observed);
  const wanted = master && authorityOf(master);
  if (!wanted || unfinishedRotation(cluster, observed)) return [];
  return [...observed.hosts.values()].filter((host) => {
    const [facts, own] = [factsOf(host), authorityOf(host)];
    if (!facts || !own || !isIntact(facts) || facts.hasAdminConfig) return false;
    // A host without a Node may have been removed while it was down, and must not get a new certificate.
    const isMember = facts.owner?.clusterId === factsOf(master)?.owner?.clusterId && (!observed.live || host.node);
    const wasRotated = wanted.firstFingerprint || own.firstFingerprint;
    return isMember && wasRotated && own.trusted.join() !== wanted.trusted.join();
  });
}

const UNFINISHED = "CA_ROTATION_UNFINISHED";

const describeProgress = ({ completedStage }: ObservedAuthority): string =>
  `the rotation of the cluster's CA has not finished${completedStage ? `: its stage ${completedStage} is done` : ""}`;

/** What `status` reports. */
export function authorityProblems(cluster: string, observed: Observed): Problem[] {
  const rotation = unfinishedRotation(cluster, observed);
  if (rotation)
    return [asWarning({ code: UNFINISHED, message: describeProgress(rotation), next: "run `slipway cert rotate-ca`" })];
  return workersWithOtherAuthority(cluster, observed).map(({ address: host }) =>
    asError({
      code: "CA_OUTDATED",
      host,
      message: "this worker missed a change of the cluster's CA",
      next: "run `slipway cert renew`",
    }),
  );
}

/** In these phases kubeadm writes a control plane's files or cluster-info, and it knows of only one CA. */
const NEEDS_ONE_AUTHORITY: Phase[] = [
  "register-master",
  "join-master",
  "begin-upgrade",
  "update-settings",
  "upgrade-control-plane",
];

const hasPhase = (stages: Stage[], phases: Phase[]): boolean =>
  stages.some((stage) => phases.some((phase) => phase === stage.phase));

/** Workers may come and go during a rotation, and a master may leave, so that a dead one cannot hold it up. */
function checkDuringRotation({ plan }: Draft, cluster: string, observed: Observed): Problem[] {
  const rotation = unfinishedRotation(cluster, observed);
  // A restore replaces the masters' files, and with them the rotation.
  if (!rotation || hasPhase(plan.stages, ["restore"])) return [];
  const message = describeProgress(rotation);
  if (hasPhase(plan.stages, NEEDS_ONE_AUTHORITY)) {
    const next = "finish it with `slipway cert rotate-ca` first; until then no master can join or be updated";
    throw refused({ code: UNFINISHED, message, next });
  }
  if (!hasPhase(plan.stages, ["restore-control-plane"])) return [];
  const next = "run `slipway cert rotate-ca` next, since the files that kubeadm puts back know of only one CA";
  return [problem({ code: UNFINISHED, message, next })];
}

function checkGivenIsUsed({ spec, authority, file }: DesiredCluster, observed: Observed): Problem[] {
  const known = gatewaysOf(spec.name, observed).flatMap((master) => authorityOf(master) ?? []);
  if (!authority || known.length === 0) return [];
  if (known.some(({ trusted, next }) => [...trusted, next].includes(idOfGiven(authority)))) return [];
  const message = "spec.certificates.ca is not the cluster's CA, and has an effect only at the install";
  const next = "remove it from the file, or give it to `slipway cert rotate-ca` with --ca-cert and --ca-key";
  return [problem({ code: "CA_DIFFERS", file, message, next })];
}

/** Hands the user's CA to a plan that starts a cluster, and refuses a plan that an unfinished rotation rules out. */
export function withAuthority(draft: Draft, desired: DesiredCluster, observed: Observed): Draft {
  const [{ plan, recipe }, { authority }] = [draft, desired];
  if (authority && distributionOf(recipe).managesOwnCertificates) {
    const next = "remove it; k0s takes a CA from its own folder pki";
    throw badInput({ code: "NOT_FOR_K0S", message: "spec.certificates.ca is not supported on k0s", next });
  }
  if (authority && hasPhase(plan.stages, ["init"])) {
    const detail = `${describeGiven(authority)}; any client certificate that it has signed can log in`;
    const changes = [...plan.changes, change("install-ca", undefined, detail)];
    return { ...draft, plan: { ...plan, changes }, sealedInputs: { ...draft.sealedInputs, authority } };
  }
  const warnings = [...checkDuringRotation(draft, desired.spec.name, observed), ...checkGivenIsUsed(desired, observed)];
  return { ...draft, plan: { ...plan, warnings: [...plan.warnings, ...warnings] } };
}
