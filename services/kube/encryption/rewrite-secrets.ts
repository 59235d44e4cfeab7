import pLimit from "p-limit";
import { failed, toFailure } from "../../../lib/errors.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { everyItem, explain, NOT_FOUND, reasonOf, unlessStatus } from "../access/kubernetes-api.js";

const WRITES_AT_ONCE = 8;
const REFUSALS_SHOWN = 10;
// A Secret may have 1 MiB.
const SECRETS_PER_PAGE = 50;

/** Returns each Secret's place. The list fails if the API server cannot decrypt one of them. */
async function listSecrets({ core }: ClusterApi): Promise<{ namespace: string; name: string }[]> {
  const places = [];
  for await (const { metadata } of everyItem((page) => core.listSecretForAllNamespaces(page), SECRETS_PER_PAGE))
    places.push({ namespace: metadata?.namespace ?? "", name: metadata?.name ?? "" });
  return places;
}

/**
 * Has the API server store every Secret under its write key. An empty patch changes nothing, so it is allowed on an
 * immutable Secret and cannot undo another client's write. The server skips a Secret that is under that key already.
 */
export async function rewriteEverySecret(step: Step, api: ClusterApi): Promise<void> {
  const places = await listSecrets(api);
  const refusals: string[] = [];
  const rewrite = async (place: { namespace: string; name: string }): Promise<void> => {
    step.signal.throwIfAborted();
    try {
      await unlessStatus(NOT_FOUND, api.core.patchNamespacedSecret({ ...place, body: {} }, api.mergePatch));
    } catch (error) {
      if (toFailure(explain(error, { isAdmin: true })).kind === "FAILURE_KIND_TRANSIENT") throw error;
      refusals.push(`${place.namespace}/${place.name}: ${reasonOf(error)}`);
    }
  };
  const limit = pLimit(WRITES_AT_ONCE);
  await Promise.all(places.map((place) => limit(rewrite, place))).finally(() => limit.clearQueue());
  step.note(`rewrote ${places.length - refusals.length} Secrets`);
  if (refusals.length === 0) return;
  throw failed({
    code: "SECRETS_NOT_REWRITTEN",
    message: `the API server refused to rewrite ${refusals.length} of the Secrets, so the old key stays`,
    output: refusals.sort().slice(0, REFUSALS_SHOWN).join("\n"),
    next: "let the admission policy or webhook allow these updates, or delete the Secrets; then run the same command again",
  });
}
