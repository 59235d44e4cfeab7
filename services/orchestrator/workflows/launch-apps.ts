import { isSpare } from "../../../lib/cluster/node-settings.js";
import { withSecretsOf } from "../../../lib/clusterfile/placeholders.js";
import { clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type { ClusterSpec, LaunchAppsRequest, LiveCluster, Recipe } from "../../../lib/contracts/types.js";
import { badInput, required } from "../../../lib/errors.js";
import { APP_INSTALLER } from "../../../lib/images/labels.js";
import { meetsConstraint } from "../../../lib/images/version-constraint.js";
import { show } from "../../../lib/messages.js";
import { isEnvName } from "../../../lib/names.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { bareCluster, type DesiredCluster } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import { addressesOf, architecturesOf, gatewaysOf, type Observed, replicaHolders } from "../cluster/observed.js";
import { loadRecipe } from "../cluster/read-cluster.js";
import { findRecord, type ReadClusterfile } from "../cluster/read-target.js";
import { findImage } from "../cluster/stored-images.js";
import { checkObservable, checkRegistryIsSame, identifyCluster } from "../planning/check-cluster.js";
import { change, type Draft, everyHostAsItIs, hostAsItIs, SAME_MEMBERS } from "../planning/draft.js";
import { dueApps } from "../planning/due-apps.js";
import { ALONE, NO_CLUSTER, stagesFor, VITAL } from "../planning/stage.js";
import { controlPlanes, type Workflow } from "../planning/workflow.js";

interface LaunchTerms extends DesiredCluster {
  /** Also launches the apps that have not changed. */
  relaunch: boolean;
}

/** Launches an app image on a running cluster. No host joins or leaves, and the cluster's own image stays. */
export const launchApps: Workflow<"launchApps", LaunchTerms> = {
  call: "launchApps",
  name: "launch-apps",
  role: "operate",
  read: appsFromRequest,
  observes: { api: true, hosts: controlPlanes, replicas: true },
  plan: planApps,
};

async function appsFromRequest(context: ServiceContext, request: LaunchAppsRequest): Promise<LaunchTerms> {
  const { image, env, apps: names, relaunch } = request;
  if ((await findImage(context, image)).image.type !== APP_INSTALLER) {
    const message = `${image} is not an app image, and no master is named to install it on`;
    throw badInput({ code: "NO_MASTER", message, next: "name at least one with --masters" });
  }
  const invalid = Object.keys(env).find((name) => !isEnvName(name));
  if (invalid !== undefined)
    throw badInput({ code: "INVALID_ENV", message: `${show(invalid)} cannot name an env entry` });
  const record = await findRecord(context, request.cluster);
  const recorded = await context.vault.get(clusterSpecCodec, record.specRef);
  const application = { commands: [], launch: names.length > 0 ? { names } : undefined, apps: [] };
  const spec: ClusterSpec = { ...recorded, image, env: { ...recorded.env, ...env }, configs: [], application };
  const loaded = await loadRecipe(context, { spec, listed: spec.hosts, file: "", imageLine: 0 });
  return { ...bareCluster(spec, undefined), ...loaded, relaunch, recordedId: record.clusterId };
}

/**
 * For an `apply` whose file names an app image. The file's hosts are used only to connect. The settings that describe
 * the cluster come from its record, if there is one.
 */
export async function appsFromFile(context: ServiceContext, clusterfile: ReadClusterfile): Promise<DesiredCluster> {
  const { spec: given, file, hostLines } = clusterfile;
  const record = await context.records.clusters.get(given.name);
  const recorded = record ? await context.vault.get(clusterSpecCodec, record.specRef) : given;
  const carried = { registry: recorded.registry, dataRoot: recorded.dataRoot, env: { ...recorded.env, ...given.env } };
  const spec = { ...withSecretsOf(given, recorded, carried), ...carried };
  const loaded = await loadRecipe(context, { ...clusterfile, spec, listed: spec.hosts });
  const problems = [...clusterfile.problems, ...loaded.problems];
  const warnings = [...clusterfile.warnings, ...loaded.warnings];
  return { ...bareCluster(spec, loaded.recipe), problems, warnings, file, hostLines };
}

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

function planApps(terms: LaunchTerms, observed: Observed): Draft {
  const findings = new Findings(terms);
  const clusterId = identifyCluster(terms, observed, findings);
  if (!observed.live?.state && observed.apiProblems.length === 0) {
    const message = `${terms.spec.image} is an app image, and no installed cluster named ${terms.spec.name} answers`;
    const next = "install the cluster from a base image first, or see what `slipway status` says";
    findings.refuse({ code: "NO_CLUSTER", message, next });
  } else checkObservable(terms, observed, findings);
  if (terms.recipe && observed.live?.state) {
    checkRegistryIsSame(terms.recipe, observed.live.state, findings);
    checkFit(terms.recipe, observed.live, findings);
  }
  findings.throwIfAny();

  const [recipe, live] = [required(terms.recipe, "the recipe"), required(observed.live, "the cluster")];
  const gateways = gatewaysOf(recipe.cluster, observed);
  const due = dueApps(terms, recipe, live);
  const isKnown = !terms.relaunch && live.apps.some(({ imageDigest }) => imageDigest === recipe.imageDigest);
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
      findings.warn({ code: "NO_EFFECT", host, message: "the host is not a member, and an app image adds no host" });
  }
  findings.throwIfAny();

  const lead = hostAsItIs(required(gateways[0], "a master"));
  const replicas = holders.map(hostAsItIs);
  const pushes = sendsImages && Boolean(recipe.registry?.external);
  const changes = [
    ...replicas.map((host) => change("add-images", host)),
    ...(pushes ? [change("add-images", undefined, "to the external registry")] : []),
    ...due.changes,
  ];
  const masters = addressesOf(gateways);
  const { each } = stagesFor(recipe, { ...NO_CLUSTER, masters, gateways: masters, registryHosts });
  const launcher = recipe.apps.length > 0 ? [lead] : [];
  const runbook = [
    each("registry-files", replicas, VITAL),
    each("registry-sync", replicas, VITAL),
    each("registry-push", pushes ? [lead] : [], VITAL),
    each("app-files", launcher, VITAL),
    each("apps", launcher, ALONE),
  ].flat();
  const plan = {
    clusterId,
    changes,
    warnings: findings.warnings,
    inputs: due.inputs,
    hosts: everyHostAsItIs(observed),
    stages: changes.length > 0 ? runbook : [],
    ...SAME_MEMBERS,
  };
  return { plan, recipe, hostsToRecord: gateways.map(({ spec }) => spec) };
}
