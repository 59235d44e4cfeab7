import { DUE_DAYS, hasOwnAuthority, isLifetime, LIFETIME_ADVICE } from "../../../lib/cluster/certificates.js";
import type { Host, Recipe, RenewCertificatesRequest, Stage, Topology } from "../../../lib/contracts/types.js";
import { problem, required } from "../../../lib/errors.js";
import { show } from "../../../lib/messages.js";
import { isCertificateName } from "../../../lib/names.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import {
  addressesOf,
  certificatesOf,
  factsOf,
  gatewaysOf,
  type Observed,
  replicaHolders,
  type SeenHost,
} from "../cluster/observed.js";
import { wholeCluster } from "../cluster/read-cluster.js";
import { renewOneByOne } from "../planning/add-hosts.js";
import { caRules, workersWithOtherAuthority } from "../planning/authority.js";
import { checkSettings, checkSettingsOnMasters, identifyCluster } from "../planning/check-cluster.js";
import { byAddress, change, type Draft, hostAsItIs, managedHosts, SAME_MEMBERS } from "../planning/draft.js";
import { stagesFor } from "../planning/stage.js";
import { members, type Workflow } from "../planning/workflow.js";

interface RenewalTerms extends DesiredCluster {
  /** The names to add to the API servers' certificates, and a lifetime that overrides the Clusterfile's unless it is 0. */
  renewal: { names: string[]; lifetimeSeconds: number };
}

/** Renews the certificates of the masters and the registry, and those of kubelets that have not renewed their own. */
export const renewCertificates: Workflow<"renewCertificates", RenewalTerms> = {
  call: "renewCertificates",
  name: "cert-renew",
  role: "operate",
  traits: ["renewsKubeletCertificates"],
  unsupported: {
    on: ({ managesOwnCertificates }) => managesOwnCertificates,
    next: "restart k0s on each controller, which renews its certificates",
  },
  read,
  observes: { api: true, hosts: members, replicas: true },
  plan: planRenewal,
};

async function read(context: ServiceContext, request: RenewCertificatesRequest): Promise<RenewalTerms> {
  const { names, lifetimeSeconds } = request;
  const desired = await wholeCluster(context, request);
  const problems = [...desired.problems];
  for (const name of names.filter((each) => !isCertificateName(each))) {
    const message = `${show(name)} is neither a host name nor an address`;
    problems.push(problem({ code: "INVALID_HOST_NAME", message, next: "give it with no scheme, port or path" }));
  }
  if (lifetimeSeconds && !isLifetime(lifetimeSeconds))
    problems.push(
      problem({ code: "INVALID_LIFETIME", message: "the lifetime is out of range", next: LIFETIME_ADVICE }),
    );
  return { ...desired, problems, renewal: { names, lifetimeSeconds } };
}

const expiresWithin = (host: SeenHost, days: number): boolean =>
  certificatesOf(host).some(({ daysLeft, authority }) => !authority && daysLeft < days);

const hasExpiredControlPlane = (host: SeenHost): boolean =>
  certificatesOf(host).some(({ daysLeft, name }) => daysLeft < 0 && !/^(registry|kubelet)/.test(name));

/** Works with the API down, which expired certificates cause: the hosts show all that the plan needs. */
function planRenewal(terms: RenewalTerms, observed: Observed): Draft {
  const findings = new Findings(terms);
  const { live } = observed;
  const clusterId = identifyCluster(terms, observed, findings);
  const seen = [...observed.hosts.values()];
  const isMember = (host: SeenHost): boolean => !live || host.node !== undefined;
  const masters = gatewaysOf(terms.spec.name, observed).filter(isMember);
  for (const { address, observation } of seen) {
    if (observation?.error) findings.cannotLogIn(observation.error);
    if (!observation?.unreachable) continue;
    const next = "once it is back, run `slipway cert renew` again";
    findings.warn({ code: "MEMBER_UNREACHABLE", host: address, message: observation.unreachable.message, next });
  }
  if (masters.length === 0) {
    const message = `no master of ${terms.spec.name} was found`;
    findings.cannotObserve({ code: "CLUSTER_UNOBSERVABLE", message, next: "bring a master back" });
  }
  if (terms.recipe && live?.state) checkSettings(terms.recipe, live.state, findings);
  else if (terms.recipe) checkSettingsOnMasters(terms.recipe, masters, findings);
  findings.throwIfAny();

  const recipe = required(terms.recipe, "the recipe");
  const { names, lifetimeSeconds } = terms.renewal;
  const isWorker = (host: SeenHost): boolean => {
    const facts = factsOf(host);
    return facts?.owner?.clusterId === clusterId && facts.joined && !facts.hasAdminConfig && isMember(host);
  };
  const outdated = workersWithOtherAuthority(terms.spec.name, observed);
  const workers = seen.filter((host) => isWorker(host) && expiresWithin(host, DUE_DAYS) && !outdated.includes(host));
  const hasTls = recipe.registry && hasOwnAuthority(recipe.registry);
  const replicas = hasTls ? replicaHolders(observed).filter((host) => masters.includes(host)) : [];
  const gateways = addressesOf(masters);
  const topology = { masters: gateways, gateways, registryHosts: addressesOf(replicas), registrySources: [] };
  // With an expired certificate, a master may not be able to work until the others have been renewed too.
  const isWorking = live !== undefined && !masters.some(hasExpiredControlPlane);
  const added = names.length > 0 ? `, adding ${names.join(", ")}` : "";
  const { each } = stagesFor(recipe, topology);
  const plan = {
    clusterId,
    changes: [
      ...masters.map((host) =>
        change("renew-certificates", host, `control plane${replicas.includes(host) ? " and registry" : ""}${added}`),
      ),
      ...workers.map((host) => change("renew-certificates", host, "kubelet")),
      ...outdated.map((host) => change("switch-ca", host, "gets the cluster's CA, and certificates from it")),
    ],
    warnings: findings.warnings,
    hosts: byAddress([...masters, ...workers, ...outdated].map(hostAsItIs)),
    stages: [
      ...runbook(recipe, topology, masters.map(hostAsItIs), workers.map(hostAsItIs), isWorking),
      ...each("switch-ca", outdated.map(hostAsItIs), caRules("finish")),
    ],
    inputs: {
      ...INPUT.certificateNames.write([...names, ...(live?.apiServerNames ?? [])]),
      ...INPUT.certificateLifetimeSeconds.write(lifetimeSeconds),
    },
    ...SAME_MEMBERS,
  };
  return { plan, recipe, hostsToRecord: managedHosts(observed) };
}

/** `workers` are those whose kubelet has not renewed its own certificate. */
function runbook(recipe: Recipe, topology: Topology, masters: Host[], workers: Host[], isWorking: boolean): Stage[] {
  const { each, once } = stagesFor(recipe, topology);
  const replicas = topology.registryHosts.flatMap((replica) => masters.filter(({ address }) => address === replica));
  return [
    // The registry comes first, since a restarting control plane may have to pull images.
    replicas.length > 0 ? once("registry-authority") : [],
    each("registry", replicas, { waitFor: ["registry-authority"], atOnce: 1 }),
    isWorking ? renewOneByOne(recipe, topology, masters) : [],
    each("renew-certificates", isWorking ? [] : masters, { atOnce: 1 }),
    each("api-ready", isWorking ? [] : masters, { barrier: true }),
    each("renew-certificates", workers),
    each("kubelet", workers),
    each("node-ready", workers),
    once("save-certificate-settings", { barrier: true }),
  ].flat();
}
