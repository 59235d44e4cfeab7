import { renderHandOverVirtualIp } from "../hosts/virtual-ip.js";
import type { Step } from "./step.js";

/**
 * Passes the virtual IP to another master if the step's host holds it, so that clients do not have to wait until its
 * API server is seen to be down. A phase with the trait `stopsApiServer` gets this without asking.
 */
export async function handOverVirtualIp(step: Step): Promise<void> {
  if (!step.recipe.api?.virtualIp || !step.command.host) return;
  await step.change({ title: "handing over the virtual IP", text: renderHandOverVirtualIp() });
}
