import { minorOf } from "../../../lib/cluster/kubernetes-version.js";
import { containerRuntimeOf } from "../../../lib/hosts/container-runtimes.js";
import { KEEP_HOST_SETTINGS, settingsKeptFromImage } from "../../../lib/hosts/host-changes.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { clusterEnv, type Step } from "../../../lib/steps/step.js";

function runtimeScript(step: Step, file: string): string {
  const { containerRuntime: runtime, hasOptionalScripts } = step.recipe;
  const socket = containerRuntimeOf(step.recipe).socket(minorOf(step.recipe.kubernetesVersion));
  const { rootfs, image_env } = clusterEnv(step);
  // The last entry of a variable wins. It is set here because the runtime's script calls the image's prepare-host.sh.
  const env = [...image_env, `${KEEP_HOST_SETTINGS}=${settingsKeptFromImage(step.recipe)}`];
  const variables = { rootfs, image_env: env, runtime, socket, has_optional_scripts: hasOptionalScripts };
  return renderScript(`services/host-agent/scripts/${file}`, variables);
}

export async function ensureContainerRuntime(step: Step): Promise<void> {
  const runtime = step.recipe.containerRuntime;
  await step.change({
    title: `the image's ${runtime}.sh`,
    text: runtimeScript(step, "ensure-container-runtime.sh"),
    next: `fix the cause (\`journalctl -u ${runtime}\` on the host may say more), then run the same command again`,
  });
}

export async function removeContainerRuntime(step: Step): Promise<void> {
  const title = `the image's uninstall-${step.recipe.containerRuntime}.sh`;
  await step.change({ title, text: runtimeScript(step, "remove-container-runtime.sh") });
}
