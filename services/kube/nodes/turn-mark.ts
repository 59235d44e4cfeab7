import type { V1Node } from "@kubernetes/client-node";
import { readable } from "../../../lib/contracts/format-version.js";
import type { Step } from "../../../lib/steps/step.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";

const ANNOTATION = "slipway.io/upgrading";

/** Marks a Node from the start of its turn in an upgrade until it has passed the gate. */
export interface Turn {
  version: number;
  of: "kubelet" | "control-plane";
  /** The attempt that began it. */
  begunBy: string;
  /** The daemons that were not ready before, and so do not count against the upgrade. */
  excused: string[];
}

export const attemptOf = ({ command }: Pick<Step, "command">): string => `${command.operation}.${command.round}`;

export function turnOf({ metadata }: V1Node): Turn | undefined {
  const text = metadata?.annotations?.[ANNOTATION];
  return text === undefined ? undefined : readable<Turn>(`the annotation ${ANNOTATION}`, JSON.parse(text));
}

export async function setTurn(api: KubernetesApi, { metadata }: V1Node, turn: Turn | undefined): Promise<void> {
  const body = { metadata: { annotations: { [ANNOTATION]: turn ? JSON.stringify(turn) : null } } };
  await api.core.patchNode({ name: metadata?.name ?? "", body }, api.mergePatch);
}
