import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { sha256 } from "../../../lib/digest.js";
import { encodeImage } from "../../../lib/images/compose-image.js";
import { tarOf } from "../../../lib/images/tar.js";

/** Puts a container image of one layer on the mirror. Gives its digest. */
export async function addSmallImage(mirror, name, architectures = ["amd64"], files = { name: { text: name } }) {
  const plain = await buffer(tarOf(files));
  const bytes = gzipSync(plain);
  const layer = { digest: `sha256:${sha256(bytes)}`, size: bytes.length, diffId: `sha256:${sha256(plain)}` };
  const { manifest, config } = encodeImage({ architecture: "amd64", layers: [layer], config: {} });
  const { digest } = manifest.descriptor;
  const blobs = { [layer.digest]: { text: bytes }, [config.descriptor.digest]: { text: config.bytes } };
  return mirror.addImage(name, { digest, manifests: { [digest]: { text: manifest.bytes } }, blobs }, architectures);
}
