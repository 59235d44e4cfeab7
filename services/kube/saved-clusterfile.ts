import { savedClusterfileCodec } from "../../lib/contracts/codecs.js";
import { readable, required } from "../../lib/contracts/format-version.js";
import type { SavedClusterfile } from "../../lib/contracts/types.js";
import { INPUTS } from "../../lib/steps/phases.js";
import type { Step } from "../../lib/steps/step.js";
import type { ClusterApi } from "./access/cluster-api.js";
import { readSecret, writeSecret } from "./access/own-secrets.js";

const SECRET = "slipway-clusterfile";

export async function readSavedClusterfile(api: ClusterApi): Promise<SavedClusterfile | undefined> {
  const stored = await readSecret(api, SECRET);
  return stored && readable(`the Secret kube-system/${SECRET}`, savedClusterfileCodec.create(stored));
}

export async function saveClusterfile({ context, command }: Step, api: ClusterApi): Promise<void> {
  const reference = required(command.inputs[INPUTS.clusterfile], "the Clusterfile");
  await writeSecret(api, SECRET, {
    ...(await context.vault.get(savedClusterfileCodec, reference)),
    writer: command.installation,
  });
}
