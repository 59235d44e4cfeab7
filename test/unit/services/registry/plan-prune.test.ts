import fc from "fast-check";
import { expect, test } from "vitest";
import { parseReference } from "../../../../lib/images/reference.js";
import { registryFiles, STORE_FOLDER } from "../../../../lib/images/registry-files.js";
import { collectImageNames } from "../../../../services/kube/named-images.js";
import { bundlesToKeep } from "../../../../services/orchestrator/api/registry-service.js";
import { Catalogue } from "../../../../services/registry/images/catalogue.js";
import { planPrune } from "../../../../services/registry/images/list-and-prune.js";
import { digestOf } from "../../../support/container-archives.js";

const NOW = 1_000;

/** An index over one manifest, with layers that other images may share. */
function image(name, layers, pushedAt = 0) {
  const [repository, tag = ""] = name.split(":");
  const manifest = JSON.stringify({ layers: layers.map(digestOf) });
  const index = JSON.stringify({ manifests: [digestOf(manifest)] });
  const byDigest = (texts) => Object.fromEntries(texts.map((text) => [digestOf(text), { text }]));
  const digest = digestOf(index);
  const entries = registryFiles({
    repository,
    tag,
    digest,
    manifests: byDigest([index, manifest]),
    blobs: byDigest(layers),
  });
  const files = Object.entries(entries).map(([path, { text }]) => [
    path.slice(STORE_FOLDER.length + 1),
    { value: path.endsWith("/current/link") ? text : String(text.length), changedAt: pushedAt },
  ]);
  return { name, digest, files, manifests: [index, manifest] };
}

function prune(replicas, names = [], { unreadable = [], wholeRepositories = [] } = {}) {
  const stores = replicas.map((images) => new Map(images.flatMap(({ files }) => files)));
  const catalogue = new Catalogue(stores.map((files, index) => ({ address: String(index), files })));
  for (const text of replicas.flat().flatMap((each) => (unreadable.includes(each) ? [] : each.manifests)))
    catalogue.addManifest(digestOf(text), text);
  const plan = planPrune(catalogue, stores, { named: names.map(parseReference), wholeRepositories, pushedSince: NOW });
  return { ...plan, stores, names: plan.images.map(({ repository, tag }) => `${repository}:${tag}`) };
}

test("an image stays if it is recent, or named by tag under any registry, or by digest, or is the signature of one", () => {
  const pinned = image("team/a", ["pinned"]);
  const images = [
    ...[image("team/a:recent", ["1"], NOW), image("library/nginx:latest", ["2"]), image("team/a:v1", ["3"]), pinned],
    image(`team/a:${pinned.digest.replace(":", "-")}.sig`, ["4"]),
    ...[image("team/a:old", ["3", "5"]), image("team/b", ["6"]), image("etcd:old", ["7"])],
  ];
  const names = ["nginx", "quay.example.com/team/a:v1", `sea.hub:5000/team/a@${pinned.digest}`];
  expect(prune([images], names, { wholeRepositories: ["etcd"] }).names).toEqual(["team/a:old", "team/b:"]);
});

test("no layer goes from a repository with a manifest that stays and cannot be read", () => {
  const damaged = image("team/a:v1", ["1"]);
  const { paths } = prune([[damaged]], ["team/a:v1"], { unreadable: [damaged] });
  expect(paths).toEqual([[]]);
});

test("however replicas differ, a kept image loses no file, and no replica keeps a removed tag or a stray blob", () => {
  const anyImage = fc
    .tuple(
      fc.constantFrom("t/a:1", "t/a:2", "t/b:1", "t/a/b:1"),
      fc.subarray(["x", "y", "z"]),
      fc.constantFrom(0, 0, NOW),
    )
    .map((terms) => image(...terms));
  const anyReplica = fc.uniqueArray(anyImage, { selector: ({ name }) => name });
  const anyReplicas = fc.array(anyReplica, { minLength: 1, maxLength: 3 });
  const property = fc.property(anyReplicas, fc.subarray(["t/a:1", "t/b:1"]), (replicas, named) => {
    const { paths, stores, names } = prune(replicas, named);
    const recent = replicas.flat().filter(({ files }) => files[0][1].changedAt === NOW);
    const keptNames = [...named, ...recent.map(({ name }) => name)];
    const needed = new Set(
      replicas.flat().flatMap(({ name, files }) => (keptNames.includes(name) ? files.map(([path]) => path) : [])),
    );
    for (const [index, store] of stores.entries())
      expect(paths[index].toSorted()).toEqual([...store.keys()].filter((path) => !needed.has(path)).sort());
    expect(names.filter((name) => keptNames.includes(name))).toEqual([]);
    // A prune that is cut off must leave no tag without its blobs.
    for (const areTags of paths.map((list) => list.map((path) => path.endsWith("/current/link"))))
      expect(areTags).toEqual(areTags.toSorted().reverse());
  });
  fc.assert(property, { seed: 20_261_231, numRuns: 300 });
});

test("names are found in image fields, in a pod's status, in arguments and variables, and in YAML text", () => {
  const [names, digest] = [new Set(), digestOf("x")];
  const object = {
    spec: { containers: [{ image: "busybox", args: ["--sidecar=team/side:v1"], env: [{ value: "team/env:v2" }] }] },
    status: { imageID: `docker-pullable://sea.hub:5000/team/app@${digest}` },
    data: { "pod.yaml": 'containers:\n- image: "team/helper"\n  name: helper' },
  };
  collectImageNames(object, names);
  expect([...names].sort()).toEqual([
    "busybox",
    `sea.hub:5000/team/app@${digest}`,
    "team/env:v2",
    "team/helper",
    "team/side:v1",
  ]);
});

test("the present, the previous and the apps' images are kept, and more where the previous one is unknown", () => {
  const record = (digest, type = "kube-installer") => ({
    image: { digest, type, containerImages: ["etcd:3", "a/b:1"] },
  });
  const stored = [record("now"), record("before"), record("older"), record("shop", "app-installer")];
  const apps = [{ key: "app/shop", image: "shop:v1", imageDigest: "shop" }];
  const kept = (previousImageDigest, records = stored) => {
    const { bundles, repositories } = bundlesToKeep({ imageDigest: "now", previousImageDigest }, apps, records);
    return [...bundles.map((each) => each.image.digest), ...repositories];
  };
  expect(kept("before")).toEqual(["now", "shop", "before"]);
  expect(kept("")).toEqual(["now", "shop", "before", "older", "etcd", "a/b"]);
  expect(() => kept("before", stored.slice(0, 3))).toThrow("shop:v1 (shop), which is not in the image store");
});
