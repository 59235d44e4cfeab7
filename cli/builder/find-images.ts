import { join, posix } from "node:path";
import { parse } from "yaml";
import { inImage } from "../../lib/clusterfile/report.js";
import { badInput, SlipwayError } from "../../lib/errors.js";
import type { BlobStore } from "../../lib/images/blob-store.js";
import { registryOf } from "../../lib/images/docker-logins.js";
import { type FileTree, isUnder } from "../../lib/images/file-tree.js";
import type { Login } from "../../lib/images/registry-client.js";
import { runTool } from "../../lib/programs.js";
import { writeFolder } from "./copy-files.js";
import { isPackedChart } from "./launch-settings.js";

/** A container image, and where it is named. */
export interface Mention {
  name: string;
  file: string;
  line: number;
  /** The name comes from a list of images, so it is certainly meant as an image. */
  isListed?: boolean;
}

export function listedImages(text: string, file: string): Mention[] {
  const lines = text.split(/\r\n?|\n/).map((line) => line.replace(/#.*/, "").trim());
  return lines.flatMap((name, index) => (name ? { name, file, line: index + 1, isListed: true } : []));
}

/** Parses sealer's YAML list of registries, each with a login and images. */
export function listedWithLogins(text: string, file: string): { images: Mention[]; logins: Map<string, Login> } {
  let groups: Record<string, unknown>[] | undefined;
  try {
    groups = parse(text, { schema: "failsafe", logLevel: "error" });
  } catch {
    // The parser's message would quote a password.
  }
  const isSound = (group: Record<string, unknown>): boolean =>
    ["registry", "username", "password"].every((key) => typeof group?.[key] === "string") &&
    Array.isArray(group.images);
  if (!Array.isArray(groups) || !groups.every(isSound)) {
    const next = "write a YAML list whose entries have registry, username, password and images";
    throw badInput({
      code: "INVALID_IMAGE_LIST",
      file,
      message: "this file is not a list of registries with logins",
      next,
    });
  }
  const images = groups.flatMap((group) => group.images as unknown[]);
  const logins = groups.map(({ registry, username, password }): [string, Login] => [
    registryOf(String(registry)),
    { username: String(username), password: String(password) },
  ]);
  return {
    images: images.map((name) => ({ name: String(name), file, line: 0, isListed: true })),
    logins: new Map(logins),
  };
}

export interface Search {
  rootfs: FileTree;
  /** Only these paths are searched, since the base image already has the container images that it needs. */
  changedPaths: ReadonlySet<string>;
  helm(): Promise<string>;
  /** A chart may require a Kubernetes version. If this is empty, Helm uses its default. */
  kubernetesVersion: string;
  scratch: BlobStore;
}

const SEARCHED: RegExp = /^(manifests|charts|application\/apps)\//;
const IMAGE_FIELD: RegExp =
  /(?:^|[\s{,])["']?[\w.-]{0,60}image["']?[ \t]*:[ \t]*(?:&\S+[ \t]+)?["']?((?:\{\{.*?\}\}|[^\s"',{}[\]|>&*])+)/g;

/**
 * Searches line by line instead of parsing YAML, since templates are not YAML and manifests may hold others as text.
 */
function imagesIn(text: string, file: string): Mention[] {
  const lines = text.split(/\r?\n/).map((line) => line.replace(/(^|\s)#.*/, ""));
  return lines.flatMap((line, index) => {
    // YAML writers fold a long name onto the next line.
    const folded = /^\s*(\S+)\s*$/.exec(lines[index + 1] ?? "")?.[1] ?? "";
    const unfolded = line.replace(/:\s+[>|]-?\s*$/, () => `: ${folded}`);
    const names = [...unfolded.matchAll(IMAGE_FIELD)].map(([, name = ""]) => name);
    return names.filter((name) => !/^(null|true|false|~)$/.test(name)).map((name) => ({ name, file, line: index + 1 }));
  });
}

async function renderChart(path: string, { rootfs, scratch, helm, kubernetesVersion }: Search): Promise<string> {
  const entry = rootfs.get(path);
  const isPacked = entry !== undefined && "file" in entry;
  const folder = await writeFolder(isPacked ? { "chart.tgz": entry } : rootfs.under(path), scratch);
  const args = ["template", "dryrun", isPacked ? join(folder, "chart.tgz") : folder];
  const program = await helm();
  try {
    return await runTool(program, kubernetesVersion ? [...args, "--kube-version", kubernetesVersion] : args);
  } catch (error) {
    throw badInput({
      code: "CHART_NOT_RENDERED",
      file: inImage(path),
      message: "Helm cannot render the chart with its default values, so its container images are unknown",
      output: error instanceof SlipwayError ? (error.problems[0]?.output ?? "") : "",
      next: "fix the chart's values.yaml, or name all images with --image-list and give --no-scan",
    });
  }
}

/** Finds the container images that the manifests, the charts and the image list refer to. */
export async function findImages(search: Search): Promise<Mention[]> {
  const { rootfs, changedPaths } = search;
  const folders = [...rootfs.entries.keys()]
    .filter((path) => SEARCHED.test(path) && path.endsWith("/Chart.yaml"))
    .map(posix.dirname);
  const charts = new Set<string>();
  const found: Mention[] = [];
  for (const path of [...changedPaths].filter((each) => SEARCHED.test(each)).sort()) {
    const [outermost] = folders.filter((folder) => isUnder(path, folder)).sort();
    const text = async (): Promise<string> => String((await rootfs.read(path)) ?? "");
    if (outermost || (await isPackedChart(path, rootfs.get(path)))) charts.add(outermost ?? path);
    else if (path === "manifests/imageList") found.push(...listedImages(await text(), inImage(path)));
    else if (/\.(ya?ml|tmpl)$/.test(path)) found.push(...imagesIn(await text(), inImage(path)));
  }
  for (const chart of charts) {
    found.push(
      ...imagesIn(await renderChart(chart, search), inImage(chart)).map((mention) => ({ ...mention, line: 0 })),
    );
  }
  return found;
}
