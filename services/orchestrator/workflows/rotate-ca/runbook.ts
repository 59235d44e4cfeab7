import type { CaStage } from "../../../../lib/cluster/authority.js";
import type { ApiClient, CertificateAuthority, Recipe, Topology } from "../../../../lib/contracts/types.js";
import { addressesOf, type SeenHost } from "../../cluster/observed.js";
import { caRules, describeGiven } from "../../planning/authority.js";
import { change, hostAsItIs, type Work } from "../../planning/draft.js";
import { ALONE, around, NO_CLUSTER, stagesFor } from "../../planning/stage.js";
import { listOf, type Nodes } from "./check-rotation.js";

const EFFECTS: Record<CaStage, { action: string; detail: string; atTheEnd: string }> = {
  trust: {
    action: "trust-ca",
    detail: "trusts the new CA beside the old",
    atTheEnd: "the stage trust ends: the new CA signs from then on",
  },
  switch: { action: "switch-ca", detail: "gets certificates of the new CA", atTheEnd: "the stage switch ends" },
  finish: {
    action: "drop-old-ca",
    detail: "trusts only the new CA",
    atTheEnd: "the stage finish ends: the old CA leaves the API's ConfigMaps, and its key is deleted",
  },
};

/** The parts of the runbook. */
export class Runbook {
  private readonly topology: Topology;

  constructor(
    private readonly recipe: Recipe,
    private readonly nodes: Nodes,
    private readonly workersAtOnce: number,
  ) {
    const masters = addressesOf(nodes.masters);
    this.topology = { ...NO_CLUSTER, masters, gateways: masters };
  }

  prepare(given: CertificateAuthority | undefined): Work {
    const detail = `${given ? describeGiven(given) : "a new CA"} goes to the masters; the CAs of etcd and the front proxy, and the service accounts' key, stay`;
    return {
      stages: stagesFor(this.recipe, this.topology).once("prepare-ca", ALONE),
      changes: [change("prepare-ca", undefined, detail)],
    };
  }

  /** The masters go first, one at a time, since a worker may need a certificate that only they can then accept. */
  turns(stage: CaStage, isDue: (host: SeenHost) => boolean, { hasExpired = false } = {}): Work {
    const [masters, workers] = [this.nodes.masters.filter(isDue), this.nodes.workers.filter(isDue)];
    const { each } = stagesFor(this.recipe, this.topology);
    const [gated, ungated] = [caRules(stage), caRules(stage, { ungated: true })];
    // A worker that is not Ready may have any other fault too, which must not hold up the rest.
    const isWorking = ({ node }: SeenHost): boolean => !hasExpired && (node?.ready ?? true);
    const stages = [
      ...masters.map(hostAsItIs).flatMap((master) =>
        stagesFor(this.recipe, around(this.topology, [master])).each("switch-ca", [master], {
          ...ALONE,
          ...(hasExpired ? ungated : gated),
        }),
      ),
      ...each("api-ready", hasExpired ? this.nodes.masters.map(hostAsItIs) : [], ALONE),
      ...each("switch-ca", workers.filter((host) => !isWorking(host)).map(hostAsItIs), { ...ALONE, ...ungated }),
      ...each("switch-ca", workers.filter(isWorking).map(hostAsItIs), {
        ...ALONE,
        ...gated,
        atOnce: this.workersAtOnce,
      }),
      ...each("node-ready", hasExpired ? [...masters, ...workers].map(hostAsItIs) : [], ALONE),
    ];
    const { action, detail } = EFFECTS[stage];
    return { stages, changes: [...masters, ...workers].map((host) => change(action, host, detail)) };
  }

  /** `restarted` is absent in a stage that restarts no pods, and empty if the API could not be asked. */
  end(stage: CaStage, restarted: ApiClient[] | undefined): Work {
    const { each, once } = stagesFor(this.recipe, this.topology);
    const rules = { ...ALONE, ...caRules(stage) };
    const which = restarted?.length ? `: ${listOf(restarted)}` : "";
    return {
      stages: [
        ...(stage === "switch" ? [] : once("publish-ca", rules)),
        ...(restarted ? once("restart-api-clients", ALONE) : []),
        ...each("end-ca-stage", this.nodes.masters.map(hostAsItIs), rules),
      ],
      changes: [
        ...(restarted ? [change("restart-pods", undefined, `rolls the workloads that use the API${which}`)] : []),
        change(EFFECTS[stage].action, undefined, EFFECTS[stage].atTheEnd),
      ],
    };
  }
}
