import { distributionOf } from "../../../../lib/cluster/distribution.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import type { Findings } from "../../../../lib/clusterfile/report.js";
import { recipeCodec } from "../../../../lib/contracts/codecs.js";
import type { ClusterSpec, ImagePlatform, Recipe } from "../../../../lib/contracts/types.js";
import { readExtension } from "../../../../lib/images/extension.js";
import { APP_INSTALLER } from "../../../../lib/images/labels.js";
import { checkAbilities, clusterRuntimeIn, isKnownKind, versionConstraints } from "./check-image.js";
import { renderLaunches } from "./render-launches.js";
import { resolveEnv } from "./resolve-env.js";
import { resolveK0s, resolveKubeadm } from "./resolve-kubeadm.js";
import { resolvePlugins } from "./resolve-plugins.js";
import { type ReadBlob, RootfsDraft } from "./rootfs-draft.js";
import { selectApps } from "./select-apps.js";
import { writeFiles } from "./write-files.js";

const APP_FOLDERS: RegExp = /^(application|manifests|charts)\//;

/** The part of a recipe that comes of reading one architecture's files. The rest is left empty. */
export async function resolvePlatform(
  spec: ClusterSpec,
  { extension: json, labels, files }: ImagePlatform,
  { readBlob, imageDigest }: { readBlob: ReadBlob; imageDigest: string },
  findings: Findings,
): Promise<Recipe | undefined> {
  const extension = readExtension(json, findings);
  if (!extension || !isKnownKind(extension, labels, findings)) return undefined;
  const isAppImage = extension.type === APP_INSTALLER;
  const rootfs = new RootfsDraft(files, readBlob, findings);
  const env = resolveEnv(spec, extension.env, findings);
  const selected = selectApps(spec, extension, env, findings);
  const firstMaster = spec.hosts.find(isMaster) ?? { address: "", env: {} };
  // A Clusterfile may have Configs for the cluster's own image too.
  const configs = spec.configs.filter(
    ({ path }) => !isAppImage || APP_FOLDERS.test(path) || rootfs.has(path) || rootfs.has(`${path}.tmpl`),
  );
  // All that follows reads the rootfs, and must see the Configs in it.
  const written = await writeFiles({ configs, apps: selected, env, firstMaster }, rootfs, findings);
  const launching = (): Recipe["apps"] =>
    renderLaunches({ spec, imageDigest, extension, apps: selected }, rootfs, findings);
  if (isAppImage) {
    const constraints = await versionConstraints(labels, rootfs, findings);
    return recipeCodec.create({ env, ...written, isAppImage, versionConstraints: constraints, apps: launching() });
  }
  const clusterRuntime = clusterRuntimeIn(labels);
  const kubernetes = distributionOf({ clusterRuntime }).usesKubeadmConfig
    ? await resolveKubeadm(spec, env, labels, rootfs, findings)
    : resolveK0s(spec, labels, findings);
  return recipeCodec.create({
    ...{ env, clusterRuntime, ...written, ...kubernetes },
    ...checkAbilities(spec, { labels, env, ...kubernetes }, rootfs, findings),
    ...(await resolvePlugins(spec, firstMaster.address, rootfs, findings)),
    apps: launching(),
  });
}
