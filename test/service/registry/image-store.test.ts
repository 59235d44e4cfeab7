import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { pack } from "tar-stream";
import { expect, onTestFinished, test } from "vitest";
import { sha256 } from "../../../lib/digest/digest-of.js";
import { connectApi } from "../../../lib/grpc/connect-api.js";
import { fetchBlob } from "../../../lib/images/image-client.js";
import { startOrchestrator } from "../../../services/orchestrator/index.js";
import { startRegistry } from "../../../services/registry/index.js";
import { realNats } from "../../support/real-nats.js";

function tar(entries) {
  const archive = pack();
  for (const [header, content = ""] of entries) archive.entry(header, content);
  archive.finalize();
  return buffer(archive);
}

async function ociArchive(layerEntries, alter = (layer) => layer) {
  const layer = gzipSync(await tar(layerEntries));
  const descriptor = (content) => ({ digest: `sha256:${sha256(content)}` });
  const config = JSON.stringify({ architecture: "amd64" });
  const manifest = JSON.stringify({ config: descriptor(config), layers: [descriptor(layer)] });
  const annotations = { "org.opencontainers.image.ref.name": "docker.io/library/k:1" };
  const blob = (content, stored = content) => [{ name: `blobs/sha256/${sha256(content)}` }, stored];
  const index = JSON.stringify({ manifests: [{ ...descriptor(manifest), annotations }] });
  const bytes = await tar([blob(layer, alter(layer)), blob(config), blob(manifest), [{ name: "index.json" }, index]]);
  return { bytes, layer };
}

async function startStore() {
  const connect = await realNats();
  const context = await connect("orchestrator");
  const registry = await startRegistry(await connect("registry"));
  const orchestrator = await startOrchestrator(context, { addresses: ["127.0.0.1:0"], mode: "server" });
  const api = connectApi(`127.0.0.1:${orchestrator.ports[0]}`, "tester");
  onTestFinished(async () => {
    api.close();
    await Promise.all([orchestrator.close(), registry.close()]);
  });
  async function* pieces(bytes) {
    for (let start = 0; start < bytes.length; start += 65_536)
      yield { name: "", chunk: bytes.subarray(start, start + 65_536) };
  }
  return { api, context, load: (bytes) => api.images.loadImage(pieces(bytes)) };
}

const FILES = [[{ name: "bin/tool" }, randomBytes(3_000_000)]];

test("a loaded image is found by its short name, and its layers are given only to holders of a pool's key", async () => {
  const { api, context, load } = await startStore();
  const { bytes, layer } = await ociArchive(FILES);
  const { image } = await load(bytes);
  expect(await api.images.getImage({ name: "k:1" })).toEqual({ image });

  const digest = `sha256:${sha256(layer)}`;
  const { holders } = await context.records.images.get("k:1");
  expect(sha256(await buffer(await fetchBlob(context, "default", holders, digest)))).toBe(sha256(layer));
  const { url } = await context.records.imageHolders.get(holders[0]);
  const response = await fetch(new URL(`/v1/blobs/${digest}`, url));
  expect([response.ok, (await response.arrayBuffer()).byteLength < 1_000]).toEqual([false, true]);
});

test.each([
  ["an altered layer", async () => (await ociArchive(FILES, (layer) => layer.subarray(1))).bytes, /was altered/],
  ["a copy that was cut short", async () => (await ociArchive(FILES)).bytes.subarray(0, 2_000_000), /cannot be loaded/],
  ["a large file that is no archive", async () => Buffer.alloc(30_000_000, "x"), /cannot be loaded/],
  [
    "a path outside the rootfs",
    async () => (await ociArchive([[{ name: "../etc/passwd" }]])).bytes,
    /leaves its folder/,
  ],
  [
    "a file behind a symbolic link",
    async () =>
      (await ociArchive([[{ name: "etc", type: "symlink", linkname: "/etc" }], [{ name: "etc/passwd" }]])).bytes,
    /through the symbolic link/,
  ],
])("%s is bad input, and nothing of it is kept", async (_title, make, cause) => {
  const { api, context, load } = await startStore();
  await expect(load(await make())).rejects.toMatchObject({
    kind: "FAILURE_KIND_INPUT",
    message: expect.stringMatching(cause),
  });
  expect(await api.images.listImages({})).toEqual({ images: [] });
  const kept = readdirSync(join(context.settings.home, "images"), { recursive: true, withFileTypes: true });
  expect(kept.filter((entry) => entry.isFile()).map(({ name }) => name)).toEqual(["store.json"]);
});
