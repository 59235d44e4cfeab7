import { randomUUID } from "node:crypto";
import { launchFolder } from "../../../lib/cluster/rootfs.js";
import * as manifests from "../../../lib/clusterfile/manifests.js";
import { renderHelm } from "../../../lib/hosts/helm-script.js";
import { renderCode, renderScript } from "../../../lib/hosts/render-script.js";
import { isolated } from "../../../lib/service/job-pool.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import { withStepApi } from "../access/cluster-api.js";
import { readClusterState } from "../cluster/cluster-state.js";
import type { AppSite } from "./app-site.js";
import { type AppOrder, awaitApps, launchApps, removeApps } from "./launch.js";
import { ObjectApi } from "./object-api.js";

const NEXT = "fix the cause, then run the same command again; the apps before it stay as they are";
const READ_FILES = 'cd -- "$rootfs"; for path in ${paths[@]+"${paths[@]}"}; do cat -- "$path"; printf "\\0"; done';
/** Parsing more than this takes longer than starting a job process, and would delay other clusters' steps. */
const CHARACTERS_PARSED_HERE = 100_000;

function siteOf(step: Step): AppSite {
  const { recipe, command, signal } = step;
  const rootfs = launchFolder(recipe);
  // A host remembers a script that succeeded by its name. After a rollback, the same upgrade must really run again.
  const runAnew = (title: string, text: string): Promise<void> =>
    step.change({ title, text, next: NEXT }, { name: randomUUID() });
  return {
    signal,
    note: (line) => step.note(line),
    report: (progress) => step.report(progress),
    confirm: () => step.confirm(),
    remainingMs: () => step.remainingMs,
    withApi: (work) => withStepApi(step, (api) => work(new ObjectApi(api))),
    async readFiles(paths): Promise<manifests.ManifestFile[]> {
      const output = await step.read({
        title: "reading the app's manifests",
        text: renderCode(READ_FILES, { rootfs, paths }),
      });
      const texts = output.split("\0");
      if (texts.length !== paths.length + 1)
        throw new Error("the app's manifests are not text, or are larger than 16 MiB");
      return paths.map((path, index) => ({ path, text: texts[index] ?? "" }));
    },
    async parse(files): Promise<manifests.Manifest[]> {
      const isSmall = files.reduce((sum, { text }) => sum + text.length, 0) <= CHARACTERS_PARSED_HERE;
      const lane = `cluster ${command.cluster}`;
      return (
        isSmall ? manifests : isolated<typeof manifests>("dist/lib/clusterfile/manifests.js", { lane })
      ).parseManifests(files);
    },
    runCommands({ name, script }): Promise<void> {
      const text = renderScript("services/kube/scripts/launch-app.sh", {
        rootfs,
        is_app_image: recipe.isAppImage,
        script,
      });
      return step.change({ title: `the app ${name}`, text, next: NEXT });
    },
    helm: (call) => runAnew(`helm ${call.args.slice(0, 2).join(" ")}`, renderHelm(recipe, call)),
    // This script does nothing but take the host's lock.
    awaitEarlierScripts: () => runAnew("waiting for an earlier launch", "true"),
  };
}

const orderOf = (step: Step): AppOrder => ({ ...INPUT.appTask.read(step), keys: INPUT.apps.read(step) });

export async function launchAppsStep(step: Step): Promise<void> {
  const isInstall = !step.recipe.isAppImage && !(await withStepApi(step, readClusterState));
  await launchApps(siteOf(step), step.recipe, { ...orderOf(step), takesOver: INPUT.relaunch.read(step), isInstall });
}

export const awaitAppsStep = (step: Step): Promise<void> => awaitApps(siteOf(step), step.recipe, orderOf(step));

export const removeAppsStep = (step: Step): Promise<void> => removeApps(siteOf(step), orderOf(step));
