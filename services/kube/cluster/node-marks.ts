import type { V1Node } from "@kubernetes/client-node";
import { maintenanceMarkCodec } from "../../../lib/contracts/codecs.js";
import type { MaintenanceMark } from "../../../lib/contracts/types.js";
import { readable } from "../../../lib/format-version.js";
import type { Step } from "../../../lib/steps/step.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";

const TURN_ANNOTATION = "slipway.io/upgrading";
const MAINTENANCE_ANNOTATION = "slipway.io/maintenance";

/** Marks a Node from the start of its turn in an upgrade until it has passed the health gate. */
export interface Turn {
  version: number;
  of: "kubelet" | "control-plane";
  /** The attempt that began the turn. */
  begunBy: string;
  /** The daemons that were not ready before the turn, and so do not count against the upgrade. */
  excused: string[];
}

export const attemptOf = ({ command }: Pick<Step, "command">): string => `${command.operation}.${command.round}`;

export function turnOf({ metadata }: V1Node): Turn | undefined {
  const text = metadata?.annotations?.[TURN_ANNOTATION];
  return text === undefined ? undefined : readable<Turn>(`the annotation ${TURN_ANNOTATION}`, JSON.parse(text));
}

export const setTurn = (api: KubernetesApi, name: string, turn: Turn | undefined): Promise<void> =>
  annotateNode(api, name, TURN_ANNOTATION, turn && JSON.stringify(turn));

export function maintenanceOf({ metadata }: V1Node): MaintenanceMark | undefined {
  const text = metadata?.annotations?.[MAINTENANCE_ANNOTATION];
  return text === undefined
    ? undefined
    : readable(`the annotation ${MAINTENANCE_ANNOTATION}`, maintenanceMarkCodec.create(JSON.parse(text)));
}

export const setMaintenance = (api: KubernetesApi, name: string, mark: MaintenanceMark | undefined): Promise<void> =>
  annotateNode(api, name, MAINTENANCE_ANNOTATION, mark && JSON.stringify(mark));

/** An undefined value removes the annotation. */
export async function annotateNode(
  api: KubernetesApi,
  name: string,
  key: string,
  value: string | undefined,
): Promise<void> {
  await api.core.patchNode({ name, body: { metadata: { annotations: { [key]: value ?? null } } } }, api.mergePatch);
}
