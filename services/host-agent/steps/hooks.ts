import { hooksFor } from "../../../lib/cluster/hooks-for.js";
import { renderCode } from "../../../lib/host-script/render-script.js";
import { hookEnv } from "../../../lib/steps/image-env.js";
import type { Step } from "../../../lib/steps/step.js";

// Every scale-up or upgrade runs these again. The others happen once in a host's time in the cluster.
const PER_OPERATION: string[] = ["pre-scaleup", "post-scaleup", "upgrade-host", "upgrade", "rollback"];

export async function runHooks(step: Step): Promise<void> {
  const { phase } = step.command;
  const env = { ...(await hookEnv(step)), ...(phase === "pre-rootfs-host" && { rootfs: "/" }) };
  for (const [index, hook] of hooksFor(step.recipe, phase, step.host).entries()) {
    // An install that stopped early may have left no rootfs to clean up from.
    const guard = /clean|uninstall/.test(phase) ? '[ -d "$rootfs" ] || exit 0\n' : "";
    const text = renderCode(`${guard}run_user_script "$hook"`, { ...env, hook: hook.script });
    await step.change(
      { title: `the hook ${hook.name}`, text, next: "mend the hook or the host, then run the same command again" },
      {
        name: `${phase} ${index} ${hook.name} ${hook.script}`,
        lasting: !PER_OPERATION.includes(phase),
        atMostOnce: true,
      },
    );
  }
}
