import { isSpare } from "../../../lib/cluster/node-settings.js";
import type { LiveCluster, Recipe } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/format-version.js";
import { meetsConstraint } from "../../../lib/images/version-constraint.js";
import type { Intent } from "../intent/intent.js";
import { architecturesOf, gatewaysOf, type Observed } from "../observe/observed.js";
import { launchApps } from "../runbooks/launch-apps.js";
import type { Draft } from "./draft.js";
import { dueApps } from "./due-apps.js";
import { Findings } from "./findings.js";
import { identifyCluster } from "./identify-cluster.js";
import { replicaHolders } from "./replicas.js";
import { checkObservable, checkRegistryIsSame } from "./safety.js";
import { asPlanHost } from "./sort-hosts.js";
import { addressesOf, change } from "./work.js";

const carriesImages = ({ layers }: Recipe): boolean =>
  Object.values(layers).some((list) => list.layers.some(({ hasRegistryFiles }) => hasRegistryFiles));

function checkFit(recipe: Recipe, live: LiveCluster, findings: Findings): void {
  const versions = live.nodes.filter(({ controlPlane }) => controlPlane).map(({ kubeletVersion }) => kubeletVersion);
  for (const constraint of recipe.versionConstraints) {
    const unfit = versions.find((version) => !meetsConstraint(version, constraint));
    const message = `${recipe.image} needs Kubernetes ${constraint}, and the cluster runs ${unfit}`;
    if (unfit !== undefined)
      findings.refuse({
        code: "VERSION_UNSUPPORTED",
        message,
        next: "use a version of the app image that suits the cluster",
      });
  }
  const lacking = architecturesOf(live).filter((name) => !Object.hasOwn(recipe.layers, name));
  if (lacking.length > 0 && carriesImages(recipe)) {
    const message = `the cluster has ${lacking.join(" and ")} nodes, for which ${recipe.image} carries no container images`;
    findings.warn({ code: "WRONG_ARCHITECTURE", message, next: "build it with --platform amd64,arm64" });
  }
}

/** Pure. An app image changes no host's place in the cluster, and leaves the cluster's own image as it is. */
export function planApps(intent: Intent, observed: Observed): Draft {
  const findings = new Findings(intent);
  const clusterId = identifyCluster(intent, observed, findings);
  if (!observed.live?.state && observed.apiProblems.length === 0) {
    const message = `${intent.spec.image} is an app image, and no installed cluster named ${intent.spec.name} answers`;
    const next = "install the cluster from a base image first, or see what `slipway status` says";
    findings.refuse({ code: "NO_CLUSTER", message, next });
  } else checkObservable(intent, observed, findings);
  if (intent.recipe && observed.live?.state) {
    checkRegistryIsSame(intent.recipe, observed.live.state, findings);
    checkFit(intent.recipe, observed.live, findings);
  }
  findings.throwIfAny();

  const [recipe, live] = [required(intent.recipe, "the recipe"), required(observed.live, "the cluster")];
  const gateways = gatewaysOf(recipe.cluster, observed);
  const due = dueApps(intent, recipe, live);
  const isKnown = !intent.relaunch && live.apps.some(({ imageDigest }) => imageDigest === recipe.imageDigest);
  const sendsImages = carriesImages(recipe) && !isKnown;
  const registryHosts = live.state?.registryHosts ?? [];
  const holders = replicaHolders(observed).filter(({ address }) => sendsImages && registryHosts.includes(address));
  for (const host of registryHosts.filter((address) => sendsImages && !addressesOf(holders).includes(address))) {
    const fields = {
      code: "REPLICA_UNREACHABLE",
      host,
      message: "this replica of the registry cannot be given the app's images",
    };
    if (holders.length === 0)
      findings.refuse({ ...fields, next: "bring it back, or repair it with the cluster's own Clusterfile" });
    else findings.warn({ ...fields, next: "once it is back, applying the cluster's own Clusterfile fills it" });
  }
  for (const { address: host, known, node, spec } of observed.hosts.values()) {
    if (known && !node && !isSpare(spec))
      findings.warn({ code: "NO_EFFECT", host, message: "it is no member, and an app image adds no host" });
  }
  findings.throwIfAny();

  const lead = asPlanHost(required(gateways[0], "a master"), false);
  const replicas = holders.map((host) => asPlanHost(host, false));
  const topology = {
    masters: addressesOf(gateways),
    gateways: addressesOf(gateways),
    registryHosts,
    registrySources: [],
  };
  const pushes = sendsImages && Boolean(recipe.registry?.external);
  const changes = [
    ...replicas.map((host) => change("add-images", host)),
    ...(pushes ? [change("add-images", undefined, "to the external registry")] : []),
    ...due.changes,
  ];
  const plan = {
    ...{ clusterId, changes, warnings: findings.warnings, inputs: due.inputs },
    hosts: Object.fromEntries([...observed.hosts.values()].map((host) => [host.address, asPlanHost(host, false)])),
    stages: changes.length > 0 ? launchApps(recipe, topology, { lead, replicas, pushes }) : [],
    ...{ rollback: [], revertibleHosts: [], leavingHosts: [] },
  };
  return { plan, recipe, hostsToRecord: gateways.map(({ spec }) => spec) };
}
