import type { Manifest, ManifestFile } from "../../../lib/clusterfile/manifests.js";
import type { AppLaunch } from "../../../lib/contracts/types.js";
import type { HelmCall } from "../../../lib/hosts/helm-script.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ObjectApi } from "./object-api.js";

export type Progress = Pick<Step, "signal" | "note" | "report">;

/** What launching and removing apps needs of a cluster, and of the master that holds the image's files. */
export interface AppSite extends Progress, Pick<Step, "confirm"> {
  remainingMs(): number;
  /** Each call uses a new connection, since an app may take a long time or restart the API server. */
  withApi<T>(work: (objects: ObjectApi) => Promise<T>): Promise<T>;
  readFiles(paths: string[]): Promise<ManifestFile[]>;
  parse(files: ManifestFile[]): Promise<Manifest[]>;
  runCommands(launch: AppLaunch): Promise<void>;
  helm(call: HelmCall): Promise<void>;
  /** Returns once no script that an earlier delivery of the step started is still running. */
  awaitEarlierScripts(): Promise<void>;
}

const DEFAULT_TIMEOUT_SECONDS = 600;
/** A wait ends this long before the step's deadline, if it can, so that a rollback still fits. */
const ROLLBACK_MS = 60_000;

/** How long an app may take to become ready, or to go. */
export function timeoutMsOf(site: AppSite, settings: AppLaunch["settings"]): number {
  const wanted = (settings?.entry?.timeoutSeconds || DEFAULT_TIMEOUT_SECONDS) * 1000;
  return Math.min(wanted, Math.max(site.remainingMs() - ROLLBACK_MS, site.remainingMs() / 2, 1_000));
}
