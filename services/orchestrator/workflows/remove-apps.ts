import { DELETABLE, isOfAppImage } from "../../../lib/cluster/apps.js";
import type { InstalledApp, Recipe } from "../../../lib/contracts/types.js";
import { badInput, required } from "../../../lib/errors.js";
import { parseReference } from "../../../lib/images/reference.js";
import { show, suggest } from "../../../lib/messages.js";
import { appsFrom } from "../cluster/app-settings.js";
import { type DesiredCluster, keepingMembers } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import { observeInstalledApps } from "../cluster/observe-apps.js";
import { addressesOf, gatewaysOf, type Observed } from "../cluster/observed.js";
import { wholeCluster } from "../cluster/read-cluster.js";
import { uninstallApps } from "../planning/app-images.js";
import { checkObservable, identifyCluster } from "../planning/check-cluster.js";
import { type Draft, everyHostAsItIs, hostAsItIs, SAME_MEMBERS } from "../planning/draft.js";
import { NO_CLUSTER } from "../planning/stage.js";
import { controlPlanes, type Workflow } from "../planning/workflow.js";

interface RemovalTerms extends DesiredCluster {
  names: string[];
  /** The words of `DELETABLE`. */
  deletes: string[];
}

/** Uninstalls the apps that a request names. */
export const removeApps: Workflow<"removeApps", RemovalTerms> = {
  call: "removeApps",
  name: "remove-apps",
  role: "operate",
  traits: ["onlyRemoves"],
  mayRemove: () => "any",

  async read(context, request): Promise<RemovalTerms> {
    const { names, delete: deletes } = request;
    if (names.length === 0)
      throw badInput({ code: "UNKNOWN_APP", message: "the request names no app", next: "see `slipway app ls`" });
    const invalid = deletes.find((word) => !DELETABLE.includes(word));
    if (invalid !== undefined)
      throw badInput({
        code: "INVALID_APP_ENTRY",
        message: `${show(invalid)} is not one of ${DELETABLE.join(", ")}`,
        next: suggest(invalid, DELETABLE),
      });
    return { ...keepingMembers(await wholeCluster(context, request)), names, deletes };
  },

  observes: { api: true, hosts: controlPlanes, replicas: false, surveys: observeInstalledApps },
  plan,
};

/** An app's own name counts before an image's, and an app image's app before the cluster image's. */
function appsNamed(name: string, installed: InstalledApp[]): InstalledApp[] {
  const named = installed.filter((app) => app.name === name);
  if (named.length > 0) return [named.find(isOfAppImage) ?? named].flat();
  return parseReference(name) ? appsFrom(installed, name) : [];
}

function checkMayGo(app: InstalledApp, recipe: Recipe, findings: Findings): void {
  if (recipe.apps.some(({ key }) => key === app.key)) {
    findings.refuse({
      code: "APP_OF_CLUSTER_IMAGE",
      message: `the cluster's own image launches the app ${app.name}, so the next apply would bring it back`,
      next: "leave it out of spec.appNames and spec.apps, apply the file, and then remove it",
    });
  } else if (app.listed) {
    const message = `the cluster's Clusterfile lists ${app.image}, so its next apply launches the app ${app.name} again`;
    findings.warn({ code: "APP_IS_LISTED", message, next: "take it out of spec.apps" });
  }
}

function plan(terms: RemovalTerms, observed: Observed): Draft {
  const findings = new Findings(terms);
  const clusterId = identifyCluster(terms, observed, findings);
  checkObservable(terms, observed, findings);
  findings.throwIfAny();

  const [recipe, { apps: installed }] = [required(terms.recipe, "the recipe"), required(observed.live, "the cluster")];
  // The same command may be run again after an interruption, when some of its apps have gone already.
  for (const name of terms.names.filter((each) => appsNamed(each, installed).length === 0)) {
    const fields = {
      code: "UNKNOWN_APP",
      message: `the cluster has no app ${show(name)}`,
      next: "see `slipway app ls`",
    };
    if (terms.names.some((each) => appsNamed(each, installed).length > 0)) findings.warn(fields);
    else findings.badInput(fields);
  }
  const named = new Set(terms.names.flatMap((name) => appsNamed(name, installed)));
  const apps = installed.filter((app) => named.has(app));
  for (const app of apps) checkMayGo(app, recipe, findings);
  const gateways = gatewaysOf(recipe.cluster, observed);
  const pad = {
    topology: { ...NO_CLUSTER, gateways: addressesOf(gateways) },
    lead: hostAsItIs(required(gateways[0], "a master")),
  };
  const { stages, changes, differences } = uninstallApps(apps, terms.deletes, { recipe, observed, findings }, pad);
  findings.throwIfAny();

  const hosts = everyHostAsItIs(observed);
  return {
    plan: { clusterId, changes, warnings: findings.warnings, hosts, stages, keepsRecord: true, ...SAME_MEMBERS },
    ...{ recipe, differences, hostsToRecord: gateways.map(({ spec }) => spec) },
  };
}
