import { savedClusterfileOf } from "../../../lib/clusterfile/export/saved-clusterfile.js";
import { savedClusterfileCodec } from "../../../lib/contracts/codecs.js";
import { digestOf } from "../../../lib/digest.js";
import { FORMAT_VERSION } from "../../../lib/format-version.js";
import type { Intent, Workflow } from "../intent/intent.js";
import type { Observed } from "../observe/observed.js";
import { stagesFor } from "../runbooks/stage.js";
import type { Draft } from "./draft.js";

const SETS_DESIRED_STATE: Workflow[] = ["apply", "scale-up", "upgrade", "rollback", "adopt"];
// A Secret holds 1 MiB.
const LARGEST_BYTES = 900_000;

/** Has a plan end by leaving its Clusterfile in the cluster. That alone is no reason for a plan. */
export function savingClusterfile(draft: Draft, intent: Intent, { live }: Observed, appliedFiles: string[]): Draft {
  const { plan, recipe, hostsToRecord: hosts } = draft;
  const topology = plan.stages.findLast((stage) => stage.topology?.gateways.length)?.topology;
  if (!topology || !SETS_DESIRED_STATE.includes(intent.workflow)) return draft;
  const whole = savedClusterfileOf({ ...intent.spec, hosts });
  const fits = Buffer.byteLength(JSON.stringify(whole)) <= LARGEST_BYTES;
  const clusterfile = { ...(fits ? whole : savedClusterfileCodec.create({ version: FORMAT_VERSION })), appliedFiles };
  if (digestOf(clusterfile) === digestOf({ ...live?.clusterfile, writer: "" })) return draft;
  const stages = [...plan.stages, ...stagesFor(recipe, topology).once("save-clusterfile", { barrier: true })];
  return { ...draft, plan: { ...plan, stages }, clusterfile };
}
