import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { sha256 } from "../../../../lib/digest.js";
import { BlobStore } from "../../../../lib/images/blob-store.js";
import { readArchive } from "../../../../services/registry/images/read-archive.js";
import { archiveOf, ociArchive, tinyImage } from "../../../support/container-archives.js";

function scratch() {
  const blobs = new BlobStore(mkdtempSync(join(tmpdir(), "slipway-archive-")));
  onTestFinished(() => rmSync(blobs.folder, { recursive: true }));
  return blobs;
}

const namesIn = async (archive, name = "") =>
  (await readArchive(archive, name, scratch())).map(({ repository, tag }) => `${repository}:${tag}`);
const [amd64, arm64] = [await tinyImage("one"), await tinyImage("two", "arm64")];
const without = (files, bytes) =>
  archiveOf(Object.fromEntries(Object.entries(files).filter(([path]) => !path.endsWith(sha256(bytes)))));

/** As `docker save` wrote them before Docker 25. */
const dockerFiles = (RepoTags) => ({
  "manifest.json": JSON.stringify([{ Config: "c.json", RepoTags, Layers: ["b/layer.tar"] }]),
  "c.json": amd64.config,
  "a/layer.tar": amd64.tar,
  "b/layer.tar": { link: "../a/layer.tar" },
});

test.each([
  ["quay.example.com/team/app:v1", "", "team/app:v1"],
  ["nginx:1.27", "", "library/nginx:1.27"],
  ["team/app:v1", "sea.hub:5000/other", "other:latest"],
])("an archive of %s, pushed as '%s', becomes %s", async (own, given, stored) => {
  expect(await namesIn(ociArchive(amd64, own).content, given)).toEqual([stored]);
});

test("a Docker archive gives an image for each of its tags, with its layers compressed", async () => {
  const blobs = scratch();
  const images = await readArchive(archiveOf(dockerFiles(["team/a:v1", "team/b:v2"])), "", blobs);
  expect(images.map(({ repository }) => repository)).toEqual(["team/a", "team/b"]);
  const { layers } = JSON.parse(String(await blobs.read(images[0].digest)));
  expect(gunzipSync(await blobs.read(layers[0].digest))).toEqual(amd64.tar);
});

test("an index keeps its digest, even if the archive leaves a platform out", async () => {
  const { files, digest } = ociArchive([amd64, arm64], "team/app:v1");
  const armManifest = Object.values(files).find((text) => String(text).includes(sha256(arm64.config)));
  const [image] = await readArchive(without(files, armManifest), "", scratch());
  expect([image.digest, Object.keys(image.manifests).length, Object.keys(image.blobs).length]).toEqual([digest, 2, 2]);
});

test.each([
  ["a missing layer", () => without(ociArchive(amd64, "a:1").files, amd64.layers[0]), "it lacks the blob"],
  ["a bare tag for a name", () => ociArchive(amd64, "latest").content, "no name"],
  ["a name that leaves its folder", () => ociArchive(amd64, "../../etc/x:1").content, "is not a valid image name"],
  ["an altered layer", () => archiveOf({ ...dockerFiles(["a:1"]), "a/layer.tar": arm64.tar }), "was altered"],
  ["no image", () => archiveOf({ "notes.txt": "hello" }), "it has neither"],
])("an archive with %s is bad input", async (_fault, archive, message) => {
  await expect(namesIn(archive())).rejects.toMatchObject({
    kind: "FAILURE_KIND_INPUT",
    message: expect.stringContaining(message),
  });
});

test("a damaged archive is bad input, or else its image is unharmed", async () => {
  const { content, digest } = ociArchive(amd64, "team/app:v1");
  const whole = await buffer(content);
  const property = fc.asyncProperty(fc.nat(whole.length - 1), fc.boolean(), async (position, isCut) => {
    const damaged = Buffer.from(isCut ? whole.subarray(0, position) : whole);
    if (!isCut) damaged[position] ^= 1;
    const outcome = await readArchive(Readable.from([damaged]), "", scratch()).then(
      ([image]) => image.digest,
      (error) => error.kind,
    );
    expect([digest, "FAILURE_KIND_INPUT"]).toContain(outcome);
  });
  await fc.assert(property, { seed: 20_261_231, numRuns: 60 });
});
