import { isSpare } from "../../../../lib/cluster/node-settings.js";
import { SPARE_HOSTS } from "../../../../lib/cluster/rollout-policy.js";
import { machineSurveyCodec } from "../../../../lib/contracts/codecs.js";
import type { Host, MachineSurvey, Recipe, Topology } from "../../../../lib/contracts/types.js";
import { type Intent, policyFor } from "../../cluster/desired-cluster.js";
import type { Findings } from "../../cluster/findings.js";
import { factsOf, type Observed } from "../../cluster/observed.js";
import { change, inTurn, type Work } from "../../planning/draft.js";
import { asPlanHost } from "../reconcile/sort-hosts.js";
import {
  fitSpares,
  heldSpares,
  type Release,
  releaseMachines,
  reserveMachines,
  type Spares,
  spareProvider,
} from "./spare-hosts.js";

/** What a plan does about extra capacity. Whatever is held is released, whichever provider is asked for now. */
export class Surge {
  readonly spares: Spares;
  private readonly provider: string;

  constructor(
    private readonly intent: Intent,
    private readonly observed: Observed,
    { clusterId, reserves }: { clusterId: string; reserves: boolean },
    findings: Findings,
  ) {
    this.provider = reserves ? providerOf(intent, observed) : "";
    const joining = this.provider === SPARE_HOSTS ? fitSpares(intent, observed, clusterId, findings) : [];
    this.spares = { held: heldSpares(intent, observed, clusterId), joining };
    const sources = this.provider === SPARE_HOSTS ? intent.spares : observed.machines?.sources;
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

  /** Those that are put back as they were if they fail to join. */
  get bare(): Host[] {
    return this.spares.joining.filter((host) => !factsOf(host)?.owner).map((host) => asPlanHost(host, false));
  }

  plan(recipe: Recipe, topology: Topology): { early: Work; late: Work; release: Work } {
    const { intent, observed } = this;
    const spares = spareProvider(intent, recipe, observed, this.spares);
    const machines = machineProvider(intent, recipe, observed.machines ?? machineSurveyCodec.create());
    const chosen = this.provider === SPARE_HOSTS ? spares : this.provider ? machines : undefined;
    const reserve = chosen?.reserve(topology) ?? inTurn();
    const release = inTurn(...[spares, machines].map((each) => each.release(topology, each === chosen)));
    return chosen?.needsControlPlane
      ? { early: inTurn(), late: reserve, release }
      : { early: reserve, late: inTurn(), release };
  }
}

/** OpenShift's or Cluster API's. The kube service knows how they differ. */
export function machineProvider(intent: Intent, recipe: Recipe, { sources, extras }: MachineSurvey): SurgeProvider {
  return {
    needsControlPlane: false,
    reserve(topology): Work {
      const changes = sources.map((name) => change("surge-up", undefined, `one more machine like those of ${name}`));
      return sources.length > 0
        ? { changes, stages: reserveMachines(recipe, topology, policyFor(intent).surge) }
        : inTurn();
    },
    release(topology, reserved): Work {
      if (extras.length === 0 && !(reserved && sources.length > 0)) return inTurn();
      const detail = reserved ? "the extra machines" : extras.map(({ name }) => name).join(", ");
      return {
        changes: [change("surge-down", undefined, detail)],
        stages: releaseMachines(recipe, topology, releaseOf(intent)),
      };
    },
  };
}

/** A source of extra capacity. */
export interface SurgeProvider {
  /** Spare hosts join with the new image, which needs the new control plane. */
  needsControlPlane: boolean;
  reserve(topology: Topology): Work;
  /** All that is held, and with `reserved` also what `reserve` adds. */
  release(topology: Topology, reserved: boolean): Work;
}

/** Empty for none. Listing a spare host asks for it to be used. */
export function providerOf(intent: Intent, { machines }: Observed): string {
  const { provider, kubeconfig } = policyFor(intent).surge;
  if (provider) return provider === "none" ? "" : provider;
  return kubeconfig ? (machines?.provider ?? "") : intent.spares?.length ? SPARE_HOSTS : "";
}

export const releaseOf = (intent: Intent): Release => ({
  drain: policyFor(intent).drain,
  checksRoom: !intent.evenIfNeeded,
});
