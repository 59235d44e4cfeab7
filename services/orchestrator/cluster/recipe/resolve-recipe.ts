import { posix } from "node:path";
import { apiServerNames, DEFAULT_LIFETIME_SECONDS, parseLifetime } from "../../../../lib/cluster/certificates.js";
import { distributionOf } from "../../../../lib/cluster/distribution.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import { parsePlugins } from "../../../../lib/clusterfile/plugins/plugin-reader.js";
import { Findings, inImage } from "../../../../lib/clusterfile/report.js";
import { recipeCodec } from "../../../../lib/contracts/codecs.js";
import type {
  ClusterSpec,
  Hook,
  HostSettings,
  ImageContents,
  ImagePlatform,
  ImageRecord,
  Problem,
  Recipe,
} from "../../../../lib/contracts/types.js";
import { digestOf, sha256 } from "../../../../lib/digest.js";
import { badInput, required } from "../../../../lib/errors.js";
import { readExtension } from "../../../../lib/images/extension.js";
import { APP_INSTALLER } from "../../../../lib/images/labels.js";
import { show } from "../../../../lib/messages.js";
import { isCertificateName, isClusterName } from "../../../../lib/names.js";
import { checkHostConfig, configReadersOf } from "./check-host-config.js";
import { checkAbilities, clusterRuntimeIn, isKnownKind, versionConstraints } from "./check-image.js";
import { checkVirtualIpSettings } from "./check-virtual-ip.js";
import { resolveAddons } from "./resolve-addons.js";
import { renderLaunches, selectApps } from "./resolve-apps.js";
import { resolveEnv } from "./resolve-env.js";
import { resolveK0s, resolveKubeadm } from "./resolve-kubeadm.js";
import { withOidcFlags } from "./resolve-oidc.js";
import { type ReadBlob, RootfsDraft } from "./rootfs-draft.js";
import { compareText, sortedRecord } from "./sorted.js";
import { withFirstProfile } from "./with-profile.js";
import { configsFor, writeFiles, writeRoleFiles } from "./write-files.js";

function mergeSettings(layers: Record<string, HostSettings>[]): Record<string, HostSettings> {
  const merged = new Map<string, HostSettings>();
  for (const [address, { hostname, labels, taints }] of layers.flatMap((layer) => Object.entries(layer))) {
    const lower = merged.get(address);
    merged.set(address, {
      hostname: hostname || (lower?.hostname ?? ""),
      labels: { ...lower?.labels, ...labels },
      taints: [...(lower?.taints ?? []), ...taints],
    });
  }
  return sortedRecord([...merged]);
}

/** Hooks run by name, the image's first among equals. sealer 0.8's follow: the Clusterfile's, then the image's. */
async function resolvePlugins(
  spec: ClusterSpec,
  firstMaster: string,
  rootfs: RootfsDraft,
  findings: Findings,
): Promise<Pick<Recipe, "hooks" | "hostSettings" | "upgradesItself" | `turns${"Swap" | "Firewall" | "Selinux"}Off`>> {
  const shipped = [];
  for (const path of rootfs.pathsUnder("plugins")) {
    if (!/^plugins\/[^/]+\.ya?ml$/.test(path)) continue;
    const parsed = parsePlugins(inImage(path), (await rootfs.readText(path)) ?? "");
    findings.include(parsed);
    shipped.push(parsed);
  }
  const imageHooks = shipped.flatMap(({ hooks }) => hooks);
  const placed = (hook: Hook): Hook => (hook.onFirstMaster ? { ...hook, addresses: [firstMaster] } : hook);
  const hooks = [
    ...[...imageHooks, ...spec.hooks].filter((hook) => !hook.inFileOrder).sort((a, b) => compareText(a.name, b.name)),
    ...[...spec.hooks, ...imageHooks].filter((hook) => hook.inFileOrder),
  ].map(placed);
  const initKube = (await rootfs.readText("scripts/init-kube.sh")) ?? "";
  const kubeletPreStart = (await rootfs.readText("scripts/kubelet-pre-start.sh")) ?? "";
  const scripts = [initKube, ...hooks.map(({ script }) => script)];
  return {
    hooks,
    hostSettings: mergeSettings([...shipped.map(({ hostSettings }) => hostSettings), spec.hostSettings]),
    upgradesItself: imageHooks.some(({ phase }) => phase === "upgrade"),
    turnsSwapOff: scripts.some((script) => /\bswapoff\b/.test(script)),
    turnsFirewallOff: /\b(firewalld|ufw)\b/.test(initKube),
    turnsSelinuxOff: /^[^#\n]*\bsetenforce +(0|permissive)\b/im.test(`${initKube}\n${kubeletPreStart}`),
  };
}

interface RecipeImage {
  record: ImageRecord;
  contents: ImageContents;
  readBlob: ReadBlob;
}

/** The same input gives the same bytes. Throws one bad-input error with every problem found. */
export async function resolveRecipe(
  spec: ClusterSpec,
  { record, contents, readBlob }: RecipeImage,
): Promise<{ recipe: Recipe; warnings: Problem[] }> {
  const findings = new Findings();
  const rootfs = rootfsOf(spec, findings);
  const platforms = contents.platforms.toSorted((a, b) => compareText(a.architecture, b.architecture));
  const imageDigest = required(record.image, "the record's image").digest;
  const resolved = await resolvePlatforms(spec, platforms, { readBlob, imageDigest }, findings);
  if (!resolved || findings.problems.length > 0) throw badInput(...findings.problems);
  const recipe: Recipe = {
    ...resolved,
    cluster: spec.name,
    image: spec.image,
    imageDigest,
    imageHolders: record.holders.toSorted(compareText),
    layers: sortedRecord(platforms.map(({ architecture, layers }) => [architecture, { layers }])),
    dataRoot: spec.dataRoot,
    rootfs,
    api: spec.api,
    hostAliases: spec.hostAliases,
    hostConfig: spec.hostConfig,
    groupConfigs: spec.groupConfigs,
    configReaders: configReadersOf(spec.configs),
    registry: spec.registry,
    snapshots: spec.snapshots,
    secrets: spec.secrets.map(({ value }) => value),
    nodeFiles: digestOfNodeFiles(platforms),
    mixesArchitectures: agreeOnTags(platforms),
    certificateLifetimeSeconds:
      spec.certificateLifetimeSeconds || kubeadmLifetime(resolved) || DEFAULT_LIFETIME_SECONDS,
  };
  checkCertificateNames(recipe);
  checkVirtualIpSettings(recipe, platforms);
  if (!recipe.isAppImage) checkHostConfig(recipe);
  if ((recipe.snapshots || spec.backups) && distributionOf(recipe).hasOwnBackupTool)
    throw badInput({
      code: "NOT_FOR_K0S",
      message: `spec.${recipe.snapshots ? "snapshots" : "backups"} is not supported on k0s`,
      next: "use `k0s backup`",
    });
  return { recipe: withFirstProfile(spec, withOidcFlags(recipe)), warnings: findings.warnings };
}

const NOT_FOR_NODES: RegExp =
  /^((application|manifests|charts|plugins)\/|(Kubefile|Metadata|README.md|imageList|etc\/kubeadm.yml(.tmpl)?)$)/;

function digestOfNodeFiles(platforms: ImagePlatform[]): string {
  return digestOf(
    platforms.map(({ files }) =>
      Object.entries(files)
        .filter(([path]) => !NOT_FOR_NODES.test(path))
        .sort(([a], [b]) => compareText(a, b))
        .map(([path, { mode, digest, layer }]) => [path, mode, digest || layer]),
    ),
  );
}

function agreeOnTags(platforms: ImagePlatform[]): boolean {
  const tags = platforms.flatMap(({ containerImages }) => Object.entries(containerImages));
  const digests = new Map(tags);
  return tags.every(([tag, digest]) => digests.get(tag) === digest);
}

/** An invalid name is refused up front, since a name is never removed from a certificate. */
function checkCertificateNames(recipe: Recipe): void {
  const problems = apiServerNames(recipe)
    .filter((name) => !isCertificateName(name))
    .map((name) => ({
      code: "INVALID_HOST_NAME",
      message: `${name.includes("@") ? "a name" : show(name)} in certSANs is neither a host name nor an address`,
      next: "give it with no scheme, port or path",
    }));
  if (problems.length > 0) throw badInput(...problems);
}

function kubeadmLifetime({ kubeadmDocuments }: Recipe): number | undefined {
  return parseLifetime(String(JSON.parse(kubeadmDocuments.ClusterConfiguration ?? "{}").certificateValidityPeriod));
}

/** A clean-up removes this folder as root, so it is checked here too: not every spec comes from the parser. */
function rootfsOf({ dataRoot, name }: ClusterSpec, findings: Findings): string {
  const rootfs = `${dataRoot}/${name}/rootfs`;
  if (!isClusterName(name) || !dataRoot.startsWith("/") || posix.normalize(rootfs) !== rootfs) {
    const message = `${show(rootfs)} cannot be the cluster's rootfs`;
    findings.error({ code: "INVALID_PATH", message, next: "check metadata.name and spec.dataRoot" });
  }
  return rootfs;
}

/** One recipe serves all hosts, so the architectures may differ only in what it does not read. */
async function resolvePlatforms(
  spec: ClusterSpec,
  platforms: ImagePlatform[],
  image: { readBlob: ReadBlob; imageDigest: string },
  findings: Findings,
): Promise<Recipe | undefined> {
  if (platforms.length === 0) {
    const message = "the image has no content for any architecture";
    findings.error({ code: "NOT_A_CLUSTER_IMAGE", message, next: "load the image again" });
  }
  const results: (Recipe | undefined)[] = [];
  for (const platform of platforms) results.push(await resolvePlatform(spec, platform, image, findings));
  const [first, ...others] = results;
  if (!first || findings.problems.length > 0) return undefined;
  const differing = new Set(others.flatMap((other) => (other ? differences(first, other) : [])));
  if (differing.size > 0) {
    findings.error({
      code: "ARCHITECTURES_DIFFER",
      message: `the image's architectures differ in their ${[...differing].join(", ")}`,
      next: "build them from the same templates, plugins and apps, or use an image of one architecture",
    });
  }
  return first;
}

function differences(one: Recipe, other: Recipe): string[] {
  const digestAt = (resolved: Recipe, key: keyof Recipe): string =>
    digestOf(
      key === "files" ? resolved.files.map((file) => ({ ...file, content: sha256(file.content) })) : resolved[key],
    );
  return (Object.keys(one) as (keyof Recipe)[]).filter((key) => digestAt(one, key) !== digestAt(other, key));
}

const APP_FOLDERS: RegExp = /^(application|manifests|charts)\//;

/** Resolves the part of a recipe that comes from one architecture's files. The other fields are left empty. */
async function resolvePlatform(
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
  const apps = selectApps(spec, extension, env, findings);
  const firstMaster = spec.hosts.find(isMaster) ?? { address: "", env: {}, roles: [] };
  // An app image ignores the Configs that are meant for the cluster's own image.
  const configs = spec.configs.filter(
    ({ path }) => !isAppImage || APP_FOLDERS.test(path) || rootfs.has(path) || rootfs.has(`${path}.tmpl`),
  );
  const readDocuments = async (aside: Findings): Promise<Pick<Recipe, "kubeadmDocuments">> => {
    const draft = new RootfsDraft(files, readBlob, aside);
    await writeFiles({ configs: configsFor(configs, []), apps: [], env, firstMaster }, draft, aside);
    return resolveKubeadm(spec, env, labels, draft, aside);
  };
  const { selected, ...addons } = await resolveAddons({ extension, labels, apps, readDocuments }, findings);
  const sources = { configs, apps: selected, env, firstMaster };
  // All that follows reads the rootfs, and must see the Configs in it.
  const written = await writeFiles({ ...sources, configs: configsFor(configs, []) }, rootfs, findings);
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
    ...{ env, clusterRuntime, ...written, ...kubernetes, ...addons },
    roleFiles: await writeRoleFiles(sources, spec.hosts, () => new RootfsDraft(files, readBlob, findings), findings),
    ...checkAbilities(spec, { labels, env, ...kubernetes }, rootfs, findings),
    ...(await resolvePlugins(spec, firstMaster.address, rootfs, findings)),
    apps: launching(),
  });
}
