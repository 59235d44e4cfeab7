import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Recipe } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { clusterReplaced } from "../intent/check-target.js";
import type { Intent } from "../intent/intent.js";
import { factsOf, gatewaysOf, type Observed, type SeenHost } from "../observe/observed.js";
import type { Findings } from "./findings.js";

const idOf = (host: SeenHost): string => factsOf(host)?.owner?.clusterId ?? "";

/** Many clusters are called my-cluster, so hosts carry an id as well. The masters say which one is meant. */
export function identifyCluster(intent: Intent, observed: Observed, findings: Findings): string {
  const { name } = intent.spec;
  const hosts = [...observed.hosts.values()];
  const gateways = gatewaysOf(name, observed);
  const witnesses = gateways.length > 0 ? gateways : hosts.filter((host) => factsOf(host)?.owner?.cluster === name);
  const [first] = witnesses;
  if (!first) {
    // Derived, not random, so that planning twice gives one digest.
    const founder = hosts.find(({ spec }) => isMaster(spec));
    return digestOf([name, founder?.address, founder && factsOf(founder)?.machineId]).slice(0, 24);
  }
  const stranger = witnesses.find((host) => idOf(host) !== idOf(first));
  if (stranger) {
    findings.refuse({
      code: "TWO_CLUSTERS",
      host: stranger.address,
      message: `this host and ${first.address} belong to two different clusters, both named ${name}`,
      next: `list one cluster's hosts only; \`slipway forget --cluster ${name}\` drops the hosts on record`,
    });
  }
  if (!stranger && intent.recordedId && intent.recordedId !== idOf(first))
    findings.refuse(clusterReplaced(name, first.address));
  if (intent.recipe) checkDataRoot(intent.recipe, witnesses, findings);
  return idOf(first);
}

export function checkDataRoot({ rootfs }: Recipe, owned: SeenHost[], findings: Findings): void {
  const moved = owned.find((host) => factsOf(host)?.owner?.rootfs !== rootfs);
  if (!moved) return;
  findings.refuse({
    code: "DATA_ROOT_CHANGED",
    message: `the cluster's files are in ${factsOf(moved)?.owner?.rootfs}, not in ${rootfs}`,
    next: "set dataRoot back to what the cluster was installed with",
  });
}
