// The parts of looking at an app whose cost the caller decides. They run in a job process.

import { readValues } from "../../../lib/clusterfile/app-entries.js";
import { Field } from "../../../lib/clusterfile/field.js";
import { type FileHost, type FileRecipe, renderHostFiles } from "../../../lib/clusterfile/host-files.js";
import {
  containerImagesIn,
  describeObject,
  type ManifestFile,
  parseManifests,
} from "../../../lib/clusterfile/manifests.js";
import { Report } from "../../../lib/clusterfile/report.js";
import { readYaml } from "../../../lib/clusterfile/yaml/read-yaml.js";
import type { RootfsFile } from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors.js";
import { isUnder } from "../../../lib/images/file-tree.js";
import type { AppPreview } from "./observed.js";

/** The files at or below the paths that the recipe renders or overwrites. */
export const writtenAt = (recipe: FileRecipe, host: FileHost, paths: string[]): RootfsFile[] =>
  renderHostFiles(recipe, host).files.filter((file) => paths.some((path) => isUnder(file.path, path)));

export function previewOf(files: ManifestFile[], isChart: boolean): AppPreview {
  const manifests = parseManifests(files);
  // A hook runs its images, but is no part of the release.
  const lasting = manifests.filter(({ metadata }) => !isChart || !metadata.annotations?.["helm.sh/hook"]);
  const running = manifests.filter(({ kind }) => kind !== "CustomResourceDefinition");
  return { objects: lasting.map(describeObject), images: [...new Set(containerImagesIn(running))] };
}

/** Reads the values that `run` is given, and returns them as an entry holds them. */
export function parseValues(text: string): string {
  const report = new Report("--values");
  const [document, second] = readYaml(text, report).documents;
  if (second)
    report.error(second.line, {
      code: "INVALID_YAML",
      message: "the values have a second document",
      next: "merge them into one",
    });
  const values = readValues(new Field(report, "", document, 1));
  if (report.problems.length > 0) throw badInput(...report.problems);
  return values;
}
