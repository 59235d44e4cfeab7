import { renderCode } from "../../lib/host-script/render-script.js";
import type { Step } from "../../lib/steps/step.js";

/** Launches the image's apps in order, on the step's master. Each succeeds once in the life of the cluster. */
export async function launchApps(step: Step): Promise<void> {
  for (const { name, script } of step.recipe.apps) {
    const variables = { rootfs: step.recipe.rootfs, image_env: ["KUBECONFIG=/etc/kubernetes/admin.conf"], script };
    const text = renderCode('run_user_script "$script"', variables);
    await step.change({ title: `the app ${name}`, text }, { name: `app ${name} ${script}`, lasting: true });
  }
}
