import { isDeepStrictEqual } from "node:util";
import { API_PROXY_PORT } from "../../../../lib/cluster/endpoints.js";
import { externalEtcdIn, externalEtcdOf } from "../../../../lib/cluster/external-etcd.js";
import { cgroupDriverOf, documentOf, etcdDataIn, etcdDataOf } from "../../../../lib/cluster/kubeadm-settings.js";
import { compareVersions } from "../../../../lib/cluster/kubernetes-version.js";
import { isMaster, nodeNameOf } from "../../../../lib/cluster/node-settings.js";
import type { Host, LiveCluster, Recipe, Stage, Topology } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { INPUT } from "../../../../lib/steps/inputs.js";
import { type DesiredCluster, withWaivers } from "../../cluster/desired-cluster.js";
import { outdatedFiles } from "../../cluster/file-digests.js";
import { Findings } from "../../cluster/findings.js";
import {
  addressesOf,
  certificateOf,
  controlPlaneVersionOf,
  factsOf,
  gatewaysOf,
  liveSettingsOf,
  loginProblemsOf,
  type Observed,
  type SeenHost,
  settingAt,
} from "../../cluster/observed.js";
import { checkFitnessForImage } from "../../cluster/preflight/check-fitness.js";
import { probeHosts } from "../../cluster/preflight/probe-hosts.js";
import { INSTALL_UNFINISHED } from "../../cluster/problems.js";
import { fromClusterfile, readRequestedFile } from "../../cluster/read-cluster.js";
import { checkNoUpgrade, checkSettings, identifyCluster } from "../../planning/check-cluster.js";
import {
  byAddress,
  change,
  type Draft,
  everyHostAsItIs,
  hostAsListed,
  inOrder,
  managedHosts,
  SAME_MEMBERS,
} from "../../planning/draft.js";
import { removeSealerClusterfile, unpinSettings } from "../../planning/inherited-settings.js";
import { checkAdoptionWithoutOidc } from "../../planning/oidc.js";
import { type Rules, stagesFor } from "../../planning/stage.js";
import { members, type Workflow } from "../../planning/workflow.js";
import { checkOldRegistry, fitContainerds, originOf, takeOverEndpoint, withOldRegistry } from "./take-over.js";

/** Takes over the listed Nodes of a cluster that kubeadm installed, by hand or for another tool. */
export const adopt: Workflow<"adopt"> = {
  call: "adopt",
  name: "adopt",
  role: "operate",
  traits: ["appliesFile", "savesClusterfile", "adoptsHosts"],
  unsupported: { on: ({ canBeAdopted }) => !canBeAdopted, next: "only a kubeadm cluster can be adopted" },
  read: async (context, request) =>
    withWaivers(await fromClusterfile(context, await readRequestedFile(context, request)), request.waivedChecks),
  observes: {
    foreignMasters: true,
    api: true,
    hosts: members,
    replicas: true,
    surveys: (desired, observer) => probeHosts(desired, observer, { joining: [], staging: true }),
  },
  plan: planAdoption,
};

function checkHost(desired: DesiredCluster, host: SeenHost, clusterId: string, findings: Findings): void {
  const { address, node, observation, spec } = host;
  const { facts, error, unreachable } = observation ?? {};
  const report = (code: string, message: string, next: string): void =>
    findings.badInput({ code, host: address, message, next });
  if (error) findings.cannotLogIn(error);
  if (unreachable) findings.badInput(unreachable);
  if (!facts) return;
  if (facts.owner && facts.owner.clusterId !== clusterId) {
    findings.refuse({
      code: "HOST_TAKEN",
      host: address,
      message: `the host belongs to another cluster, named ${facts.owner.cluster}`,
    });
  } else if (!node || !facts.kubernetesFiles.includes("/etc/kubernetes/kubelet.conf")) {
    report(
      "NOT_A_MEMBER",
      "the cluster has no kubeadm Node at this address",
      "list members only, by their Nodes' internal addresses; `slipway apply` adds hosts afterwards",
    );
  } else if (node.controlPlane !== isMaster(spec)) {
    report("WRONG_ROLE", `the host is a ${node.controlPlane ? "master" : "worker"}`, "correct its roles");
  } else if (node.name !== nodeNameOf(desired.recipe?.env ?? {}, address, facts.hostname)) {
    report(
      "NODE_NAME_DIFFERS",
      `the Node is named ${node.name}, but the host is named ${facts.hostname}`,
      "give the host its Node's name",
    );
  }
}

function checkImage(recipe: Recipe, live: LiveCluster, hosts: SeenHost[], findings: Findings): void {
  const settings = liveSettingsOf(live);
  const refuse = (what: string, next: string, host = ""): void =>
    findings.refuse({ code: "CANNOT_ADOPT", host, message: what, next });
  for (const host of hosts.filter(({ node }) => node?.controlPlane)) {
    const version = controlPlaneVersionOf(host);
    if (compareVersions(version, recipe.kubernetesVersion) === 0) continue;
    const next = `hosts that join later must match, so name an image of that version, as from \`slipway image create --kubernetes ${version}\``;
    refuse(
      `this master runs Kubernetes ${version}, and ${recipe.image} holds ${recipe.kubernetesVersion}`,
      next,
      host.address,
    );
  }
  const liveEtcd = externalEtcdIn(settings);
  if (!isDeepStrictEqual(liveEtcd, externalEtcdOf(recipe)))
    refuse("the file's etcd.external is not the cluster's", "take it from `slipway import --from-cluster MASTER`");
  if (!liveEtcd && etcdDataIn(settings) !== etcdDataOf(recipe))
    refuse(
      `etcd's data is in ${etcdDataIn(settings)}`,
      "set etcd.local.dataDir in the file's ClusterConfiguration to that folder",
    );
  const cgroupDriver = live.cgroupDriver || "cgroupfs";
  if (cgroupDriver !== cgroupDriverOf(recipe.env))
    refuse(`the kubelets' cgroup driver is ${cgroupDriver}`, `add CgroupDriver=${cgroupDriver} to spec.env`);
  for (const { address, node } of hosts) {
    if (node && node.containerRuntime !== recipe.containerRuntime)
      refuse(
        `the node runs on ${node.containerRuntime}, and the image on ${recipe.containerRuntime}`,
        "set spec.containerRuntime.type, or name another image",
        address,
      );
  }
  const path = "networking.podSubnet";
  const [own, wanted] = [settingAt(settings, path), settingAt(documentOf(recipe, "ClusterConfiguration"), path)];
  if (own && own !== wanted)
    findings.warn({
      code: "SETTING_DIFFERS",
      message: `the cluster's ${path} is ${own}, and stays so`,
      next: "put that in the file's ClusterConfiguration, for its apps and its clean-up",
    });
}

/** The registry of sealer's own images keeps running, and any other that Slipway knows gives up its port. */
function checkPorts(recipe: Recipe, host: SeenHost, findings: Findings): void {
  const { owner, listeningPorts = [] } = factsOf(host) ?? {};
  const needsRegistryPort = !recipe.registry?.external && withOldRegistry(recipe, [host]).length === 0;
  const needed = recipe.hasOptionalScripts
    ? [API_PROXY_PORT, ...(needsRegistryPort ? [recipe.registry?.port] : [])]
    : [];
  const taken = listeningPorts.filter((port) => needed.includes(port));
  if (owner || taken.length === 0) return;
  const next = "free it, or choose another port for the registry";
  findings.unfit({
    check: "ports",
    code: "PORT_IN_USE",
    host: host.address,
    message: `ports that the node needs are in use: ${taken.join(", ")}`,
    next,
  });
}

function checkCluster(desired: DesiredCluster, observed: Observed, listed: SeenHost[], findings: Findings): void {
  const { live, apiProblems } = observed;
  const refuse = (message: string, next: string, host = ""): void =>
    findings.refuse({ code: "CANNOT_ADOPT", host, message, next });
  if (!live) {
    const unreachable = loginProblemsOf(listed);
    for (const each of [...apiProblems, ...unreachable]) findings.cannotObserve(each);
    refuse(
      "no working kubeadm cluster was found on these hosts",
      "check the masters' addresses; `slipway apply` installs a new cluster",
    );
    return;
  }
  if (!live.state && listed.some((host) => factsOf(host)?.owner)) findings.refuse(INSTALL_UNFINISHED);
  if (live.state && live.state.cluster !== desired.spec.name)
    refuse(`Slipway knows this cluster as ${live.state.cluster}`, "correct metadata.name");
  if (new Set(listed.flatMap((host) => certificateOf(host, "ca")?.fingerprint ?? [])).size > 1)
    refuse("the hosts belong to more than one cluster", "list one cluster's hosts only");
  const unlisted = [...observed.hosts.values()].filter((host) => !listed.includes(host));
  for (const { address: host, node } of unlisted.filter(({ node }) => node && !node.record)) {
    if (node?.controlPlane) refuse("the file does not list this master", "list every master", host);
    else
      findings.warn({
        code: "UNMANAGED_NODE",
        host,
        message: `the file does not list the Node ${node?.name}, so it is left alone`,
      });
  }
}

function planAdoption(desired: DesiredCluster, observed: Observed): Draft {
  const findings = new Findings(desired);
  const clusterId = identifyCluster(desired, { ...observed, adopting: false }, findings);
  const listed = desired.listed.flatMap(({ address }) => observed.hosts.get(address) ?? []);
  const adopted = listed.filter(({ node }) => !node?.record);
  checkCluster(desired, observed, listed, findings);
  findings.throwIfAny();

  const [recipe, live] = [required(desired.recipe, "the recipe"), required(observed.live, "the cluster")];
  if (live.state) {
    checkSettings(recipe, live.state, findings);
    checkNoUpgrade(live.state, findings);
  }
  checkImage(recipe, live, adopted, findings);
  checkAdoptionWithoutOidc(recipe, live, findings);
  for (const host of adopted) {
    checkHost(desired, host, clusterId, findings);
    checkPorts(recipe, host, findings);
    checkFitnessForImage(recipe, host, findings);
  }
  for (const each of outdatedFiles(desired, observed).problems) findings.badInput(each);
  findings.throwIfAny();

  const { external, ha, port } = required(recipe.registry, "the registry");
  const masters = gatewaysOf(recipe.cluster, observed);
  const serves = (host: SeenHost): boolean =>
    host.replica?.installed ||
    (!external && !recipe.hasOptionalScripts && Boolean(factsOf(host)?.listeningPorts.includes(port)));
  const formerRegistries = withOldRegistry(recipe, adopted);
  const holders = [...new Set([...masters.filter(serves), ...withOldRegistry(recipe, masters), ...masters])];
  const topology = {
    masters: addressesOf(masters),
    gateways: addressesOf(masters),
    registryHosts: external ? [] : addressesOf(ha ? holders : holders.slice(0, 1)),
    registrySources: addressesOf(masters.filter(serves)),
  };
  for (const host of formerRegistries) checkOldRegistry(recipe, host, topology.registryHosts, findings);
  findings.throwIfAny();
  const hosts = adopted.map(hostAsListed);
  const former = formerRegistries.map(hostAsListed);
  const endpoint = takeOverEndpoint(desired, live, topology, listed, findings);

  const { stages, changes } = inOrder(
    {
      stages: hosts.length > 0 ? adoptCluster(recipe, topology, hosts, former) : [],
      changes: [
        ...adopted.map((host) =>
          change("adopt", host, `as a ${isMaster(host.spec) ? "master" : "worker"}${originOf(host)}`),
        ),
        ...former.map((host) =>
          change("retire-registry", host, "a replica takes its images, name and port; its folder stays"),
        ),
      ],
    },
    fitContainerds(recipe, topology, listed),
    unpinSettings(recipe, live, topology, topology.masters),
    endpoint,
    removeSealerClusterfile(recipe, live, topology),
  );
  const plan = {
    ...SAME_MEMBERS,
    clusterId,
    warnings: findings.warnings,
    changes,
    hosts: { ...everyHostAsItIs(observed), ...byAddress(hosts) },
    stages,
    inputs: { ...INPUT.adopts.write(!live.state || live.state.adopted), ...endpoint.inputs },
  };
  return { plan, recipe, hostsToRecord: managedHosts(observed) };
}

/** sealer's registry goes on running on `registrySources`. Those on `former` give way to a replica. */
function adoptCluster(recipe: Recipe, topology: Topology, hosts: Host[], former: Host[]): Stage[] {
  const { each, once } = stagesFor(recipe, topology);
  const { registryHosts, registrySources } = topology;
  const masters = hosts.filter((host) => isMaster(host) && !registrySources.includes(host.address));
  const replicas = masters.filter(({ address }) => registryHosts.includes(address));
  const isExternal = recipe.registry?.external;
  const sources = [...registrySources, ...addressesOf(former)];
  const syncing = stagesFor(recipe, { ...topology, registrySources: sources });
  // Every replica has the earlier registry's images before that registry stops.
  const afterCopy: Rules = { vital: true, waitFor: ["take-old-images"] };
  return [
    // This comes first, so that an `apply` never takes a half-adopted cluster for an unfinished install.
    once("save-state", { barrier: true }),
    each("mark-host", hosts, { vital: true }),
    each("adopt-node", hosts, { vital: true }),
    each("host-aliases", hosts),
    each("rootfs", hosts),
    once("registry-authority", { waitFor: ["adopt-node"] }),
    each("take-old-images", former, { vital: true }),
    syncing.each("registry-sync", sources.length > 0 ? replicas : [], former.length > 0 ? afterCopy : {}),
    each("retire-registry", former, { waitFor: ["registry-authority", "registry-sync"] }),
    each("registry", isExternal ? [] : masters, { waitFor: ["registry-authority"] }),
    each("registry-push", isExternal ? masters.slice(0, 1) : []),
    each("registry-client", hosts, { waitFor: ["registry-authority"] }),
    each("api-proxy", hosts),
    each("node-settings", hosts),
  ].flat();
}
