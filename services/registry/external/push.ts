import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { required } from "../../../lib/contracts/format-version.js";
import { renderScript } from "../../../lib/host-script/render-script.js";
import { architectureOf } from "../../../lib/images/architecture.js";
import { fetchBlob } from "../../../lib/images/image-client.js";
import type { Step } from "../../../lib/steps/step.js";
import type { BlobStore } from "../store/blob-store.js";
import type { ImageStore } from "../store/image-store.js";
import { type BundledImage, unpackBundledImages } from "./bundled-images.js";
import { RegistryConnection } from "./registry-connection.js";

interface Manifest {
  mediaType?: string;
  manifests?: { digest: string }[];
  config?: { digest: string };
  layers?: { digest: string }[];
}

async function pushBlob(
  registry: RegistryConnection,
  blobs: BlobStore,
  repository: string,
  digest: string,
): Promise<void> {
  // A registry on object storage redirects to the blobs that it has.
  if ((await registry.call("HEAD", `./${repository}/blobs/${digest}`, [200, 302, 307, 404])).status !== 404) return;
  const { headers } = await registry.call("POST", `./${repository}/blobs/uploads/`, [202]);
  const upload = new URL(headers.location ?? "", registry.base);
  upload.search += `${upload.search ? "&" : ""}digest=${digest}`;
  const open = (): Readable => createReadStream(blobs.pathOf(digest), { highWaterMark: 1024 * 1024 });
  await registry.call("PUT", upload, [201], {
    type: "application/octet-stream",
    size: await blobs.sizeOf(digest),
    open,
  });
}

async function pushImage(registry: RegistryConnection, blobs: BlobStore, image: BundledImage): Promise<void> {
  const { repository, reference } = image;
  const bytes = await blobs.read(image.digest);
  const { mediaType, manifests, config, layers = [] }: Manifest = JSON.parse(bytes.toString());
  // An index may name platforms, and a manifest foreign layers, that the cluster image does not carry.
  const isCarried = ({ digest }: { digest: string }): boolean => blobs.has(digest);
  for (const { digest } of manifests?.filter(isCarried) ?? []) {
    await pushImage(registry, blobs, { repository, reference: digest, digest });
  }
  for (const { digest } of [config ?? [], layers].flat().filter(isCarried))
    await pushBlob(registry, blobs, repository, digest);
  const type = mediaType ?? `application/vnd.oci.image.${manifests ? "index" : "manifest"}.v1+json`;
  const content = { type, size: bytes.length, open: (): Readable => Readable.from([bytes]) };
  await registry.call("PUT", `./${repository}/manifests/${reference}`, [201], content);
}

/** Puts the cluster image's container images in the user's registry. A tag that is there already is never moved. */
export async function pushImages(step: Step, store: ImageStore): Promise<void> {
  const { command, context, recipe } = step;
  const text = renderScript("services/registry/scripts/read-trust.sh");
  const [machine = "", authorities = ""] = (await step.read({ title: "reading the host's CAs", text })).split("\0");
  const { layers } = required(recipe.layers[architectureOf(machine)], `the image for ${machine}`);
  const openLayer = (digest: string): Promise<Readable> =>
    fetchBlob(context, command.pool, recipe.imageHolders, digest);
  const registry = new RegistryConnection(step, authorities);
  await store
    .withScratch(async (blobs) => {
      for (const image of await unpackBundledImages(layers, openLayer, blobs)) {
        const { repository, reference, digest } = image;
        const { status, headers } = await registry.call("HEAD", `./${repository}/manifests/${reference}`, [200, 404]);
        if (status === 404) await pushImage(registry, blobs, image);
        const differs = (headers["docker-content-digest"] ?? digest) !== digest;
        const found = differs ? "is there with other content, which stays" : "is there already";
        step.note(`${repository}:${reference} ${status === 404 ? "pushed" : found}`);
      }
    })
    .finally(() => registry.close());
}
