import { readsV1beta4 } from "../../../lib/cluster/kubernetes-version.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Phase } from "../../../lib/contracts/phases.js";
import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { runsK0s } from "../../../lib/hosts/container-runtimes.js";
import { prepareHosts } from "./prepare-hosts.js";
import { renewOneByOne } from "./renew-certificates.js";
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
