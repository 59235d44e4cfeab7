import { isSpare } from "../../../../lib/cluster/node-settings.js";
import { SPARE_HOSTS } from "../../../../lib/cluster/rollout-policy.js";
import { machineSurveyCodec } from "../../../../lib/contracts/codecs.js";
import type { Host, Recipe, Topology } from "../../../../lib/contracts/types.js";
import type { Intent } from "../../intent/intent.js";
import { factsOf, type Observed } from "../../observe/observed.js";
import type { Findings } from "../findings.js";
import { asPlanHost } from "../sort-hosts.js";
import { inTurn, type Work } from "../work.js";
import { machineProvider } from "./machines.js";
import { providerOf } from "./provider.js";
import { fitSpares, heldSpares, type Spares, spareProvider } from "./spare-hosts.js";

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
