import type { AppLaunch, Change, LiveCluster, Recipe } from "../../../lib/contracts/types.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import { change } from "./draft.js";

interface DueApps {
  changes: Change[];
  /** These inputs tell the step `apps` which apps to launch. */
  inputs: Record<string, string>;
}

/** Returns the apps that the cluster lacks or has in another form than the recipe, in their order. */
export function dueApps(
  { relaunch, spec }: DesiredCluster & { relaunch: boolean },
  recipe: Recipe,
  live: LiveCluster | undefined,
): DueApps {
  const reasonFor = ({ key, digest }: AppLaunch): string => {
    const installed = live?.apps.find((app) => app.key === key);
    if (!installed) return "new";
    if (installed.digest === digest) return relaunch ? "again" : "";
    if (!installed.digest) return "its last launch failed";
    return installed.imageDigest === recipe.imageDigest
      ? "its settings have changed"
      : `replaces that of ${installed.image}`;
  };
  // An adopted cluster has a pod network of its own, and must not get the image's unasked.
  const isAsked =
    recipe.isAppImage || !live?.state?.adopted || spec.application?.launch || spec.application?.commands.length;
  const due = isAsked ? recipe.apps.filter(reasonFor) : [];
  return {
    changes: due.map((app) => change("launch-app", undefined, `${app.name}: ${reasonFor(app)}`)),
    inputs: {
      ...INPUT.apps.write(due.map(({ key }) => key)),
      ...INPUT.relaunch.write(relaunch || Boolean(live?.state?.adopted && !recipe.isAppImage)),
    },
  };
}
