import { sharedVirtualIp, unheldVirtualIp } from "../../../lib/cluster/virtual-ip-problems.js";
import { failed } from "../../../lib/errors.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { REMOVE_VIRTUAL_IP, renderEnsureVirtualIp, renderFindVirtualIp } from "../../../lib/hosts/virtual-ip.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";

/** Sets up keepalived on a master, or removes it if the step names no address. */
export async function ensureVirtualIp(step: Step): Promise<void> {
  const group = INPUT.virtualIp.read(step);
  await step.change(
    group.address
      ? { title: "setting up the virtual IP", text: renderEnsureVirtualIp(step.recipe, group, step.host.address) }
      : { title: "removing the virtual IP", text: renderScript(REMOVE_VIRTUAL_IP) },
  );
}

// A master that hears no other takes the address about 3 s after its start.
const STEADY_MS = 5_000;
const PATIENCE_MS = 60_000;

/** Waits until one master holds the address and keeps it. A network that drops VRRP makes every master hold it. */
export async function checkVirtualIp(step: Step): Promise<void> {
  const [{ address, masters }, { gateways }] = [INPUT.virtualIp.read(step), step.command];
  const script = { title: "looking for the virtual IP", text: renderFindVirtualIp(address) };
  const findHolders = async (): Promise<string[]> => {
    const answers = await Promise.all(gateways.map((host) => step.read(script, host)));
    const holders = gateways.filter((_, index) => answers[index]?.includes("held")).map((host) => host.address);
    const isElsewhere = masters.length > gateways.length && answers.some((answer) => answer.includes("answers"));
    return holders.length === 0 && isElsewhere ? ["A master that SSH does not reach"] : holders;
  };
  let [holders, since]: [string[], number] = [[], 0];
  const isSettled = async (): Promise<boolean> => {
    const found = await findHolders();
    if (found.join() !== holders.join()) [holders, since] = [found, performance.now()];
    return holders.length === 1 && performance.now() - since >= STEADY_MS;
  };
  if (await waitFor(isSettled, { timeoutMs: Math.min(PATIENCE_MS, step.remainingMs), signal: step.signal }))
    return step.note(`${holders.join()} holds ${address}.`);
  throw failed(holders.length > 1 ? sharedVirtualIp(address, holders) : unheldVirtualIp(address));
}
