import { buffer } from "node:stream/consumers";
import pLimit from "p-limit";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { fileRecipeOf } from "../../../lib/clusterfile/host-files.js";
import { imageContentsCodec } from "../../../lib/contracts/codecs.js";
import type { AppLaunch, Problem, Recipe, RootfsFile } from "../../../lib/contracts/types.js";
import { failed, problem } from "../../../lib/errors.js";
import { renderHelm } from "../../../lib/hosts/helm-script.js";
import { isUnder } from "../../../lib/images/file-tree.js";
import { imageKey, parseReference } from "../../../lib/images/reference.js";
import { listReplicas } from "../../../lib/service/calls.js";
import { fetchBlob } from "../../../lib/service/image-client.js";
import { readFromHost } from "../../../lib/steps/step.js";
import { previewOf, writtenAt } from "./app-objects.js";
import { offEventLoop } from "./in-isolation.js";
import { type AppPreview, gatewaysOf, replicaHolders } from "./observed.js";
import { asHost, type Observer } from "./observer.js";
import { distrustOf, findImage } from "./stored-images.js";

const BLOBS_AT_ONCE = 8;
const RENDER_SECONDS = 120;

type AppFile = Pick<RootfsFile, "path" | "content">;

const jobsOf = ({
  context,
}: Observer): ReturnType<typeof offEventLoop<{ previewOf: typeof previewOf; writtenAt: typeof writtenAt }>> =>
  offEventLoop(context, "cluster/app-objects.js", { previewOf, writtenAt });

const notPreviewed = (message: string): Error => failed({ code: "APP_NOT_PREVIEWED", message });

/** The app's files as a master would have them, from the image store. */
async function filesOf(observer: Observer, recipe: Recipe, { paths }: AppLaunch): Promise<AppFile[]> {
  const { context, spec } = observer;
  const { holders, contentsDigest } = await findImage(context, recipe.image);
  const read = async (digest: string): Promise<Uint8Array> =>
    buffer(await fetchBlob(context, spec.agentPool, holders, digest));
  const [platform] = imageContentsCodec.decode(await read(contentsDigest)).platforms;
  const { address, env, roles } = spec.hosts.find(isMaster) ?? { address: "", env: {}, roles: [] };
  const written = await jobsOf(observer).writtenAt(fileRecipeOf(recipe), { address, env, roles }, paths);
  const stored = Object.entries(platform?.files ?? {}).filter(
    ([path]) => paths.some((each) => isUnder(path, each)) && !written.some((file) => file.path === path),
  );
  const [large] = stored.find(([, { digest }]) => !digest) ?? [];
  if (large) throw notPreviewed(`${large} is larger than 4 MiB`);
  const limit = pLimit(BLOBS_AT_ONCE);
  return [
    ...written,
    ...(await Promise.all(stored.map(async ([path, { digest }]) => ({ path, content: await limit(read, digest) })))),
  ];
}

/** Renders an app without launching it. A chart needs a master's Helm, so it has no preview before an install. */
export async function previewApp(
  observer: Observer,
  recipe: Recipe,
  launch: AppLaunch,
): Promise<AppPreview | undefined> {
  const { context, spec, observed } = observer;
  const { name, kind, paths, namespace, settings } = launch;
  if (kind === "manifests") {
    const files = await filesOf(observer, recipe, launch);
    const texts = paths.map((path) => {
      const file = files.find((each) => each.path === path);
      if (!file) throw notPreviewed(`${path} is not a regular file of the image`);
      return { path, text: Buffer.from(file.content).toString() };
    });
    return jobsOf(observer).previewOf(texts, false);
  }
  const [master] = gatewaysOf(spec.name, observed);
  if (kind !== "chart" || !master || !observed.live?.state) return undefined;
  // Rendering takes the chart to a master, which comes before the plan's own check of signatures.
  if ((await distrustOf(context, recipe)).length > 0) return undefined;
  const version = master.node?.kubeletVersion;
  const options = [
    `--namespace=${namespace}`,
    "--values=-",
    "--skip-tests",
    ...(version ? [`--kube-version=${version}`] : []),
  ];
  const call = { args: ["template", name, `./${paths[0]}`, ...options], values: settings?.entry?.values };
  const script = {
    title: "helm template",
    text: renderHelm(recipe, { ...call, preview: await filesOf(observer, recipe, launch) }),
  };
  const text = await readFromHost({ context, pool: spec.agentPool, host: asHost(master) }, script, RENDER_SECONDS);
  return jobsOf(observer).previewOf([{ path: paths[0] ?? name, text }], true);
}

/** Warns of each container image that neither the registry holds nor one of the recipes' images brings along. */
export async function missingImages(
  observer: Observer,
  recipes: Recipe[],
  previews: Record<string, AppPreview>,
): Promise<Problem[]> {
  const { context, spec, observed } = observer;
  // Slipway cannot list an external registry.
  if (spec.registry?.external) return [];
  const records = await Promise.all(recipes.map(({ image }) => context.records.images.get(imageKey(image))));
  const carried = records.flatMap((record) => record?.image?.containerImages ?? []);
  const present = new Set(carried);
  const isMissing = (name: string): boolean => {
    const { repository, tag, digest } = parseReference(name) ?? {};
    if (!digest) return !present.has(`${repository}:${tag}`);
    // An image's index lists only tags, so a digest is taken on trust where the image carries its repository.
    return !present.has(`${repository}@${digest}`) && !carried.some((each) => each.startsWith(`${repository}:`));
  };
  const [replica] = replicaHolders(observed);
  if (replica && Object.values(previews).some(({ images }) => images.some(isMissing))) {
    const query = { hosts: replicaHolders(observed).map(asHost), rootfs: recipes[0]?.rootfs ?? "" };
    for (const { repository, tag, digest } of (await observer.ask(listReplicas, query)).images)
      present.add(`${repository}:${tag}`).add(`${repository}@${digest}`);
  }
  return Object.entries(previews).flatMap(([key, { images }]) =>
    images.filter(isMissing).map((image) =>
      problem({
        code: "CONTAINER_IMAGE_MISSING",
        message: `the app ${key.replace(/^\w+\//, "")} needs the container image ${image}, which the cluster's registry lacks`,
        next: "add it with `slipway registry push`, or build the image with it, unless the nodes can pull it from elsewhere",
      }),
    ),
  );
}
