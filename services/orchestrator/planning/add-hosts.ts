import { distributionOf } from "../../../lib/cluster/distribution.js";
import { runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { hooksFor } from "../../../lib/cluster/hooks-for.js";
import { joinsEtcdAsLearner } from "../../../lib/cluster/kubernetes-version.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Phase } from "../../../lib/contracts/phases.js";
import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { addressesOf } from "../cluster/observed.js";
import { stagesFor, VITAL } from "./stage.js";

interface Addition {
  hosts: Host[];
  /** The master that runs cluster hooks and apps, and that starts the cluster if there is none. */
  lead: Host;
  startsCluster: boolean;
  toSeed: Host[];
  /** Set only for an install, to every host of the cluster, including those that an earlier run joined. */
  installing: Host[] | undefined;
  /** How long a host may take to become Ready, if not the phase's usual deadline. */
  readySeconds?: number;
  /** A later step commits the hosts, so one that fails before it is rolled back even though it has joined. */
  commitsLater?: boolean;
}

/** The hosts of each step that only some of the new hosts run. */
interface Parts {
  /** The master that starts the cluster, if there is none yet. */
  founder: Host[];
  joiningMasters: Host[];
  workers: Host[];
  pushingImages: Host[];
  prefetching: Host[];
  registering: Host[];
  launchingApps: Host[];
  settledBeforeApps: Host[];
  settledAfterApps: Host[];
}

const INSTALL_HOOKS = {
  before: "pre-install",
  beforeKubeadm: "pre-kubeadm-init-host",
  after: "post-install",
  last: "post-install-host",
} as const;

const SCALE_UP_HOOKS = {
  before: "pre-scaleup",
  beforeKubeadm: "pre-kubeadm-join-host",
  after: "post-scaleup",
  last: "post-scaleup-host",
} as const;

function partsOf(recipe: Recipe, { hosts, lead, startsCluster, installing }: Addition): Parts {
  const { hasStaticPodControlPlane, joinsMastersInPhases } = distributionOf(recipe);
  const masters = hosts.filter(isMaster);
  const workers = hosts.filter((host) => !isMaster(host));
  const founder = startsCluster ? [lead] : [];
  const joiningMasters = masters.filter((master) => !founder.includes(master));
  // A member that is no learner costs etcd its quorum until it runs. A registered kubelet would start it only after its
  // call to the API has timed out, and the controllers would meanwhile lose their leases.
  const joinsInPhases = joinsMastersInPhases && joinsEtcdAsLearner(recipe);
  const launchesApps = installing !== undefined && recipe.apps.length > 0;
  const hasHooksBeforeApps =
    hosts.some((host) => hooksFor(recipe, "post-init-host", host).length > 0) ||
    hooksFor(recipe, INSTALL_HOOKS.after, lead).length > 0;
  // Manifests need only one master, so the pod network can start while the others join, if no join risks quorum.
  const launchesEarly =
    launchesApps &&
    joinsInPhases &&
    workers.length > 0 &&
    !hasHooksBeforeApps &&
    recipe.apps.every(({ isManifest }) => isManifest) &&
    !joiningMasters.includes(lead);
  return {
    founder,
    joiningMasters,
    workers,
    pushingImages: installing && recipe.registry?.external ? [lead] : [],
    prefetching: masters.length > 1 && hasStaticPodControlPlane ? joiningMasters : [],
    registering: startsCluster && joinsInPhases ? joiningMasters : [],
    launchingApps: launchesApps ? [lead] : [],
    settledBeforeApps: launchesEarly ? [...founder, ...workers] : hosts,
    settledAfterApps: launchesEarly ? joiningMasters : [],
  };
}

/** One replica is enough to pull from, so a join waits for the new masters' replicas only if there is no other. */
function phasesBeforeJoin({ registryHosts }: Topology, joiningMasters: Host[]): Phase[] {
  const phases: Phase[] = ["registry-push", "init", "leave-etcd", "delete-node", "bar-node"];
  const hasReplica = registryHosts.some((address) => !addressesOf(joiningMasters).includes(address));
  return hasReplica ? phases : [...phases, "registry"];
}

/** The runbook of an install and of a scale-up. */
export function addHosts(recipe: Recipe, topology: Topology, addition: Addition): Stage[] {
  const { each, hostHooks, clusterHooks } = stagesFor(recipe, topology);
  const { hosts, lead, installing, toSeed, readySeconds, commitsLater } = addition;
  const hooks = installing ? INSTALL_HOOKS : SCALE_UP_HOOKS;
  const parts = partsOf(recipe, addition);
  const waitFor = phasesBeforeJoin(topology, parts.joiningMasters);
  const clusterHook = clusterHooks(hooks.before, lead);
  return [
    prepareHosts(recipe, topology, { hosts, toSeed, clusterHook, lastHooks: hooks.beforeKubeadm }),
    each("registry-push", parts.pushingImages, VITAL),
    each("init", parts.founder, { vital: true, commits: true }),
    each("prefetch-images", parts.prefetching, { waitFor: ["registry-push"] }),
    each("register-master", parts.registering, { waitFor }),
    // etcd takes one new member at a time.
    each("join-master", parts.joiningMasters, { waitFor, atOnce: 1, commits: !commitsLater }),
    each("join-worker", parts.workers, { waitFor, commits: !commitsLater }),
    hostHooks("post-init-host", hosts),
    clusterHooks(hooks.after, lead),
    each("node-settings", parts.settledBeforeApps),
    each("apps", parts.launchingApps, { waitFor: ["node-settings"], vital: true }),
    each("node-settings", parts.settledAfterApps),
    each("node-ready", installing ?? hosts, { waitFor: ["apps"], deadlineSeconds: readySeconds }),
    hostHooks(hooks.last, installing ?? hosts),
  ].flat();
}

interface Preparation {
  hosts: Host[];
  /** The cluster hook that comes between the rootfs and the hosts' own hooks. */
  clusterHook: Stage[];
  /** The hosts that still have a replica from an earlier membership, which needs the image's files again. */
  toSeed: Host[];
  /** The phase of sealer 0.8's PreInit or PreJoin hooks. */
  lastHooks: "pre-kubeadm-init-host" | "pre-kubeadm-join-host";
}

/** The steps that a host needs before kubeadm runs. A replica gets every image before it serves. */
export function prepareHosts(recipe: Recipe, topology: Topology, preparation: Preparation): Stage[] {
  const { hosts, clusterHook, toSeed, lastHooks } = preparation;
  const { each, once, hostHooks } = stagesFor(recipe, topology);
  const replicas = hosts.filter(({ address }) => topology.registryHosts.includes(address));
  const renamed = hosts.filter(({ hostname }) => hostname);
  const thenCheckNames = (...hooks: Stage[][]): Stage[] => each("check-name", hooks.flat().length > 0 ? hosts : []);
  const [first, middle, last] = [
    hostHooks("pre-rootfs-host", hosts),
    hostHooks("pre-init-host", hosts),
    hostHooks(lastHooks, hosts),
  ];
  return [
    each("preflight", hosts),
    each("host-aliases", hosts),
    each("hostname", renamed),
    first,
    each("rootfs", hosts),
    clusterHook,
    middle,
    thenCheckNames(first, clusterHook, middle),
    each("container-runtime", hosts),
    once("registry-authority"),
    each("registry-files", toSeed),
    each("registry-sync", topology.registrySources.length > 0 ? replicas : []),
    each("registry", recipe.registry?.external ? [] : hosts.filter(isMaster), { waitFor: ["registry-authority"] }),
    each("registry-client", hosts, { waitFor: ["registry-authority"] }),
    each("api-proxy", hosts),
    last,
    thenCheckNames(last),
  ].flat();
}

/** The runbook that puts a host which failed to join back as it was found. */
export function rollBackHost(recipe: Recipe, topology: Topology, hosts: Host[]): Stage[] {
  const { each } = stagesFor(recipe, topology);
  return [
    each("save-logs", hosts, { undoes: "container-runtime", bestEffort: true }),
    each("leave-etcd", runsEtcd(recipe) ? hosts : [], { undoes: "join-master" }),
    each("reset", hosts, { undoes: "init" }),
    each("reset", hosts, { undoes: "register-master" }),
    each("reset", hosts, { undoes: "join-master" }),
    each("reset", hosts, { undoes: "join-worker" }),
    // A host that died while joining cannot be reset, but its Node must still be deleted.
    each("delete-node", hosts, { undoes: "register-master", followsThrough: true }),
    each("delete-node", hosts, { undoes: "join-master", followsThrough: true }),
    each("delete-node", hosts, { undoes: "join-worker", followsThrough: true }),
    each("remove-api-proxy", hosts, { undoes: "api-proxy" }),
    each("remove-registry-client", hosts, { undoes: "registry-client" }),
    each("remove-registry", hosts, { undoes: "registry" }),
    each("remove-container-runtime", hosts, { undoes: "container-runtime" }),
    each("remove-host-aliases", hosts, { undoes: "host-aliases" }),
    each("remove-rootfs", hosts, { undoes: "rootfs" }),
    each("release-host", hosts, { undoes: "preflight" }),
  ].flat();
}

/** Renews the masters' certificates in turn. Each API server is back before the next one restarts. */
export function renewOneByOne(recipe: Recipe, topology: Topology, masters: Host[]): Stage[] {
  const { each } = stagesFor(recipe, topology);
  const rules = { barrier: true, vital: true };
  return masters.flatMap((master) => [
    ...each("renew-certificates", [master], rules),
    ...each("api-ready", [master], rules),
  ]);
}
