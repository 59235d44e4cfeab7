import { maintenanceTaskCodec } from "../contracts/codecs.js";
import type { MaintenanceTask } from "../contracts/types.js";
import { required } from "../format-version.js";
import { INPUTS } from "./inputs.js";
import type { Step } from "./step.js";
export async function maintenanceIn({ context, command }: Step): Promise<MaintenanceTask> {
  const task = await context.vault.get(maintenanceTaskCodec, required(command.inputs[INPUTS.maintenance], "the task"));
  return { ...task, run: task.run || command.operation };
}
