import { randomBytes } from "node:crypto";
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { connectAgentBus } from "../../../cli/server/agent-bus.js";
import { openRecords } from "../../../lib/bus/records.js";
import { recipeCodec } from "../../../lib/contracts/codecs.js";
import { sha256 } from "../../../lib/digest.js";
import { fetchBlob } from "../../../lib/service/image-client.js";
import { serveAgentStore } from "../../../services/orchestrator/agent-store.js";
import { imageBench, ociArchive, tar, untar } from "../images/image-bench.js";

const FILES = [[{ name: "bin/tool" }, randomBytes(3_000_000)]];
const file = (name) => [{ name }, "x"];
const symlink = (name, linkname) => [{ name, type: "symlink", linkname }];
const hardLink = (name, linkname) => [{ name, type: "link", linkname }];
const archiveOf = async (...layers) => (await ociArchive(layers)).bytes;

test("a loaded image is found by its short name, and its layers are given only to holders of a pool's key", async () => {
  const { context, image, fileOf } = await imageBench();
  const { bytes, layers } = await ociArchive([FILES]);
  const loaded = await image("load", fileOf(gzipSync(bytes, { level: 0 })));
  expect(await image("inspect", "k:1")).toEqual(loaded);

  const digest = `sha256:${sha256(layers[0])}`;
  const { holders } = await context.records.images.get("k:1");
  expect(sha256(await buffer(await fetchBlob(context, "default", holders, digest)))).toBe(sha256(layers[0]));
  const { url } = await context.records.imageHolders.get(holders[0]);
  const response = await fetch(new URL(`/v1/blobs/${digest}`, url));
  expect([response.ok, (await response.arrayBuffer()).byteLength < 1_000]).toEqual([false, true]);
});

test("a damaged, escaping or foreign archive is bad input, and leaves the store as it was", async () => {
  const { attempt, image, fileOf, storedFiles } = await imageBench();
  const kept = await image("load", fileOf(await archiveOf([file("old")])));
  const before = storedFiles();
  const [whole, out] = [await archiveOf(FILES), symlink("etc", "/etc")];
  const rebuild = /sealer 0\.8.*slipway image build/s;
  const cases = {
    "an altered layer": [(await ociArchive([FILES], { alter: (layer) => layer.subarray(1) })).bytes, /was altered/],
    "cut in a layer": [whole.subarray(0, 2_000_000), /cannot be loaded/],
    "cut before its index": [whole.subarray(0, whole.indexOf("index.json")), /no index.json/],
    "cut in its gzip": [gzipSync(whole, { level: 0 }).subarray(0, -4), /cannot be loaded/],
    empty: ["", /no index.json/],
    "a large file that is no archive": [Buffer.alloc(30_000_000, "x"), /cannot be loaded/],
    zstd: [Buffer.from("28b52ffd0000", "hex"), /zstd/],
    "Docker's format": [await tar([file("manifest.json")]), /Docker's format/],
    "Docker's format, with a layer": [
      await tar([[{ name: "layer.tar" }, await tar([file("etc/a")])], file("manifest.json")]),
      /Docker's format/,
    ],
    "an index of nothing": [(await ociArchive([], { index: { manifests: [] } })).bytes, /no platform/],
    "a path outside the archive": [await tar([file("blobs/../../x")]), /leaves its folder/],
    "a path outside the rootfs": [await archiveOf([file("../etc/passwd")]), /leaves its folder/],
    "a whiteout of the folder above": [await archiveOf([file(".wh...")]), /leaves its folder/],
    "a hard link to outside": [await archiveOf([hardLink("a", "../b")]), /leaves its folder/],
    "a file behind a link": [await archiveOf([out, file("etc/passwd")]), /through the symbolic link/],
    "behind a lower layer's link": [await archiveOf([out], [file("etc/passwd")]), /through the symbolic link/],
    "behind a link that replaces a whiteout": [await archiveOf([file(".wh.etc"), out], [file("etc/a")]), /through/],
    "behind a hard link to a link": [await archiveOf([out, hardLink("b", "etc"), file("b/passwd")]), /through/],
    "a hard link through a link": [await archiveOf([out, hardLink("b", "etc/passwd")]), /through/],
    "sealer 0.8's archive": [await tar([[{ name: "Metadata" }, '{"k:1":{"manifests":[]}}'], file("a/b")]), rebuild],
    "sealer 0.8's config": [(await ociArchive([[file("a")]], { config: { kind: "Image" } })).bytes, rebuild],
  };
  for (const [title, [bytes, cause]] of Object.entries(cases)) {
    const { exitCode, said } = await attempt("load", fileOf(bytes));
    expect.soft([exitCode, said], title).toEqual([2, expect.stringMatching(cause)]);
  }
  expect([await image("ls"), storedFiles()]).toEqual([[kept], before]);
});

test("whiteouts under a link that their layer replaces are dropped, so that no host deletes through it", async () => {
  const { image, fileOf } = await imageBench();
  const whiteouts = ["etc/.wh.passwd", "etc/.wh..wh..opq", "own/.wh.a", "own/.wh..wh..opq"].map(file);
  const archive = await archiveOf([symlink("etc", "/etc")], [[{ name: "etc", type: "directory" }], ...whiteouts]);
  const { layers } = await image("load", fileOf(archive));
  expect(layers[1]).toMatchObject({ deletedPaths: ["own/a"], emptiedPaths: ["own"] });
});

test("sealer's archive of several platforms becomes one image, whatever their order", async () => {
  const { image, fileOf } = await imageBench();
  const part = async (architecture) => [
    { name: `${sha256(architecture)}.tar` },
    (await ociArchive([[file(architecture)]], { config: { architecture } })).bytes,
  ];
  const entries = [await part("arm64"), await part("amd64"), [{ name: "Metadata" }, "docker.io/sealerio/k:v1"]];
  const loaded = await image("load", "-i", fileOf(await tar(entries)));
  expect(loaded).toMatchObject({ name: "docker.io/sealerio/k:v1", architectures: ["amd64", "arm64"] });
  expect(await image("load", fileOf(await tar(entries.toReversed())))).toEqual(loaded);
});

test("an archive saved --since has only the new layers, and needs the older image; blobs go with their last name", async () => {
  const { attempt, image, fileOf, folder, storedFiles } = await imageBench();
  const [older, update] = [fileOf(await archiveOf(FILES)), join(folder, "update.tar")];
  await image("load", older, "--name", "k:old");
  const ofOlder = storedFiles();
  const { digest } = await image("load", fileOf(await archiveOf(FILES, [file("new")])), "--name", "k:new");
  await image("save", "k:new", "--since", "k:old", "--to", update);
  expect(statSync(update).size).toBeLessThan(20_000);

  const ofBoth = storedFiles();
  await image("tag", "k:new", "other");
  await image("rm", "k:new");
  expect(storedFiles()).toEqual(ofBoth);
  expect(await attempt("rm", "other", "absent")).toMatchObject({ exitCode: 2, code: "IMAGE_NOT_FOUND" });
  expect(await attempt("tag", "other", "Not A Name")).toMatchObject({ exitCode: 2, code: "BAD_IMAGE_NAME" });
  await image("tag", "k:old", "other:latest");
  expect(storedFiles()).toEqual(ofOlder);
  await image("rm", "k:old", "other");
  expect(await attempt("load", update)).toMatchObject({
    code: "LAYER_MISSING",
    next: expect.stringMatching(/--since/),
  });
  expect(storedFiles()).toEqual(["store.json"]);

  await image("load", older);
  expect(await image("load", update)).toMatchObject({ name: "k:new", digest });
  await image("rm", "k:1");
  await image("save", "k:new", "--to", update);
  expect(Object.keys(await untar(readFileSync(update))).filter((path) => path.startsWith("blobs/"))).toHaveLength(4);
});

test("a layer that has rotted in the store is not saved, an earlier archive stays, and loading again mends it", async () => {
  const { attempt, context, image, fileOf } = await imageBench();
  const { bytes, layers } = await ociArchive([FILES]);
  const archive = fileOf(bytes);
  await image("load", archive);
  writeFileSync(join(context.settings.home, "images/blobs/sha256", sha256(layers[0])), randomBytes(layers[0].length));
  expect(await attempt("save", "k:1", "--to", archive)).toMatchObject({ exitCode: 1, code: "DIGEST_MISMATCH" });
  await image("load", archive);
  await image("save", "k:1", "--to", archive);
});

test("the last name of a cluster's image goes only with --force, and the cluster keeps its layers", async () => {
  const { attempt, context, image, fileOf, storedFiles } = await imageBench();
  const { digest, layers } = await image("load", fileOf(await archiveOf([file("a")])));
  const recipe = { cluster: "shop", imageDigest: digest, layers: { amd64: { layers } } };
  await context.records.clusters.put("shop", { recipeRef: await context.vault.put("default", recipeCodec, recipe) });
  await image("tag", "k:1", "other");
  await image("rm", "other");
  expect(await attempt("rm", "k:1")).toMatchObject({ exitCode: 3, code: "IMAGE_IN_USE" });
  await image("rm", "k:1", "--force");
  expect(storedFiles()).toEqual([layers[0].digest.slice("sha256:".length), "store.json"]);
});

test("a layer is found by its digest when the store that a cluster's record names is gone, also by a host agent", async () => {
  const { context, image, fileOf } = await imageBench();
  const { bytes, layers } = await ociArchive([FILES]);
  await image("load", fileOf(bytes));
  const bus = await connectAgentBus(context.settings, "agent");
  onTestFinished(() => bus.connection.close());
  serveAgentStore(context);
  await context.bus.connection.flush();
  for (const asker of [context, { ...context, bus, records: openRecords(bus) }]) {
    const layer = await fetchBlob(asker, "default", ["a store that is gone"], `sha256:${sha256(layers[0])}`);
    expect(sha256(await buffer(layer))).toBe(sha256(layers[0]));
  }
});

test("a missing, shortened or altered layer is named, and the failure is not one to retry", async () => {
  const { context, image, fileOf } = await imageBench();
  const { bytes, layers } = await ociArchive([[[{ name: "bin/large" }, randomBytes(5_000_000)]]]);
  await image("load", fileOf(bytes));
  const file = join(context.settings.home, "images/blobs/sha256", sha256(layers[0]));
  const { holders } = await context.records.images.get("k:1");
  const read = async () => buffer(await fetchBlob(context, "default", holders, `sha256:${sha256(layers[0])}`));
  const named = { kind: "FAILURE_KIND_FAILED", problems: [{ file, next: expect.stringContaining("image load") }] };
  writeFileSync(file, randomBytes(layers[0].length));
  // Only reading it to its end shows that.
  await expect(read()).rejects.toThrow();
  await expect(read()).rejects.toMatchObject(named);
  writeFileSync(file, layers[0].subarray(1));
  await expect(read()).rejects.toMatchObject(named);
  rmSync(file);
  await expect(read()).rejects.toMatchObject(named);
});
