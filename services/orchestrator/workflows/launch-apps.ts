import { isSpare } from "../../../lib/cluster/node-settings.js";
import { LARGEST_SETTINGS_BYTES, NAMESPACE_ADVICE } from "../../../lib/clusterfile/app-entries.js";
import { builtInEnvNames } from "../../../lib/clusterfile/env.js";
import { renderedName } from "../../../lib/clusterfile/host-files.js";
import { withSecretsOf } from "../../../lib/clusterfile/placeholders.js";
import { appEntryCodec, appSettingsCodec, clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type { AppEntry, ClusterSpec, LaunchAppsRequest, Recipe } from "../../../lib/contracts/types.js";
import { badInput, problem, required } from "../../../lib/errors.js";
import { isUnder } from "../../../lib/images/file-tree.js";
import { APP_INSTALLER } from "../../../lib/images/labels.js";
import { show } from "../../../lib/messages.js";
import { appFolder, isEnvName, isNamespaceName } from "../../../lib/names.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { parseValues } from "../cluster/app-objects.js";
import { appsFrom, installedAs, specOfEntry } from "../cluster/app-settings.js";
import { bareCluster } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import { offEventLoop } from "../cluster/in-isolation.js";
import { type LaunchWish, observeLaunch } from "../cluster/observe-apps.js";
import { addressesOf, gatewaysOf, type Observed, replicaHolders } from "../cluster/observed.js";
import { loadRecipe } from "../cluster/read-cluster.js";
import { findRecord, type ReadClusterfile } from "../cluster/read-target.js";
import { findImage } from "../cluster/stored-images.js";
import { checkFit, launchImage, reportAppFindings, settingsDifferences } from "../planning/app-images.js";
import { checkObservable, checkRegistryIsSame, identifyCluster } from "../planning/check-cluster.js";
import { type Draft, everyHostAsItIs, hostAsItIs, SAME_MEMBERS } from "../planning/draft.js";
import { dueApps } from "../planning/due-apps.js";
import { NO_CLUSTER } from "../planning/stage.js";
import { controlPlanes, type Workflow } from "../planning/workflow.js";

/** Launches an app image on a running cluster. No host joins or leaves, and the cluster's own image stays. */
export const launchApps: Workflow<"launchApps", LaunchWish> = {
  call: "launchApps",
  name: "launch-apps",
  role: "operate",
  read: appsFromRequest,
  observes: { api: true, hosts: controlPlanes, replicas: true, surveys: observeLaunch },
  plan: planApps,
};

/** The terms' recipe has only the request's own settings. The look at the cluster resolves the one that is launched. */
async function wishFor(
  context: ServiceContext,
  cluster: ClusterSpec,
  entry: AppEntry,
): Promise<Omit<LaunchWish, "inherits" | "relaunch">> {
  const spec = specOfEntry(cluster, entry);
  const { recipe } = await loadRecipe(context, { spec, listed: spec.hosts, file: "", imageLine: 0 });
  return { ...bareCluster({ ...spec, env: cluster.env }, recipe), entry };
}

async function appsFromRequest(context: ServiceContext, request: LaunchAppsRequest): Promise<LaunchWish> {
  const { image, apps: names, namespace, relaunch } = request;
  if ((await findImage(context, image)).image.type !== APP_INSTALLER) {
    const message = `${image} is not an app image, and no master is named to install it on`;
    throw badInput({ code: "NO_MASTER", message, next: "name at least one with --masters" });
  }
  const invalid = Object.keys(request.env).find((name) => !isEnvName(name));
  if (invalid !== undefined)
    throw badInput({ code: "INVALID_ENV", message: `${show(invalid)} cannot name an env entry` });
  if (namespace && !isNamespaceName(namespace))
    throw badInput({
      code: "INVALID_NAMESPACE",
      message: `${show(namespace)} is not a namespace's name`,
      next: NAMESPACE_ADVICE,
    });
  if (Buffer.byteLength(request.values + JSON.stringify(request.env)) > LARGEST_SETTINGS_BYTES)
    throw badInput({
      code: "INVALID_APP_ENTRY",
      message: "the settings are too large for the cluster to remember",
      next: "move large files into the image",
    });
  const values =
    request.values &&
    (await offEventLoop(context, "cluster/app-objects.js", { parseValues }).parseValues(request.values));
  const record = await findRecord(context, request.cluster);
  const recorded = await context.vault.get(clusterSpecCodec, record.specRef);
  const env = Object.fromEntries(Object.entries(request.env).filter(([name]) => !builtInEnvNames.has(name)));
  const application = names.length > 0 ? { commands: [], launch: { names }, apps: [] } : undefined;
  const wish = await wishFor(context, recorded, appEntryCodec.create({ image, namespace, values, env, application }));
  return {
    ...wish,
    inherits: request.resetSettings ? "nothing" : "everything",
    relaunch,
    recordedId: record.clusterId,
  };
}

/** The entry that gives the same recipe as a Clusterfile which names an app image. */
function entryOfFile(
  { image, env: given, configs, application }: ClusterSpec,
  clusterEnv: Record<string, string>,
  recipe: Recipe,
): AppEntry {
  const env = Object.fromEntries(Object.entries(given).filter(([name, value]) => clusterEnv[name] !== value));
  const written = [...recipe.files.map(({ path }) => path), ...recipe.templates.map(({ path }) => renderedName(path))];
  const files = configs
    .filter(({ path, roles }) => roles.length === 0 && written.includes(path))
    .map((file) => ({ ...file, restart: undefined }));
  // A Clusterfile's env does not beat an app's own defaults, but an entry's does. Such defaults become the app's settings.
  const pinned = recipe.apps.flatMap(({ name }) => {
    const own = recipe.templates.find(({ path }) => isUnder(path, appFolder(name)))?.env ?? {};
    const winning = Object.entries(own).filter(([key]) => Object.hasOwn({ ...clusterEnv, ...env }, key));
    const hasSettings = application?.apps.some((app) => app.name === name);
    return !hasSettings && winning.some(([key]) => Object.hasOwn(env, key))
      ? appSettingsCodec.create({ name, env: Object.fromEntries(winning) })
      : [];
  });
  const { commands = [], launch, apps = [] } = application ?? {};
  const hasApplication = launch || commands.length + apps.length + pinned.length > 0;
  return appEntryCodec.create({
    image,
    env,
    files,
    application: hasApplication ? { commands, launch, apps: [...apps, ...pinned] } : undefined,
  });
}

/**
 * For an `apply` whose file names an app image. The file's hosts are used only to connect. The settings that describe
 * the cluster come from its record, if there is one.
 */
export async function appsFromFile(
  context: ServiceContext,
  clusterfile: ReadClusterfile,
): Promise<Omit<LaunchWish, "relaunch">> {
  const { spec: given, file, hostLines } = clusterfile;
  const record = await context.records.clusters.get(given.name);
  const recorded = record ? await context.vault.get(clusterSpecCodec, record.specRef) : { ...given, env: {} };
  const carried = { registry: recorded.registry, dataRoot: recorded.dataRoot, env: recorded.env };
  const cluster = { ...withSecretsOf(given, recorded, carried), ...carried, apps: [] };
  const spec = { ...cluster, env: { ...recorded.env, ...given.env } };
  const loaded = await loadRecipe(context, { ...clusterfile, spec, listed: spec.hosts });
  const entry = loaded.recipe
    ? entryOfFile(given, recorded.env, loaded.recipe)
    : appEntryCodec.create({ image: given.image });
  const message = "spec.apps has no effect in a file that names an app image";
  const ignored =
    given.apps.length > 0
      ? [problem({ code: "NO_EFFECT", file, message, next: "list apps in the cluster's own Clusterfile" })]
      : [];
  return {
    ...bareCluster({ ...cluster, apps: [entry] }, loaded.recipe),
    ...{ problems: [...clusterfile.problems, ...loaded.problems], warnings: [...clusterfile.warnings, ...ignored] },
    ...{ file, hostLines, entry, inherits: "values" },
  };
}

/** `run` removes nothing and changes no Clusterfile, so it says what is left to do. */
function warnOfLeftovers(
  terms: LaunchWish,
  recipe: Recipe,
  observed: Observed,
  isChanged: boolean,
  findings: Findings,
): void {
  const isWhole = !recipe.apps[0]?.settings?.entry?.application?.launch;
  for (const { key, name, imageDigest, kind } of appsFrom(observed.live?.apps ?? [], recipe.image)) {
    if (
      !isWhole ||
      kind === "commands" ||
      imageDigest === recipe.imageDigest ||
      recipe.apps.some((app) => app.key === key)
    )
      continue;
    const message = `${recipe.image} does not launch the app ${name}, which stays as it is`;
    findings.warn({ code: "APP_NOT_UNINSTALLED", message, next: `uninstall it with \`slipway app remove ${name}\`` });
  }
  if (isChanged && recipe.apps.some(({ key }) => installedAs(observed, key)?.listed)) {
    const message = `the cluster's Clusterfile lists ${terms.spec.image} or another version of it, and its next apply undoes this launch`;
    findings.warn({ code: "APP_IS_LISTED", message, next: "make the same change in spec.apps" });
  }
  for (const { address: host, known, node, spec } of observed.hosts.values()) {
    if (known && !node && !isSpare(spec))
      findings.warn({ code: "NO_EFFECT", host, message: "the host is not a member, and an app image adds no host" });
  }
}

function planApps(terms: LaunchWish, observed: Observed): Draft {
  const findings = new Findings(terms);
  const clusterId = identifyCluster(terms, observed, findings);
  if (!observed.live?.state && observed.apiProblems.length === 0) {
    const message = `${terms.spec.image} is an app image, and no installed cluster named ${terms.spec.name} answers`;
    const next = "install the cluster from a base image first, or see what `slipway status` says";
    findings.refuse({ code: "NO_CLUSTER", message, next });
  } else checkObservable(terms, observed, findings);
  if (terms.problems.length === 0) reportAppFindings(observed, findings);
  const resolved = observed.apps ? observed.apps.images[0]?.recipe : terms.recipe;
  if (resolved && observed.live?.state) {
    checkRegistryIsSame(resolved, observed.live.state, findings);
    const versions = observed.live.nodes
      .filter(({ controlPlane }) => controlPlane)
      .map(({ kubeletVersion }) => kubeletVersion);
    checkFit(resolved, versions, observed, findings);
  }
  findings.throwIfAny();

  const recipe = required(resolved, "the recipe");
  const gateways = gatewaysOf(recipe.cluster, observed);
  const [masters, registryHosts = []] = [addressesOf(gateways), observed.live?.state?.registryHosts];
  const pad = {
    topology: { ...NO_CLUSTER, masters, gateways: masters, registryHosts },
    lead: hostAsItIs(required(gateways[0], "a master")),
    replicas: replicaHolders(observed)
      .filter(({ address }) => registryHosts.includes(address))
      .map(hostAsItIs),
  };
  const due = dueApps(terms, recipe, observed);
  const {
    stages,
    changes,
    differences = [],
  } = launchImage({ recipe, due, relaunch: terms.relaunch }, pad, observed, findings);
  const edits = changes.length > 0 ? settingsDifferences(recipe, observed) : [];
  warnOfLeftovers(terms, recipe, observed, edits.length > 0, findings);
  findings.throwIfAny();

  const plan = {
    clusterId,
    changes,
    warnings: findings.warnings,
    inputs: due.inputs,
    hosts: everyHostAsItIs(observed),
    stages,
    ...SAME_MEMBERS,
  };
  return { plan, recipe, hostsToRecord: gateways.map(({ spec }) => spec), differences: [...edits, ...differences] };
}
