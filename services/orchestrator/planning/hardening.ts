import {
  apiServerFlagsOf,
  hardeningFiles,
  hasOwnKubeletCertificates,
  KUBELET_SERVING,
  signsKubelets,
} from "../../../lib/cluster/hardening.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { batchSize } from "../../../lib/cluster/rollout-policy.js";
import { isHardened, profileOf, SECURITY_FOLDER } from "../../../lib/cluster/security-profile.js";
import { stageCodec } from "../../../lib/contracts/codecs.js";
import { hasTrait } from "../../../lib/contracts/phases.js";
import type { Problem, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { problem } from "../../../lib/errors.js";
import { INPUT, type Inputs } from "../../../lib/steps/inputs.js";
import { policyFor } from "../cluster/desired-cluster.js";
import {
  addressesOf,
  certificateOf,
  factsOf,
  gatewaysOf,
  healthOf,
  isIntact,
  type Observed,
  type SeenHost,
} from "../cluster/observed.js";
import { hostsInPhasesWith, type PlanSurroundings } from "./cluster-network.js";
import { byAddress, change, type Draft, hostAsItIs, inOrder, type Work } from "./draft.js";
import { hasLostKubeletConfig } from "./node-repairs.js";
import { ALONE, NO_CLUSTER, stagesFor } from "./stage.js";

/** An upgrade renews the control plane's certificates with fewer days left, and the kubelets' along with them. */
const RENEWED_DAYS = 365;

const SERVING = "the kubelet's serving certificate";

/** What a member lacks of the recipe's profile. */
function lacking(recipe: Recipe, seen: SeenHost): string[] {
  const health = healthOf(seen);
  if (!health) return [];
  const paths = Object.keys(hardeningFiles(recipe, hostAsItIs(seen)));
  const isServed = certificateOf(seen, KUBELET_SERVING)?.names.includes(seen.address);
  return [
    ...paths.filter((path) => !health.hardeningFiles.includes(path)),
    ...(signsKubelets(recipe) && !isServed ? [SERVING] : []),
  ];
}

function isKubeletDown(seen: SeenHost): boolean {
  const health = healthOf(seen);
  return Boolean(factsOf(seen)?.brokenParts.length) || (health !== undefined && hasLostKubeletConfig(health));
}

/** The plan's step sets up a kubelet whose certificate could not be issued beforehand, or may no longer fit. */
function needsCertificateAfter({ phase }: Stage, { restoredState }: Draft): boolean {
  // The first master has no CA until kubeadm has run, and a backup may be of another CA than a worker's certificate.
  return ["init", "restore", "move-node"].includes(phase) || (phase === "kubelet" && restoredState !== undefined);
}

const rolloutStartIn = (stages: Stage[]): Stage | undefined => stages.find(({ phase }) => phase === "begin-upgrade");

function stageAfter(stage: Stage): Stage {
  const { hosts, topology, vital } = stage;
  return stageCodec.create({ phase: "harden-node", hosts, topology, vital });
}

/** The nodes that keep running as they are through the plan. The others get the profile as they join or move. */
function settledMembers(draft: Draft, observed: Observed): SeenHost[] {
  const { plan } = draft;
  const busy = new Set([
    ...addressesOf(hostsInPhasesWith(draft, "startsNode")),
    ...plan.stages.flatMap((stage) => (needsCertificateAfter(stage, draft) ? stage.hosts : [])),
    ...plan.stages.flatMap(({ phase, hosts }) => (hasTrait(phase, "releasesHost") ? hosts : [])),
    ...plan.leavingHosts,
  ]);
  // A master that is to leave still takes its turn in a rollout, for which it needs the files.
  const takingTurns = plan.stages.flatMap(({ phase, hosts }) => (phase === "upgrade-control-plane" ? hosts : []));
  return [...observed.hosts.values()].filter((host) => {
    const facts = factsOf(host);
    const isMember = facts?.owner?.clusterId === plan.clusterId && isIntact(facts) && (!observed.live || host.node);
    return isMember && (!busy.has(host.address) || takingTurns.includes(host.address));
  });
}

const VERIFYING_FLAG = "kubelet-certificate-authority";

/** Slipway cannot give a certificate to a node that is not its own. */
function strangersAtRisk({ live }: Observed): Problem[] {
  const message =
    "Slipway did not join this node, so logs and exec will fail there unless the cluster signed its kubelet's certificate";
  const next = `take it over with \`slipway adopt\`, or set the API server's ${VERIFYING_FLAG} to "" in the Clusterfile`;
  const strangers = live?.nodes.filter(({ record }) => !record) ?? [];
  return strangers.map(({ address: host }) => problem({ code: "KUBELET_UNVERIFIED", host, message, next }));
}

const OWN_ADMISSION: Problem = problem({
  code: "NO_EFFECT",
  message:
    "the profile restricted sets no Pod Security level, since the API server has another admission-control-config-file",
  next: "configure the plugin PodSecurity in that file",
});

/** The step harden-node on the members that need it. `provesAll` also has it verify the kubelets that lack nothing. */
function hardenMembers(draft: Draft, surroundings: PlanSurroundings, topology: Topology, provesAll: boolean): Work {
  const [{ plan, recipe }, { desired, observed, traits }] = [draft, surroundings];
  const renewsAll = traits.includes("renewsKubeletCertificates");
  if (!renewsAll && !rolloutStartIn(plan.stages) && !traits.includes("repairsHardening")) return inOrder();
  const renewsSoon = INPUT.renewsCertificates.read({ command: { inputs: plan.inputs ?? {} } });
  const isRenewed = (seen: SeenHost): boolean => {
    const { daysLeft } = certificateOf(seen, KUBELET_SERVING) ?? {};
    return signsKubelets(recipe) && daysLeft !== undefined && (renewsAll || (renewsSoon && daysLeft < RENEWED_DAYS));
  };
  // A kubelet goes on serving the owner's certificate until its turn in the rollout, and may wait for a dead API.
  const state = observed.live?.state;
  const hadOwn =
    state !== undefined && hasOwnKubeletCertificates({ ...recipe, kubeadmDocuments: state.kubeadmDocuments });
  const isUnproved = (seen: SeenHost): boolean => hadOwn || isKubeletDown(seen) || (!observed.live && !renewsAll);
  const members = settledMembers(draft, observed);
  const changes = members.flatMap((seen) => {
    const missing = lacking(recipe, seen);
    if (missing.length > 0) return change("harden-node", seen, missing.join(", "));
    return isRenewed(seen)
      ? change("renew-kubelet-certificate", seen, "the one that it serves; the kubelet restarts")
      : [];
  });
  const changed = new Set(changes.map(({ host }) => host));
  const due = members.filter(({ address }) => provesAll || changed.has(address));
  const inputsOf = (seen: SeenHost): Inputs => ({
    ...INPUT.renewsCertificates.write(isRenewed(seen)),
    ...INPUT.repairFollows.write(isUnproved(seen)),
    ...INPUT.awaitsPods.write(Boolean(seen.node?.ready) && !isKubeletDown(seen)),
  });
  // A kubelet that restarts reports its pods as not ready for a moment, so the nodes take turns as in a rollout.
  const atOnce = batchSize(policyFor(desired), members.filter(({ spec }) => !isMaster(spec)).length);
  const rules = { atOnce, barrier: true, vital: rolloutStartIn(plan.stages) !== undefined };
  const kinds = new Map(due.map(inputsOf).map((inputs) => [digestOf(inputs), inputs]));
  const stages = [...kinds].flatMap(([kind, inputs]) => {
    const hosts = due.filter((seen) => digestOf(inputsOf(seen)) === kind).map(hostAsItIs);
    return stagesFor(recipe, topology).each("harden-node", hosts, { ...rules, inputs });
  });
  return { stages, changes };
}

/**
 * Adds the security profile's steps to any workflow's plan. A join places the files and the certificate by itself. A
 * running node gets them before anything restarts that would need them.
 */
export function withHardening(draft: Draft, surroundings: PlanSurroundings): Draft {
  const [{ plan, recipe }, { desired, observed, traits }] = [draft, surroundings];
  if (!isHardened(recipe)) return draft;
  const rolloutStart = rolloutStartIn(plan.stages);
  const earlier = rolloutStart && observed.live?.state;
  const isNewProfile = earlier !== undefined && profileOf(earlier) !== profileOf(recipe);
  const beginsToVerify =
    earlier && apiServerFlagsOf(recipe)[VERIFYING_FLAG] && !apiServerFlagsOf(earlier)[VERIFYING_FLAG];
  const becomesRestricted =
    profileOf(recipe) === "restricted" && (isNewProfile || plan.stages.some(({ phase }) => phase === "init"));
  const setsPodSecurity = apiServerFlagsOf(recipe)["admission-control-config-file"]?.startsWith(`${SECURITY_FOLDER}/`);

  const gateways = gatewaysOf(desired.spec.name, observed).map(hostAsItIs);
  const topology = { ...NO_CLUSTER, gateways: addressesOf(gateways) };
  const lead = isNewProfile && becomesRestricted && setsPodSecurity ? gateways.slice(0, 1) : [];
  const own = inOrder(
    { stages: stagesFor(recipe, topology).each("check-pod-security", lead, ALONE), changes: [] },
    hardenMembers(draft, surroundings, topology, Boolean(beginsToVerify)),
  );
  const stages = plan.stages.flatMap((stage) =>
    needsCertificateAfter(stage, draft) && signsKubelets(recipe) ? [stage, stageAfter(stage)] : stage,
  );
  // A new profile waits for the rollout's checks, and a renewal for the certificates that a kubelet needs to start.
  const comesLast = traits.includes("renewsKubeletCertificates");
  const position = isNewProfile && rolloutStart ? stages.indexOf(rolloutStart) : comesLast ? stages.length : 0;
  const involved = new Set(own.stages.flatMap(({ hosts }) => [...hosts, ...topology.gateways]));
  const added = [...observed.hosts.values()].filter(({ address }) => involved.has(address)).map(hostAsItIs);
  const warnings = [
    ...(beginsToVerify ? strangersAtRisk(observed) : []),
    ...(becomesRestricted && !setsPodSecurity ? [OWN_ADMISSION] : []),
  ];
  return {
    ...draft,
    plan: {
      ...plan,
      hosts: { ...byAddress(added), ...plan.hosts },
      stages: stages.toSpliced(position, 0, ...own.stages),
      changes: comesLast ? [...plan.changes, ...own.changes] : [...own.changes, ...plan.changes],
      warnings: [...plan.warnings, ...warnings],
    },
  };
}
