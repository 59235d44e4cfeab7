import { isSpare } from "../../../../lib/cluster/node-settings.js";
import { longestDrainSeconds, SPARE_HOSTS } from "../../../../lib/cluster/rollout-policy.js";
import { machineSurveyCodec } from "../../../../lib/contracts/codecs.js";
import { PHASES } from "../../../../lib/contracts/phases.js";
import type { Host, HostSpec, MachineSurvey, Recipe, Topology } from "../../../../lib/contracts/types.js";
import { surveyMachines } from "../../../../lib/service/calls.js";
import { type DesiredCluster, policyFor } from "../../cluster/desired-cluster.js";
import type { Findings } from "../../cluster/findings.js";
import { factsOf, type Observed } from "../../cluster/observed.js";
import type { Observer } from "../../cluster/observer.js";
import { change, hostAsItIs, inOrder, type Work } from "../../planning/draft.js";
import { stagesFor } from "../../planning/stage.js";
import { fitSpares, heldSpares, type Release, type Spares, type SurgeProvider, spareProvider } from "./spare-hosts.js";

/** Plans a cluster's surge capacity. Whatever is held is released, whichever provider is asked for now. */
export class Surge {
  private readonly spares: Spares;
  private readonly release: Release;
  private readonly provider: string;

  constructor(
    private readonly desired: DesiredCluster,
    private readonly observed: Observed,
    { clusterId, reserves, checksRoom }: { clusterId: string; reserves: boolean; checksRoom: boolean },
    findings: Findings,
  ) {
    this.release = { drain: policyFor(desired).drain, checksRoom };
    this.provider = reserves ? providerOf(desired, observed) : "";
    const joining = this.provider === SPARE_HOSTS ? fitSpares(desired, observed, clusterId, findings) : [];
    this.spares = { held: heldSpares(desired, observed, clusterId), joining };
    const sources = this.provider === SPARE_HOSTS ? desired.spares : observed.machines?.sources;
    if (this.provider && !sources?.length) {
      const what =
        this.provider === SPARE_HOSTS
          ? "no host has the role spare"
          : observed.machines?.provider
            ? `${this.provider} has no workers to copy`
            : `the cluster does not serve the machine API of ${this.provider}`;
      findings.warn({ code: "SURGE_SKIPPED", message: `no extra capacity is reserved: ${what}` });
    }
    for (const { address: host, node, observation } of observed.hosts.values()) {
      if (!node?.record || !isSpare(node.record) || !observation || observation.facts) continue;
      const next = `bring it back, or remove it with \`slipway scale-down --nodes ${host}\``;
      findings.warn({
        code: "MEMBER_UNREACHABLE",
        host,
        message: "this spare host has joined, and cannot be reached",
        next,
      });
    }
  }

  /** The spare hosts that are rolled back if they fail to join. */
  get bare(): Host[] {
    return this.spares.joining.filter((host) => !factsOf(host)?.owner).map(hostAsItIs);
  }

  plan(recipe: Recipe, topology: Topology): { early: Work; late: Work; release: Work } {
    const { desired, observed } = this;
    const spares = spareProvider(desired, recipe, observed, this.spares, this.release);
    const machines = machineProvider(desired, recipe, observed.machines ?? machineSurveyCodec.create(), this.release);
    const chosen = this.provider === SPARE_HOSTS ? spares : this.provider ? machines : undefined;
    const reserve = chosen?.reserve(topology) ?? inOrder();
    const release = inOrder(...[spares, machines].map((each) => each.release(topology, each === chosen)));
    return chosen?.needsControlPlane
      ? { early: inOrder(), late: reserve, release }
      : { early: reserve, late: inOrder(), release };
  }
}

// The surge's own timeout must come before the step's deadline.
const MARGIN_SECONDS = 60;

/** Provides machines through OpenShift's machine API or Cluster API. The kube service knows how the two differ. */
function machineProvider(
  desired: DesiredCluster,
  recipe: Recipe,
  { sources, extras }: MachineSurvey,
  { drain, checksRoom }: Release,
): SurgeProvider {
  return {
    needsControlPlane: false,
    reserve(topology): Work {
      if (sources.length === 0) return inOrder();
      const deadlineSeconds = policyFor(desired).surge.timeoutSeconds + MARGIN_SECONDS;
      return {
        stages: stagesFor(recipe, topology).once("reserve-machines", { barrier: true, deadlineSeconds }),
        changes: sources.map((name) => change("surge-up", undefined, `one more machine like those of ${name}`)),
      };
    },
    release(topology, reserved): Work {
      if (extras.length === 0 && !(reserved && sources.length > 0)) return inOrder();
      const detail = reserved ? "the extra machines" : extras.map(({ name }) => name).join(", ");
      const { once } = stagesFor(recipe, topology);
      const deadlineSeconds = PHASES["release-machines"].deadlineSeconds + longestDrainSeconds(drain);
      const stages = [
        checksRoom ? once("check-capacity", { barrier: true }) : [],
        once("release-machines", { barrier: true, deadlineSeconds }),
      ].flat();
      return { stages, changes: [change("surge-down", undefined, detail)] };
    },
  };
}

/** Returns the provider's name, or "" for none. Listing a spare host asks for it to be used. */
export function providerOf(desired: DesiredCluster, { machines }: Observed): string {
  const { provider, kubeconfig } = policyFor(desired).surge;
  if (provider) return provider === "none" ? "" : provider;
  return kubeconfig ? (machines?.provider ?? "") : desired.spares.length > 0 ? SPARE_HOSTS : "";
}

/** The spare hosts that would join if capacity were reserved. */
export const sparesToBorrow = (desired: DesiredCluster, observed: Observed): HostSpec[] =>
  providerOf(desired, observed) === SPARE_HOSTS ? desired.spares : [];

/** Asks the cluster's machine API, if it has one, which machines it could add and which extra ones it holds. */
export async function observeMachines(desired: DesiredCluster, observer: Observer): Promise<void> {
  const [{ observed, gateways }, { surge }] = [observer, policyFor(desired)];
  if ((observed.live || surge.kubeconfig) && desired.problems.length === 0)
    observed.machines = await observer.ask(surveyMachines, { gateways, surge });
}
