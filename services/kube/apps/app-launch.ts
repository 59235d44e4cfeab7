import { DEFAULT_NAMESPACE, identityOf, isOfAppImage, type ObjectName } from "../../../lib/cluster/apps.js";
import { describeObject } from "../../../lib/clusterfile/manifests.js";
import { appDetailsCodec, installedAppCodec } from "../../../lib/contracts/codecs.js";
import type { AppDetails, AppLaunch, AppObject, InstalledApp, Recipe } from "../../../lib/contracts/types.js";
import { failed, messageOf, SlipwayError } from "../../../lib/errors.js";
import { type AppSite, timeoutMsOf } from "./app-site.js";
import { type Arrival, applyObjects, FIELD_MANAGER, LAST_APPLIED } from "./apply-objects.js";
import type { ObjectApi } from "./object-api.js";
import { prune } from "./prune.js";
import { awaitWorkloads } from "./readiness.js";
import { mergeObjects, objectsOfOthers, readDetails, readInstalledApps, recordApp, writeDetails } from "./records.js";
import * as helm from "./releases.js";

const LONGEST_MANAGER = 128;

/** Of the objects that an app's image shows, returns those that `kubectl apply` has really put into the cluster. */
export async function appliedByKubectl(objects: ObjectApi, inferred: AppObject[]): Promise<AppObject[]> {
  const found: AppObject[] = [];
  for (const each of inferred) {
    const object = await objects.placed(each, DEFAULT_NAMESPACE);
    if (object && (await objects.metadataOf(object))?.annotations?.[LAST_APPLIED]) found.push(object);
  }
  return found;
}

/** One app on its way into the cluster: `start`, `awaitReady` and `finish`. Each is safe to repeat from the first. */
export class AppLaunching {
  /** The objects of the version that is being launched. */
  current: AppObject[] = [];
  private readonly release: helm.Release;

  private constructor(
    private readonly site: AppSite,
    private readonly image: Pick<Recipe, "image" | "imageDigest">,
    readonly launch: AppLaunch,
    private readonly earlier: InstalledApp | undefined,
    private readonly details: AppDetails,
  ) {
    this.release = { name: launch.name, namespace: launch.namespace || DEFAULT_NAMESPACE };
  }

  /** `inferred` are the objects of a launch that left no details. */
  static open(
    site: AppSite,
    image: Pick<Recipe, "image" | "imageDigest">,
    launch: AppLaunch,
    inferred: AppObject[],
  ): Promise<AppLaunching> {
    return site.withApi(async (objects) => {
      const earlier = (await readInstalledApps(objects.api)).find(({ key }) => key === launch.key);
      const stored = earlier && (await readDetails(objects.api, launch.key));
      const details = stored ?? appDetailsCodec.create({ objects: await appliedByKubectl(objects, inferred) });
      return new AppLaunching(site, image, launch, earlier, details);
    });
  }

  /** Applies the manifests, runs Helm or runs the commands. With `takesOver`, someone else's release is replaced. */
  async start(takesOver: boolean): Promise<void> {
    const { site, launch, earlier, details } = this;
    const manifests = launch.kind === "manifests" ? await site.parse(await site.readFiles(launch.paths)) : [];
    if (earlier && !earlier.digest) await site.awaitEarlierScripts();
    await site.withApi(async (objects) => {
      if (launch.kind === "chart" || launch.isRelease) await this.prepareRelease(objects, takesOver);
      // The settings of a launch that fails are remembered only if the app has none yet.
      details.settings ??= launch.settings;
      await site.confirm();
      // An earlier record without details counts as an earlier release's, so the details are written first.
      if (earlier) await writeDetails(objects.api, launch.key, details);
      await this.record(objects, { digest: "", state: "failed" });
      if (!earlier) await writeDetails(objects.api, launch.key, details);
      if (launch.kind) await this.ensureNamespace(objects, manifests.map(describeObject));
      if (launch.kind !== "manifests") return;
      await applyObjects(objects, manifests, {
        namespace: this.release.namespace,
        // An image's commands change their numbers from version to version, and so share one manager.
        manager: `${FIELD_MANAGER}/${launch.key.replace(/\/command-\d+$/, "")}`.slice(0, LONGEST_MANAGER),
        ...{ timeoutMs: this.timeoutMs, progress: site },
        beforeApplying: (arrivals) => this.claim(objects, arrivals),
      });
    });
    if (launch.kind === "chart") await this.rollingBack(() => this.upgradeRelease());
    else if (!launch.kind) await site.runCommands(launch);
  }

  /** Continues a launch that another step has started. */
  async resume(): Promise<void> {
    this.current = this.details.objects.filter(({ digest }) => digest);
    if (this.launch.kind === "chart") await this.site.withApi((objects) => this.readRelease(objects));
  }

  awaitReady(): Promise<void> {
    return this.rollingBack(() => this.awaitWorkloads(this.current));
  }

  /** Prunes what this version has dropped, and records the launch as a success. */
  async finish(): Promise<void> {
    const { site, launch, details, current, timeoutMs } = this;
    await site.withApi(async (objects) => {
      const deletes = launch.settings?.entry?.delete ?? [];
      // Commands may well use the objects that manifests of the same app applied before, so those stay on its list.
      const pruning = { key: launch.key, earlier: details.objects, current, deletes, timeoutMs };
      const kept = launch.kind
        ? await prune(site, objects, pruning)
        : details.objects.map((each) => ({ ...each, digest: "" }));
      await site.confirm();
      await writeDetails(objects.api, launch.key, {
        ...details,
        settings: launch.settings,
        objects: mergeObjects(kept, current),
      });
      await this.record(objects, { digest: launch.digest, state: "installed", launchedAt: Date.now() });
    });
  }

  /** Records new settings of an app that needs no launch. Its plan has shown no object, so none is pruned. */
  async recordOnly(): Promise<void> {
    const { site, launch, details } = this;
    await this.resume();
    await site.withApi(async (objects) => {
      await site.confirm();
      await writeDetails(objects.api, launch.key, { ...details, settings: launch.settings });
      await this.record(objects, { launchedAt: Date.now() });
    });
  }

  private get timeoutMs(): number {
    return timeoutMsOf(this.site, this.launch.settings);
  }

  private record({ api }: ObjectApi, fields: Partial<InstalledApp>): Promise<void> {
    const { key, name, kind, namespace, isListed } = this.launch;
    const { image, imageDigest } = this.image;
    // `run` does not take a listed app off the list, but only a file can name an app of the cluster image.
    const listed = isListed || (isOfAppImage(this.launch) && Boolean(this.earlier?.listed));
    const own = { key, name, image, imageDigest, kind: kind || "commands", namespace, listed };
    return recordApp(api, installedAppCodec.create({ ...this.earlier, ...own, ...fields }));
  }

  private async remember({ api }: ObjectApi, objects: AppObject[]): Promise<void> {
    this.current = mergeObjects(this.current, objects);
    this.details.objects = mergeObjects(this.details.objects, objects);
    await this.site.confirm();
    await writeDetails(api, this.launch.key, this.details);
  }

  /** Lists objects as the app's. One that someone else has made is changed, but never deleted. */
  private async claim(objects: ObjectApi, arrivals: Arrival[]): Promise<void> {
    const known = await objectsOfOthers(objects.api, this.launch.key);
    for (const object of this.details.objects) known.set(identityOf(object), object);
    for (const { object, existing } of arrivals.filter((each) => each.existing)) {
      const isOurs =
        existing?.managedFields?.some(({ manager }) => manager?.startsWith(`${FIELD_MANAGER}/`)) ||
        // An earlier release launched apps with kubectl, and listed no objects.
        (this.earlier !== undefined && this.earlier.kind === "" && existing?.annotations?.[LAST_APPLIED]);
      object.stays ||= known.get(identityOf(object))?.stays ?? !isOurs;
    }
    await this.remember(
      objects,
      arrivals.map(({ object }) => object),
    );
  }

  /** Creates the app's namespace, unless the app's own manifests do. */
  private async ensureNamespace(objects: ObjectApi, own: ObjectName[]): Promise<void> {
    const { name: release, namespace: name } = this.release;
    const object = describeObject({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
    const isIt = (each: ObjectName): boolean => identityOf(each) === identityOf(object);
    if (name === DEFAULT_NAMESPACE || own.some(isIt)) return;
    const existing = await objects.metadataOf(object);
    await this.claim(objects, [{ object, existing }]);
    if (existing && !existing.deletionTimestamp) return;
    // A chart may hold this very namespace, which Helm adopts only with its own marks. An apply that sets no field at
    // all would leave no trace of who made the namespace.
    const isChart = this.launch.kind === "chart";
    const marks = {
      labels: { "app.kubernetes.io/managed-by": isChart ? "Helm" : FIELD_MANAGER },
      annotations: isChart
        ? { "meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": name }
        : undefined,
    };
    await applyObjects(objects, [{ apiVersion: "v1", kind: "Namespace", metadata: { name, ...marks } }], {
      ...{ namespace: name, manager: `${FIELD_MANAGER}/namespace`, timeoutMs: this.timeoutMs, progress: this.site },
      beforeApplying: async () => undefined,
    });
  }

  /** `helm upgrade` would delete the objects of someone else's release with the same name. */
  private async prepareRelease(objects: ObjectApi, takesOver: boolean): Promise<void> {
    const { site, release, earlier, details, launch } = this;
    const revisions = await helm.revisionsOf(objects.api, release);
    if (revisions.length > 0 && !earlier && !takesOver) {
      throw failed({
        code: "RELEASE_EXISTS",
        message: `the namespace ${release.namespace} has a Helm release named ${release.name} that this app did not create`,
        next: "rename the app or, to take the release over, give --relaunch",
      });
    }
    if (launch.kind === "chart") {
      const deployed = helm.deployedAmong(revisions);
      // After a launch that did not end, the deployed revision may be one that never became ready.
      if (!earlier?.kind || earlier.digest || !deployed) details.goodRevision = deployed?.version ?? 0;
      details.hasValues ||= Boolean(launch.settings?.entry?.values);
      for (const revision of new Set([deployed, revisions.at(-1)])) {
        const present = await helm.objectsAmong(objects, await helm.manifestsOf(site, revision), release);
        details.objects = mergeObjects(details.objects, present);
        await helm.protectData(objects, present);
      }
    }
    if (earlier && !earlier.digest) await helm.dropPendingRevisions(objects.api, release);
  }

  private async readRelease(objects: ObjectApi): Promise<void> {
    const last = (await helm.revisionsOf(objects.api, this.release)).at(-1);
    await this.remember(
      objects,
      await helm.objectsAmong(objects, await helm.manifestsOf(this.site, last), this.release),
    );
  }

  private async upgradeRelease(): Promise<void> {
    const { site, release, launch } = this;
    // Given no values, Helm reuses the last ones. Those stay only if someone else has set them.
    const reset = this.details.hasValues ? ["--reset-values"] : [];
    const options = ["--install", "--values=-", ...reset, ...helm.helmOptions(release, this.timeoutMs)];
    await site.helm({
      args: ["upgrade", release.name, `./${launch.paths[0]}`, ...options],
      values: launch.settings?.entry?.values,
    });
    await site.withApi((objects) => this.readRelease(objects));
  }

  private awaitWorkloads(all: AppObject[]): Promise<void> {
    const { site, launch, timeoutMs } = this;
    const expectation = { name: launch.name, isOfClusterImage: !isOfAppImage(launch), timeoutMs, progress: site };
    return site.withApi((objects) => awaitWorkloads(objects, all, expectation));
  }

  /** A first install that fails stays as it is, so that its pods can be looked at. */
  private async rollingBack(work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      const isFinal =
        error instanceof SlipwayError && error.kind === "FAILURE_KIND_FAILED" && !this.site.signal.aborted;
      if (!isFinal || this.launch.kind !== "chart" || !this.details.goodRevision) throw error;
      const outcome = await this.rollBack().catch((cause: unknown) => `its rollback failed too: ${messageOf(cause)}`);
      throw failed(...error.problems.map((each) => ({ ...each, message: `${each.message}; ${outcome}` })));
    }
  }

  private async rollBack(): Promise<string> {
    const { site, release, details } = this;
    const version = details.goodRevision;
    // Whatever the failed revision has created stays on the app's list.
    await site.withApi((objects) => this.readRelease(objects));
    const restored = await helm.rollBack(site, release, version, this.timeoutMs);
    if (!restored) return "the release is unchanged";
    await site.withApi(async ({ api }) => {
      details.goodRevision = helm.deployedAmong(await helm.revisionsOf(api, release))?.version ?? version;
      details.objects = mergeObjects(details.objects, restored);
      await writeDetails(api, this.launch.key, details);
    });
    await this.awaitWorkloads(restored);
    return `the release was rolled back to its revision ${version}`;
  }
}
