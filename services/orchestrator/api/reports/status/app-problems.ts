import { isOfAppImage } from "../../../../../lib/cluster/apps.js";
import type { Change, InstalledApp, Problem } from "../../../../../lib/contracts/types.js";
import { asError } from "../../../../../lib/errors.js";
import { describeMissing, surveyOf } from "../../../cluster/app-settings.js";
import type { Observed } from "../../../cluster/observed.js";
import { change } from "../../../planning/draft.js";

interface AppReport {
  apps: InstalledApp[];
  problems: Problem[];
  /** What `apply` would change, and what `run` would have to put back. */
  drift: Change[];
}

/** `planned` are the changes of an `apply`, which leaves alone the apps that its file does not list. */
export function reportApps(observed: Observed, planned: Change[]): AppReport {
  const installed = observed.live?.apps ?? [];
  const missingOf = ({ key }: InstalledApp): string[] => surveyOf(observed, key)?.missing ?? [];
  const isPlanned = ({ name }: InstalledApp): boolean =>
    planned.some(({ action, detail }) => action.endsWith("-app") && detail.startsWith(`${name}: `));
  const unplanned = installed.filter((app) => isOfAppImage(app) && missingOf(app).length > 0 && !isPlanned(app));
  const failures = installed
    .filter((app) => isOfAppImage(app) && !app.digest)
    .map(({ name, image, listed }) =>
      asError({
        code: "APP_FAILED",
        message: `the last launch of the app ${name} failed`,
        next: `fix the cause, then ${listed ? "run `slipway apply -f FILE`" : `launch ${image} again`}`,
      }),
    );
  const deletions = unplanned.map((app) =>
    asError({
      code: "DRIFT",
      message: `the app ${app.name} has to be launched again: ${describeMissing(missingOf(app))}`,
      next: `run \`slipway run ${app.image}\`, or \`slipway app remove ${app.name}\` if the app is no longer wanted`,
    }),
  );
  return {
    // A launch's digest would let a weak password among its settings be guessed.
    apps: installed.map((app) => ({ ...app, digest: "", state: missingOf(app).length > 0 ? "incomplete" : app.state })),
    problems: [...failures, ...deletions],
    drift: [
      // A change of the record alone leaves the cluster as it is.
      ...planned.filter(({ action }) => action !== "record-app"),
      ...unplanned.map((app) => change("launch-app", undefined, `${app.name}: ${describeMissing(missingOf(app))}`)),
    ],
  };
}
