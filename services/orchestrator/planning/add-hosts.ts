import { readsV1beta4 } from "../../../lib/cluster/kubernetes-version.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Phase } from "../../../lib/contracts/phases.js";
import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { runsK0s } from "../../../lib/hosts/container-runtimes.js";
import { renewOneByOne } from "../workflows/cert-renew.js";
import { stagesFor } from "./stage.js";

export interface Addition {
  hosts: Host[];
  /** The master that runs cluster hooks and apps. It starts the cluster if there is none. */
  lead: Host;
  startsCluster: boolean;
  toSeed: Host[];
  /** Set for an install: every host of the cluster, those that an earlier run joined included. */
  installing: Host[] | undefined;
}

/** Install and scale-up. */
export function addHosts(recipe: Recipe, topology: Topology, addition: Addition): Stage[] {
  const { each, hostHooks, clusterHooks } = stagesFor(recipe, topology);
  const { hosts, lead, startsCluster, installing, toSeed } = addition;
  const masters = hosts.filter(isMaster);
  const workers = hosts.filter((host) => !isMaster(host));
  const first = startsCluster ? [lead] : [];
  const joiningMasters = masters.filter((master) => !first.includes(master));
  // One replica is enough to pull from, so a slow new master holds nobody up unless it has the only one.
  const hasReplica = topology.registryHosts.some(
    (address) => !joiningMasters.some((master) => master.address === address),
  );
  const joinAfter: Phase[] = ["registry-push", "init", "leave-etcd", "delete-node", "bar-node"];
  if (!hasReplica) joinAfter.push("registry");
  const clusterHook = clusterHooks(installing ? "pre-install" : "pre-scaleup", lead);
  const lastHooks = installing ? "pre-kubeadm-init-host" : "pre-kubeadm-join-host";
  const launcher = installing && recipe.apps.length > 0 ? [lead] : [];
  const hooks = [
    ...hostHooks("post-init-host", hosts),
    ...clusterHooks(installing ? "post-install" : "post-scaleup", lead),
  ];
  // An older kubeadm gives every certificate one year.
  const renewal =
    readsV1beta4(recipe) || runsK0s(recipe) ? [] : renewOneByOne(recipe, topology, masters, { vital: false });
  // Manifests need no more masters, so the pod network can start meanwhile. This kubeadm adds them with no loss of quorum.
  const launchesEarly =
    launcher.length > 0 &&
    workers.length > 0 &&
    hooks.length === 0 &&
    readsV1beta4(recipe) &&
    !runsK0s(recipe) &&
    recipe.apps.every(({ isManifest }) => isManifest) &&
    !joiningMasters.includes(lead);
  const [early, late] = launchesEarly ? [[...first, ...workers], joiningMasters] : [[], hosts];
  const apps = each("apps", launcher, { waitFor: ["node-settings"], vital: true });
  const mastersWait = masters.length > 1 && !runsK0s(recipe);
  const joinsInHalves = startsCluster && readsV1beta4(recipe) && !runsK0s(recipe);
  return [
    prepareHosts(recipe, topology, { hosts, toSeed, clusterHook, lastHooks }),
    each("registry-push", installing && recipe.registry?.external ? [lead] : [], { vital: true }),
    each("init", first, { vital: true, commits: true }),
    each("prefetch-images", mastersWait ? joiningMasters : [], { waitFor: ["registry-push"] }),
    each("register-master", joinsInHalves ? joiningMasters : [], { waitFor: joinAfter }),
    // etcd takes one new member at a time.
    each("join-master", joiningMasters, { waitFor: joinAfter, atOnce: 1, commits: true }),
    each("join-worker", workers, { waitFor: joinAfter, commits: true }),
    renewal,
    hooks,
    launchesEarly ? [...each("node-settings", early), ...apps] : [],
    each("node-settings", late),
    launchesEarly ? [] : apps,
    each("node-ready", installing ?? hosts, { waitFor: ["apps"] }),
    hostHooks(installing ? "post-install-host" : "post-scaleup-host", installing ?? hosts),
  ].flat();
}

export interface Preparation {
  hosts: Host[];
  /** The cluster hook that comes between the rootfs and the hosts' own hooks. */
  clusterHook: Stage[];
  /** Hosts with a replica from an earlier life, which needs the image's files again. */
  toSeed: Host[];
  /** sealer 0.8's PreInit or PreJoin. */
  lastHooks: "pre-kubeadm-init-host" | "pre-kubeadm-join-host";
}

/** All that a host needs before kubeadm. A replica has every image before it serves. */
export function prepareHosts(recipe: Recipe, topology: Topology, preparation: Preparation): Stage[] {
  const { hosts, clusterHook, toSeed, lastHooks } = preparation;
  const { each, once, hostHooks } = stagesFor(recipe, topology);
  const replicas = hosts.filter(({ address }) => topology.registryHosts.includes(address));
  const thenCheckNames = (...hooks: Stage[][]): Stage[] => each("check-name", hooks.flat().length > 0 ? hosts : []);
  const [first, middle, last] = [
    hostHooks("pre-rootfs-host", hosts),
    hostHooks("pre-init-host", hosts),
    hostHooks(lastHooks, hosts),
  ];
  return [
    each("preflight", hosts),
    each("host-aliases", hosts),
    each(
      "hostname",
      hosts.filter(({ hostname }) => hostname),
    ),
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

/** Puts a host that failed to join back as it was found. */
export function rollBackHost(recipe: Recipe, topology: Topology, hosts: Host[]): Stage[] {
  const { each } = stagesFor(recipe, topology);
  return [
    each("save-logs", hosts, { undoes: "container-runtime", bestEffort: true }),
    each("leave-etcd", hosts, { undoes: "join-master" }),
    each("reset", hosts, { undoes: "init" }),
    each("reset", hosts, { undoes: "register-master" }),
    each("reset", hosts, { undoes: "join-master" }),
    each("reset", hosts, { undoes: "join-worker" }),
    // A host that died in mid-join cannot be reset, and its Node must go all the same.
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
