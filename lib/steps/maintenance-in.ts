import { maintenanceTaskCodec } from "../contracts/codecs.js";
import { required } from "../contracts/format-version.js";
import type { MaintenanceTask } from "../contracts/types.js";
import { INPUTS } from "./phases.js";
import type { Step } from "./step.js";
export async function maintenanceIn({ context, command }: Step): Promise<MaintenanceTask> {
  const task = await context.vault.get(maintenanceTaskCodec, required(command.inputs[INPUTS.maintenance], "the task"));
  return { ...task, run: task.run || command.operation };
}
