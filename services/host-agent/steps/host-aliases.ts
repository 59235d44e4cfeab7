import { renderCode } from "../../../lib/host-script/render-script.js";
import type { Step } from "../../../lib/steps/step.js";

export async function ensureHostAliases(step: Step): Promise<void> {
  const lines = step.recipe.hostAliases.map(({ address, names }) => [address, ...names].join(" "));
  // Before 4.4, bash takes an empty array for an unset one.
  const text = renderCode('set_hosts_lines alias ${lines[@]+"${lines[@]}"}', { lines });
  await step.change({ title: "editing /etc/hosts", text });
}

export async function removeHostAliases(step: Step): Promise<void> {
  await step.change({ title: "editing /etc/hosts", text: renderCode("set_hosts_lines alias") });
}
