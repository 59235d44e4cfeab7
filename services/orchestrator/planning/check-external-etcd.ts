// The rules for a cluster whose etcd Slipway does not run. They take the place of the rules about members and quorum.

import { credentialsOf, externalEtcdIn, externalEtcdOf, runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { compareVersions, minorOf } from "../../../lib/cluster/kubernetes-version.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { BACKUP_ADVICE, NEEDS_LOCAL_ETCD } from "../../../lib/clusterfile/external-etcd.js";
import type { ExternalEtcd, ExternalEtcdView, Recipe } from "../../../lib/contracts/types.js";
import { badInput, type ProblemFields, refused, type SlipwayError } from "../../../lib/errors.js";
import { LOCAL_ETCD_DATA } from "../../../lib/hosts/preflight.js";
import { givenFiles } from "../../../lib/hosts/settings/wanted-settings.js";
import { quote } from "../../../lib/shell.js";
import { downEndpoints, endpointsSeen, faultsOfMaster, isServed, raisedAlarms } from "../cluster/external-etcd.js";
import type { Findings } from "../cluster/findings.js";
import { addressesOf, factsOf, gatewaysOf, liveSettingsOf, type Observed, type SeenHost } from "../cluster/observed.js";
import type { Membership } from "./draft.js";
import type { Task, Workflow } from "./workflow.js";

/** The oldest etcd that `kubeadm init` accepts, from each minor version of Kubernetes on. */
const OLDEST_ETCD: { kubernetesMinor: number; version: string }[] = [
  { kubernetesMinor: 31, version: "3.5.11" },
  { kubernetesMinor: 34, version: "3.5.21" },
];

export function needsLocalEtcd(what: string, next: string): SlipwayError {
  const message = `${what} is not supported with an external etcd, which Slipway does not run`;
  return badInput({ code: NEEDS_LOCAL_ETCD, message, next });
}

/**
 * Refuses a workflow that needs Slipway's own etcd, and a file with another kind of etcd than the cluster's. The masters
 * themselves show their kind, so this holds while the API is down too.
 */
export function requireFittingEtcd({ name, terms: { recipe } }: Task, workflow: Workflow, observed: Observed): void {
  if (!recipe || recipe.isAppImage || workflow.traits?.includes("deletesCluster")) return;
  const [master] = gatewaysOf(recipe.cluster, observed);
  const isExternal = Boolean(master && factsOf(master)?.usesExternalEtcd);
  if (workflow.needsLocalEtcd && (isExternal || !runsEtcd(recipe))) throw needsLocalEtcd(name, workflow.needsLocalEtcd);
  // An adoption compares all of etcd.external with the cluster's.
  if (!master || isExternal === !runsEtcd(recipe) || workflow.traits?.includes("adoptsHosts")) return;
  throw refused({
    code: "SETTING_FIXED",
    message: `the cluster's etcd ${isExternal ? "is external" : "runs on its masters"}, and Slipway cannot move its data`,
    next: `${isExternal ? "put etcd.external back in" : "take etcd.external out of"} the ClusterConfiguration, or install a new cluster`,
  });
}

export function etcdDataStays(recipe: Recipe, hosts: SeenHost[]): ProblemFields[] {
  if (!hosts.some((host) => factsOf(host)?.usesExternalEtcd)) return [];
  const message =
    "the cluster's data, Secrets included, stays in the external etcd; the CA and any encryption key go with the masters";
  return [{ code: "ETCD_DATA_STAYS", message, next: `to remove the data, ${removalAdvice(externalEtcdOf(recipe))}` }];
}

const removalAdvice = (etcd: ExternalEtcd | undefined): string =>
  `run \`etcdctl del --prefix ${quote(etcd?.prefix ?? "/registry/")}\` on that etcd`;

interface Change {
  clusterId: string;
  hosts: Membership<SeenHost>;
  /** The plan gives the running masters the Clusterfile's settings and files. */
  converges: boolean;
  hasRollout: boolean;
}

/** A master that is to use an endpoint must reach it. Others' trouble stops only an install and a rollout. */
function checkReach(recipe: Recipe, etcd: ExternalEtcd, observed: Observed, change: Change, findings: Findings): void {
  const { live, externalEtcd: views = [] } = observed;
  const needsAll = !live || change.hasRollout;
  const joins = ({ master }: ExternalEtcdView): boolean => addressesOf(change.hosts.joining).includes(master);
  // The API works with the files that the masters have, so those of the Clusterfile would break it.
  const givesFiles = views.some(
    ({ master }) => Object.keys(givenFiles(recipe, master, credentialsOf(etcd))).length > 0,
  );
  const isCutOff = !views.some(isServed) && (views.some(joins) || (change.converges && givesFiles));
  const report = (fault: ProblemFields, stops: boolean): void => {
    // No waiver helps a rollout, whose health gates would wait for the endpoint.
    if (!stops) findings.warn(fault);
    else if (change.hasRollout) findings.refuse(fault);
    else findings.unfit({ ...fault, check: "etcd" });
  };
  for (const fault of downEndpoints(observed)) report(fault, needsAll || isCutOff);
  for (const fault of raisedAlarms(observed)) report(fault, needsAll);
  for (const view of views) for (const fault of faultsOfMaster(observed, view)) report(fault, needsAll || joins(view));
}

/** An API server that is pointed at another etcd, or at other keys, serves another cluster. */
function checkSameData(etcd: ExternalEtcd, observed: Observed, findings: Findings): void {
  const views = observed.externalEtcd ?? [];
  const ids = new Set(views.flatMap(({ endpoints }) => endpoints.flatMap(({ clusterId }) => clusterId || [])));
  const next = "list only members of the etcd that holds the cluster's data";
  if (ids.size > 1)
    findings.refuse({ code: "ETCD_DIFFERS", message: "the endpoints belong to more than one cluster of etcd", next });
  else if (ids.size === 1 && views.some(({ clusterIdInUse: id }) => id && !ids.has(id)))
    findings.refuse({ code: "ETCD_DIFFERS", message: "the endpoints are not those of the etcd in use", next });
  const { prefix = etcd.prefix } = externalEtcdIn(liveSettingsOf(observed.live)) ?? {};
  if (prefix !== etcd.prefix) {
    const message = `the API server's etcd-prefix cannot change in a running cluster, which has ${prefix}`;
    findings.refuse({ code: "SETTING_FIXED", message, next: "set it to that in the Clusterfile" });
  }
}

function checkEmpty(etcd: ExternalEtcd, { externalEtcd = [] }: Observed, clusterId: string, findings: Findings): void {
  const view = externalEtcd.find(({ hasData }) => hasData);
  if (!view) return;
  if (view.interruptedInstall === clusterId) {
    const message = `an interrupted install of this cluster has left keys under ${etcd.prefix} in the external etcd, which this one deletes`;
    findings.warn({ code: "ETCD_LEFTOVERS", message });
    return;
  }
  findings.refuse({
    code: "ETCD_IN_USE",
    message: `the external etcd already holds a cluster's data under ${etcd.prefix}`,
    next: `use another etcd, or another etcd-prefix in apiServer.extraArgs; if that cluster is gone for good, ${removalAdvice(etcd)}`,
  });
}

function checkVersion({ kubernetesVersion }: Recipe, observed: Observed, findings: Findings): void {
  const oldest = OLDEST_ETCD.findLast(({ kubernetesMinor }) => minorOf(kubernetesVersion) >= kubernetesMinor)?.version;
  for (const { url, status } of endpointsSeen(observed)) {
    if (!oldest || !status || !(compareVersions(status.version, oldest) < 0)) continue;
    const message = `the external etcd at ${url} is ${status.version}, and kubeadm ${kubernetesVersion} supports ${oldest} or newer`;
    const fault = { code: "ETCD_TOO_OLD", message, next: "upgrade etcd, which Slipway does not do" };
    // `kubeadm upgrade` makes no such check.
    if (observed.live) findings.warn(fault);
    else findings.unfit({ ...fault, check: "etcd" });
  }
}

/** With no quorum to guard, the rule is that a master which works must remain, since only masters have the keys. */
function checkMasters(recipe: Recipe, observed: Observed, { hosts }: Change, findings: Findings): void {
  const gateways = gatewaysOf(recipe.cluster, observed);
  const wasMaster = (host: SeenHost): boolean => Boolean(host.node?.controlPlane) || gateways.includes(host);
  const isDamaged = (host: SeenHost): boolean => Boolean(factsOf(host)?.brokenParts.includes("node-files"));
  // A damaged master is wiped before it joins again.
  const departing = gateways.find(
    (host) => hosts.leaving.includes(host) || (isDamaged(host) && hosts.joining.includes(host)),
  );
  const sound = gateways.filter((host) => !isDamaged(host));
  const hasSuccessor = hosts.joining.some(({ spec }) => isMaster(spec))
    ? sound.length > 0
    : sound.some((host) => hosts.staying.includes(host));
  // A cluster that would have no master at all is refused by the rule for every cluster.
  const keepsMaster = hosts.staying.some(wasMaster) || hosts.joining.some(({ spec }) => isMaster(spec));
  if (departing && keepsMaster && !hasSuccessor) {
    findings.refuse({
      code: "LAST_MASTER",
      host: departing.address,
      message: "no other master works, so the cluster would be left without its API and its keys",
      next: "repair or add another master first",
    });
  }
  for (const host of [...hosts.dead, ...hosts.leaving].filter((each) => wasMaster(each) && !factsOf(each))) {
    findings.warn({
      code: "MASTER_KEEPS_ETCD_ACCESS",
      host: host.address,
      message: "this master cannot be cleaned, and its API server works again whenever it reaches the external etcd",
      next: "keep it off or away from etcd until it is cleaned or wiped",
    });
  }
}

/** sealer's images take /var/lib/etcd for the node's own, so their scripts may delete it. */
function checkImageSparesEtcd(recipe: Recipe, joining: SeenHost[], findings: Findings): void {
  if (recipe.hasOptionalScripts) return;
  for (const { address } of joining.filter((host) => factsOf(host)?.kubernetesFiles.includes(LOCAL_ETCD_DATA))) {
    findings.refuse({
      code: "ETCD_ON_HOST",
      host: address,
      message: `the host has etcd's data in ${LOCAL_ETCD_DATA}, which the scripts of this image may delete when it leaves`,
      next: "use an image from `slipway image create`, or another host",
    });
  }
}

/** Checks an install, a scaling or a rollout. Does nothing for a cluster whose etcd Slipway runs. */
export function checkExternalEtcd(recipe: Recipe, observed: Observed, change: Change, findings: Findings): void {
  const etcd = externalEtcdOf(recipe);
  if (!etcd) return;
  const { live } = observed;
  checkReach(recipe, etcd, observed, change, findings);
  checkSameData(etcd, observed, findings);
  checkImageSparesEtcd(recipe, change.hosts.joining, findings);
  if (live) checkMasters(recipe, observed, change, findings);
  else checkEmpty(etcd, observed, change.clusterId, findings);
  const changesImage = change.hasRollout && live?.state?.imageDigest !== recipe.imageDigest;
  if (!live || changesImage) checkVersion(recipe, observed, findings);
  if (changesImage) {
    findings.warn({
      code: "NO_BACKUP",
      message: "Slipway takes no backup of an external etcd, and only a backup leads back from a newer minor version",
      next: `before the upgrade, ${BACKUP_ADVICE}`,
    });
  }
}
