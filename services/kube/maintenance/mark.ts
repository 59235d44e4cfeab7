import type { V1Node } from "@kubernetes/client-node";
import { maintenanceMarkCodec } from "../../../lib/contracts/codecs.js";
import { readable } from "../../../lib/contracts/format-version.js";
import type { MaintenanceMark } from "../../../lib/contracts/types.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";

const ANNOTATION = "slipway.io/maintenance";

export function maintenanceOf({ metadata }: V1Node): MaintenanceMark | undefined {
  const text = metadata?.annotations?.[ANNOTATION];
  return text === undefined
    ? undefined
    : readable(`the annotation ${ANNOTATION}`, maintenanceMarkCodec.create(JSON.parse(text)));
}

export async function setMaintenance(
  api: KubernetesApi,
  name: string,
  mark: MaintenanceMark | undefined,
): Promise<void> {
  const body = { metadata: { annotations: { [ANNOTATION]: mark ? JSON.stringify(mark) : null } } };
  await api.core.patchNode({ name, body }, api.mergePatch);
}
