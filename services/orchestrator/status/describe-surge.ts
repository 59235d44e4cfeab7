import { isSpare } from "../../../lib/cluster/node-settings.js";
import { SPARE_HOSTS } from "../../../lib/cluster/rollout-policy.js";
import type { CheckSurgeResponse, Problem } from "../../../lib/contracts/types.js";
import { SlipwayError } from "../../../lib/errors.js";
import type { Intent } from "../intent/intent.js";
import type { Observed } from "../observe/observed.js";
import { planSurge } from "../plan/plan-surge.js";
import { providerOf } from "../plan/surge/provider.js";
import { addressesOf } from "../plan/work.js";

function problemsOfReserving(intent: Intent, observed: Observed): { errors: Problem[]; warnings: Problem[] } {
  try {
    return { errors: [], warnings: planSurge(intent, observed).plan.warnings };
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    return { errors: error.problems, warnings: [] };
  }
}

/** Pure. */
export function describeSurge(intent: Intent, observed: Observed): CheckSurgeResponse {
  const provider = providerOf(intent, observed);
  const { errors, warnings } = problemsOfReserving(intent, observed);
  const sources =
    provider === SPARE_HOSTS ? addressesOf(intent.spares ?? []) : provider ? (observed.machines?.sources ?? []) : [];
  const spares = (observed.live?.nodes ?? []).filter(({ record }) => record && isSpare(record));
  return {
    provider,
    available: errors.length === 0 && sources.length > 0,
    sources,
    extras: [
      ...spares.map(({ name, address, ready }) => ({ name, source: address, ready, detail: "a spare host" })),
      ...(observed.machines?.extras ?? []),
    ],
    problems: [...errors, ...warnings],
  };
}
