// Decides what a wrong value does. It refuses a file that is given now. In what a cluster already has, it is only a
// warning, so that it never stands in the way of a removal, a restore or a delete.

import { isDeepStrictEqual } from "node:util";
import { distributionOf } from "../../../lib/cluster/distribution.js";
import { documentOf } from "../../../lib/cluster/kubeadm-settings.js";
import { externalEtcdFaults } from "../../../lib/clusterfile/external-etcd.js";
import { maxReported } from "../../../lib/clusterfile/limits.js";
import { describeFault, settingFaults } from "../../../lib/clusterfile/settings/check-settings.js";
import { RANGE_FULL, RANGES_OVERLAP } from "../../../lib/clusterfile/settings/range-rules.js";
import { clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type { ClusterSpec, Problem, Recipe } from "../../../lib/contracts/types.js";
import { problem } from "../../../lib/errors.js";
import { scrubProblems, secretsOf } from "../../../lib/secrets/scrub.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";

/** Checks the documents that result from the image's and the Clusterfile's. `source` ends each message. */
export function mistakesInRecipe(spec: ClusterSpec, recipe: Recipe | undefined, source: string): Problem[] {
  if (!recipe || recipe.isAppImage || !distributionOf(recipe).usesKubeadmConfig) return [];
  const mistakes = settingFaults({ kubeadmDocuments: recipe.kubeadmDocuments, hosts: spec.hosts })
    // An unknown field does no harm, and the image's are not the user's to correct.
    .filter(({ code }) => code !== "UNKNOWN_FIELD")
    .slice(0, maxReported)
    .map((fault) =>
      problem({ code: fault.code, message: `${describeFault(fault.kind, fault)}, ${source}`, next: fault.next }),
    );
  for (const fault of externalEtcdFaults({ ...recipe, backups: spec.backups }))
    mistakes.push(problem({ ...fault, message: `${fault.message}, ${source}` }));
  return mistakes.length > 0 ? scrubProblems(mistakes, secretsOf(spec)) : [];
}

/**
 * Returns the mistakes that refuse a file. A cluster cannot change its ranges, and one whose pod network hands out
 * addresses by itself works with too few node ranges, so neither their overlap nor their size is among those.
 */
export async function refusedOf(
  { records, vault }: ServiceContext,
  spec: ClusterSpec,
  mistakes: Problem[],
): Promise<Problem[]> {
  const others = mistakes.filter(({ code }) => code !== RANGES_OVERLAP && code !== RANGE_FULL);
  const record = others.length < mistakes.length ? await records.clusters.get(spec.name) : undefined;
  if (!record?.clusterId) return mistakes;
  const rangesOf = (each: ClusterSpec): unknown => documentOf(each, "ClusterConfiguration").networking;
  const recorded = await vault.get(clusterSpecCodec, record.specRef);
  return isDeepStrictEqual(rangesOf(recorded), rangesOf(spec)) ? others : mistakes;
}
