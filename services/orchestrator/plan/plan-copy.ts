import type { Host } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/format-version.js";
import { INPUTS } from "../../../lib/steps/inputs.js";
import { selectHosts } from "../hosts/select-hosts.js";
import type { Intent } from "../intent/intent.js";
import { factsOf, type Observed, type SeenHost } from "../observe/observed.js";
import { NO_CLUSTER, stagesFor } from "../runbooks/stage.js";
import type { Draft } from "./draft.js";
import { Findings } from "./findings.js";
import { identifyCluster } from "./identify-cluster.js";
import { asPlanHost } from "./sort-hosts.js";
import { change } from "./work.js";

/** Needs no API server. A host that does not answer fails by itself, and holds up no other. */
export function planCopy(intent: Intent, observed: Observed): Draft {
  const findings = new Findings(intent);
  const clusterId = identifyCluster(intent, observed, findings);
  const chosen = selectHosts(intent.spec.hosts, intent.selection).flatMap(
    ({ address }) => observed.hosts.get(address) ?? [],
  );
  for (const host of chosen) {
    const [error, facts] = [host.observation?.error, factsOf(host)];
    if (error) findings.cannotLogIn(error);
    if (!facts || facts.owner?.clusterId === clusterId) continue;
    const next = "choose other hosts with --roles or --hosts";
    findings.badInput({ code: "NOT_A_MEMBER", host: host.address, message: "the host has not joined", next });
  }
  findings.throwIfAny();

  const recipe = required(intent.recipe, "the recipe");
  const { file, path, mode, unpack, sizeBytes } = required(intent.copy, "the file");
  const planned = (hosts: SeenHost[]): Host[] => hosts.map((host) => asPlanHost(host, false));
  const plan = {
    clusterId,
    changes: chosen.map((host) => change("copy", host, unpack ? `into ${path}` : `${sizeBytes} bytes to ${path}`)),
    warnings: findings.warnings,
    hosts: Object.fromEntries(planned([...observed.hosts.values()]).map((host) => [host.address, host])),
    stages: stagesFor(recipe, NO_CLUSTER).each("copy", planned(chosen)),
    inputs: {
      [INPUTS.file]: file,
      [INPUTS.path]: path,
      [INPUTS.mode]: mode.toString(8),
      [INPUTS.unpacks]: unpack ? "true" : "",
    },
    keepsRecord: true,
    rollback: [],
    revertibleHosts: [],
    leavingHosts: [],
  };
  return { plan, recipe, hostsToRecord: intent.spec.hosts };
}
