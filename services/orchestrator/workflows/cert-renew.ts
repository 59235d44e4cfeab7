import { DUE_DAYS } from "../../../lib/cluster/certificate-lifetime.js";
import { hasOwnAuthority } from "../../../lib/cluster/certificates.js";
import { replicaSettings } from "../../../lib/cluster/digests.js";
import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/format-version.js";
import { INPUTS } from "../../../lib/steps/inputs.js";
import type { Intent } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import { certificatesOf, factsOf, gatewaysOf, type Observed, type SeenHost } from "../cluster/observed.js";
import { checkSettings, identifyCluster } from "../planning/check-cluster.js";
import { addressesOf, change, type Draft } from "../planning/draft.js";
import { replicaHolders } from "../planning/replicas.js";
import { stagesFor } from "../planning/stage.js";
import { asPlanHost } from "./reconcile/sort-hosts.js";

const expiresWithin = (host: SeenHost, days: number): boolean =>
  certificatesOf(host).some(({ daysLeft, authority }) => !authority && daysLeft < days);

const hasExpiredControlPlane = (host: SeenHost): boolean =>
  certificatesOf(host).some(({ daysLeft, name }) => daysLeft < 0 && !/^(registry|kubelet)/.test(name));

export function checkSettingsOnMasters(recipe: Recipe, masters: SeenHost[], findings: Findings): void {
  const wanted = replicaSettings(recipe);
  if (masters.every((host) => (factsOf(host)?.registrySettings || wanted) === wanted)) return;
  findings.refuse({
    code: "REGISTRY_CHANGED",
    message: "the image or the registry settings differ from those that the cluster was installed with",
    next: "set spec.image and spec.registry back",
  });
}

/** Needs no API server: everything is known from the hosts. */
export function planRenewal(intent: Intent, observed: Observed): Draft {
  const findings = new Findings(intent);
  const { live } = observed;
  const clusterId = identifyCluster(intent, observed, findings);
  const seen = [...observed.hosts.values()];
  const isMember = (host: SeenHost): boolean => !live || host.node !== undefined;
  const masters = gatewaysOf(intent.spec.name, observed).filter(isMember);
  for (const { address, observation } of seen) {
    if (observation?.error) findings.cannotLogIn(observation.error);
    if (!observation?.unreachable) continue;
    const next = "once it is back, run `slipway cert renew` again";
    findings.warn({ code: "MEMBER_UNREACHABLE", host: address, message: observation.unreachable.message, next });
  }
  if (masters.length === 0) {
    const message = `no master of ${intent.spec.name} was found`;
    findings.cannotObserve({ code: "CLUSTER_UNOBSERVABLE", message, next: "bring a master back" });
  }
  if (intent.recipe && live?.state) checkSettings(intent.recipe, live.state, findings);
  else if (intent.recipe) checkSettingsOnMasters(intent.recipe, masters, findings);
  findings.throwIfAny();

  const recipe = required(intent.recipe, "the recipe");
  const { names, lifetimeSeconds } = required(intent.renewal, "the renewal");
  const isWorker = (host: SeenHost): boolean => {
    const facts = factsOf(host);
    return facts?.owner?.clusterId === clusterId && facts.joined && !facts.hasAdminConfig && isMember(host);
  };
  const workers = seen.filter((host) => isWorker(host) && expiresWithin(host, DUE_DAYS));
  const hasTls = recipe.registry && hasOwnAuthority(recipe.registry);
  const replicas = hasTls ? replicaHolders(observed).filter((host) => masters.includes(host)) : [];
  const planned = (hosts: SeenHost[]): Host[] => hosts.map((host) => asPlanHost(host, false));
  const gateways = addressesOf(masters);
  const topology = { masters: gateways, gateways, registryHosts: addressesOf(replicas), registrySources: [] };
  const isWorking = live !== undefined && !masters.some(hasExpiredControlPlane);
  const added = names.length > 0 ? `, adding ${names.join(", ")}` : "";
  const plan = {
    clusterId,
    changes: [
      ...masters.map((host) =>
        change("renew-certificates", host, `control plane${replicas.includes(host) ? " and registry" : ""}${added}`),
      ),
      ...workers.map((host) => change("renew-certificates", host, "kubelet")),
    ],
    warnings: findings.warnings,
    hosts: Object.fromEntries(planned([...masters, ...workers]).map((host) => [host.address, host])),
    stages: renewCertificates(recipe, topology, {
      masters: planned(masters),
      workers: planned(workers),
      replicas: planned(replicas),
      isWorking,
    }),
    inputs: {
      [INPUTS.certificateNames]: [...names, ...(live?.apiServerNames ?? [])].join(),
      [INPUTS.certificateLifetimeSeconds]: String(lifetimeSeconds),
    },
    rollback: [],
    revertibleHosts: [],
    leavingHosts: [],
  };
  return {
    plan,
    recipe,
    hostsToRecord: seen.filter((host) => host.known || host.node?.record).map(({ spec }) => spec),
  };
}

export interface Renewal {
  masters: Host[];
  /** Those whose kubelet has not renewed its own. */
  workers: Host[];
  replicas: Host[];
  /** With an expired certificate, a master may not be able to work until the others have been renewed too. */
  isWorking: boolean;
}

/** Each master's API server is back before the next one restarts. */
export function renewOneByOne(
  recipe: Recipe,
  topology: Topology,
  masters: Host[],
  { vital } = { vital: true },
): Stage[] {
  const { each } = stagesFor(recipe, topology);
  const rules = { barrier: true, vital };
  return masters.flatMap((master) => [
    ...each("renew-certificates", [master], rules),
    ...each("api-ready", [master], rules),
  ]);
}

export function renewCertificates(recipe: Recipe, topology: Topology, renewal: Renewal): Stage[] {
  const { each, once } = stagesFor(recipe, topology);
  const { masters, workers, replicas, isWorking } = renewal;
  return [
    // First, since a control plane that restarts may have to pull.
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
