import type { PlanRequest } from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors.js";
import type { Call, Workflow } from "../planning/workflow.js";
import { adopt } from "./adopt/adopt.js";
import { apply } from "./apply.js";
import { renewCertificates } from "./cert-renew.js";
import { copy } from "./copy.js";
import { defragmentEtcd } from "./defragment-etcd.js";
import { deleteCluster } from "./delete.js";
import { launchApps } from "./launch-apps.js";
import { maintain } from "./maintain.js";
import { removeApps } from "./remove-apps.js";
import { repair } from "./repair.js";
import { restore } from "./restore/restore.js";
import { rotateCa } from "./rotate-ca/rotate-ca.js";
import { rotateEncryptionKey } from "./rotate-key.js";
import { scaleDown } from "./scale-down.js";
import { scaleUp } from "./scale-up.js";
import { scaleStorage } from "./storage/storage-scale.js";
import { surge } from "./surge/surge.js";
import { upgrade } from "./upgrade.js";
import { upkeep } from "./upkeep.js";

/** Every workflow, by the gRPC call that starts it. The API and its roles follow this table. */
export const WORKFLOWS: { [C in Call]-?: Workflow<C> } = {
  apply,
  launchApps,
  removeApps,
  scaleUp,
  scaleDown,
  upgrade,
  surge,
  adopt,
  scaleStorage,
  maintain,
  copy,
  deleteCluster,
  renewCertificates,
  rotateCa,
  restore,
  repair,
  upkeep,
  defragmentEtcd,
  rotateEncryptionKey,
};

export const ALL_WORKFLOWS: Workflow[] = Object.values(WORKFLOWS);

/** Finds a workflow by the name that an operation has stored. */
export const workflowNamed = (stored: string): Workflow | undefined =>
  ALL_WORKFLOWS.find(({ name, variant }) => stored === name || stored === variant?.name);

/** The workflow that a request asks for, its own part of the request, and the name of its operation. */
export function workflowAskedBy(message: PlanRequest): {
  workflow: Workflow;
  request: NonNullable<PlanRequest[Call]>;
  name: string;
} {
  for (const workflow of ALL_WORKFLOWS) {
    const { call, name, variant } = workflow;
    const request = message[call];
    if (request) return { workflow, request, name: variant?.when(request) ? variant.name : name };
  }
  const next = "set one of its fields, such as apply";
  throw badInput({ code: "EMPTY_REQUEST", message: "the request asks for nothing", next });
}
