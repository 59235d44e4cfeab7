import { createWriteStream } from "node:fs";
import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { cached } from "../../lib/cache/cached.js";
import { packagePath } from "../../lib/paths/package-path.js";
import { containerImages, type ImageTags, imageTags } from "./container-images.js";
import { type Entries, filesIn, makeLayer, named, tarOf } from "./layer.js";
import { librariesOf } from "./libraries.js";
import { ociLayout, registryStore } from "./oci.js";
import { CNI_PLUGINS, fetchSources, NODE_PROGRAMS, type Sources, upstreamVersion } from "./sources.js";

export interface BaseImageRequest {
  name: string;
  /** Such as 1.34.3. */
  kubernetesVersion: string;
  /** Changes to text files of the rootfs, by path. */
  edits: Record<string, (text: string) => string>;
}

const LABEL = "cluster.alpha.sealer.io";
const EXTENSION = {
  schemaVersion: "v1alpha1",
  type: "kube-installer",
  applications: [{ name: "pod-network", type: "kube", files: ["pod-network.yaml"], version: "v1" }],
  launch: { app_names: ["pod-network"] },
} as const;

/** The same for every Kubernetes version. */
async function runtimeFiles({ bookworm, trixie, addons }: Sources): Promise<Entries> {
  return {
    ...filesIn("cri/bin", named(join(trixie, "usr/bin"), ["containerd", "containerd-shim-runc-v2", "ctr"])),
    "cri/bin/runc": { file: join(bookworm, "usr/sbin/runc") },
    ...filesIn("cri/cni", named(addons, CNI_PLUGINS)),
    "libexec/registry": { file: join(trixie, "usr/bin/docker-registry") },
    "libexec/haproxy": { file: join(bookworm, "usr/sbin/haproxy") },
    ...filesIn("libexec/haproxy-lib", await librariesOf(bookworm, ["usr/sbin/haproxy"])),
  };
}

async function textFiles(tags: ImageTags, edits: BaseImageRequest["edits"]): Promise<Entries> {
  const rootfs = packagePath("deploy", "base-image", "rootfs");
  const entries: Entries = {};
  for (const path of await readdir(rootfs, { recursive: true })) {
    if (!(await stat(join(rootfs, path))).isFile()) continue;
    // The scripts fill the other @NAME@ marks on each host.
    const text = (await readFile(join(rootfs, path), "utf8"))
      .replaceAll("@KUBERNETES_VERSION@", tags.kubernetes)
      .replaceAll("@ETCD_TAG@", tags.etcd)
      .replaceAll("@PAUSE_TAG@", tags.pause);
    entries[path] = { text: edits[path]?.(text) ?? text, mode: path.endsWith(".sh") ? 0o755 : 0o644 };
  }
  return entries;
}

/** Assembles a cluster image for amd64, and gives the path of its cached OCI archive. */
export async function buildBaseImage(request: BaseImageRequest, report: (line: string) => void): Promise<string> {
  const { name, kubernetesVersion, edits } = request;
  const sources = await fetchSources(kubernetesVersion, report);
  const tags = await imageTags(sources, kubernetesVersion);
  report(`assembling ${name}`);
  const layers = await Promise.all([
    runtimeFiles(sources).then(makeLayer),
    makeLayer(filesIn("bin", named(sources.kubernetes, NODE_PROGRAMS))),
    // Its blobs are compressed already.
    containerImages(sources, tags).then((images) => makeLayer(registryStore(images), 0)),
    textFiles(tags, edits).then(makeLayer),
  ]);
  const Labels = {
    [`${LABEL}/cluster-runtime-type`]: "kubernetes",
    [`${LABEL}/cluster-runtime-version`]: tags.kubernetes,
    [`${LABEL}/container-runtime-type`]: "containerd",
    [`${LABEL}/container-runtime-version`]: await upstreamVersion(sources.trixie, "containerd"),
    [`${LABEL}/kube-cni-pod-network`]: "true",
    "slipway.io/optional-scripts": "v1",
  };
  const annotations = { "sealer.image.extension": JSON.stringify(EXTENSION) };
  const layout = ociLayout(name, { layers, config: { Labels }, annotations });
  const entry = await cached(`image-${kubernetesVersion}`, layout, (folder) =>
    pipeline(tarOf(layout), createWriteStream(join(folder, "image.tar"))),
  );
  return join(entry, "image.tar");
}
