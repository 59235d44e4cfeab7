import { existsSync, readFileSync, symlinkSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { condaHelm } from "../../../deploy/lab/index.js";
import { findTool } from "../../../lib/programs.js";
import { writeFiles } from "../../support/write-files.js";
import { temporaryFolder } from "../cli/slipway-process.js";
import { imageBench, startMirror, tar } from "./image-bench.js";
import { savedImage } from "./saved-image.js";
import { addSmallImage } from "./small-image.js";

const BASE = {
  Kubefile: "FROM scratch\nCOPY init-kube.sh scripts/\nENV A=base B=base\nCNI net local://net.yaml\nLAUNCH net",
  "init-kube.sh": "#!/bin/sh",
  "net.yaml": "kind: Network",
};

test("the same input gives the same digest anywhere, and a change makes only its own layer anew", async () => {
  const { build, image, env } = await imageBench();
  const files = { Kubefile: "FROM scratch\nCOPY a a\nCOPY b .\nCOPY c .", "a/1": "1", "a/2": "2", b: "b", c: "c" };
  const first = await build("x", files);
  const elsewhere = writeFiles(temporaryFolder(), Object.fromEntries(Object.entries(files).reverse()));
  utimesSync(join(elsewhere, "b"), 1, 1);
  env.SLIPWAY_CACHE = temporaryFolder();
  expect(await image("build", "-t", "y", elsewhere)).toEqual({ ...first, name: "y" });
  const { layers } = await build("x", { ...files, b: "B" });
  expect(layers.map(({ digest }, index) => digest === first.layers[index].digest)).toEqual([true, false, true]);
});

test("COPY and ADD place files as a Dockerfile does, and as sealer 0.8 does in its dialect", async () => {
  const bench = await imageBench();
  const mirror = await startMirror();
  mirror.write("get/x.yaml", "fetched");
  const packed = gzipSync(await tar([[{ name: "in/f" }, "f"]]));
  const context = { "a.txt": "a", "b.txt": "b", "d/e": "e", "d/key": "k", "amd64/p": "p", "p.tgz": packed };
  const ignore = { ".dockerignore": "\uFEFF# secrets\r\n**/key\r\n", "imageListWithAuth.yaml": "[]" };
  for (const [lines, expected] of [
    ["COPY a.txt b", { b: "a" }],
    ["COPY *.txt t", { "t/a.txt": "a", "t/b.txt": "b" }],
    ["COPY d /t\nCOPY a.txt t # into it", { "t/e": "e", "t/a.txt": "a" }],
    ["COPY a.txt manifests\nCOPY b.txt ./plugins", { "manifests/a.txt": "a", "plugins/b.txt": "b" }],
    ['COPY ["$ARCH", "with space"]', { "with space/p": "p" }],
    ["ADD p.tgz t", { "t/in/f": "f" }],
    [`COPY ${mirror.url}/get/x.yaml .`, { "x.yaml": "fetched" }],
    ["ARG V\nARG W=w\nARG ARCH\nCOPY a.txt $V-$W-$ARCH-\u0024{U:-u}", { "1-given-amd64-u": "a" }],
    ["COPY d t\nCOPY a.txt u\nCMD true", { "t/d/e": "e", "u/a.txt": "a" }],
  ]) {
    const Kubefile = `ARG V=1\nARG W\nFROM scratch\n${lines}`;
    await bench.build("x", { ...context, ...ignore, Kubefile }, "--build-arg", "W=given");
    expect.soft((await savedImage(bench, "x")).files, lines).toEqual(expected);
  }
  await bench.build("x", { ...ignore, "d/key": "k", s: "s", Kubefile: "FROM scratch\nCOPY --chmod=700 . ." });
  expect((await savedImage(bench, "x")).modes).toEqual({ ".dockerignore": 0o700, Kubefile: 0o700, s: 0o700 });
  await bench.build("x", { ...context, ".dockerignore": "*\n!d/e", Kubefile: "FROM scratch\nCOPY . ." });
  expect((await savedImage(bench, "x")).files).toEqual({ "d/e": "e" });
});

test("a faulty build names its line and cause, and stores nothing", async () => {
  const { attempt, image } = await imageBench();
  const mirror = await startMirror();
  const outer = writeFiles(temporaryFolder(), {
    secret: "s",
    "in/a": "a",
    "in/d/e": "e",
    "in/bad.tgz": "x".repeat(600),
  });
  const folder = writeFiles(join(outer, "in"), { "up.tar": await tar([[{ name: "../up" }]]), ".dockerignore": "key" });
  writeFiles(folder, { key: "k" });
  for (const [name, target] of Object.entries({ out: "../secret", above: "..", alias: "key" }))
    symlinkSync(target, join(folder, name));
  for (const [lines, cause] of [
    ["COPY ../secret .", /leads out of/],
    ["COPY d/../../secret .", /leads out of/],
    ["COPY out .", /leads out of/],
    ["COPY above/sec* .", /leads out of/],
    ["APP x local://../secret", /leads out of/],
    [`COPY ${outer}/secret .`, /matches nothing/],
    ["COPY key .", /matches nothing/],
    ["COPY alias .", /matches nothing/],
    ["COPY a ../b", /leads out of the image/],
    ["COPY a b\nCOPY d b", /both a file and a folder/],
    ["ADD up.tar .", /"up.tar" cannot be unpacked: .*leaves its folder/],
    ["ADD bad.tgz .", /"bad.tgz" cannot be unpacked/],
    [`APP x ${mirror.url}/absent.yaml`, /status 404/],
    ["COPY http://[ .", /not a valid URL/],
    ["APPENV x a=b", /no app "x"/],
    ["LAUNCH x", /no app "x"/],
    ["RUN exit 7", /exit code 7/],
  ]) {
    writeFiles(folder, { Kubefile: `FROM scratch\n${lines}` });
    expect.soft(await attempt("build", "-t", "x", folder, "--allow-run"), lines).toMatchObject({
      file: join(folder, "Kubefile"),
      line: lines.split("\n").length + 1,
      message: expect.stringMatching(cause),
    });
  }
  // Were the short name pulled, the mirror would be asked for it.
  writeFiles(folder, { Kubefile: "\nFROM absent:v1" });
  const missing = await attempt("build", "-t", "x", folder, "--mirror", mirror.url);
  expect(missing).toMatchObject({ exitCode: 2, code: "IMAGE_NOT_FOUND", line: 2 });
  expect([await image("ls"), mirror.requests]).toEqual([[], ["/absent.yaml"]]);
});

test("RUN needs consent, records what it changes, and runs again only for other inputs or --no-cache", async () => {
  const bench = await imageBench();
  const runs = join(bench.folder, "runs");
  const command = `echo -n . >>${runs}; rm -r gone swap; mkdir swap; cp a swap/$N; ln -s a link; echo -n $ARCH >>a`;
  const Kubefile = `FROM scratch\nCOPY root .\nARG N=n\nRUN ${command}`;
  const files = { Kubefile, "root/a": "a", "root/gone/b": "b", "root/swap": "s" };
  const refusal = await bench.attempt("build", "-t", "x", writeFiles(temporaryFolder(), files));
  expect([refusal, existsSync(runs)]).toMatchObject([{ exitCode: 3, code: "RUN_NOT_ALLOWED", line: 4 }, false]);
  await bench.build("x", files, "--allow-run");
  expect((await savedImage(bench, "x")).files).toEqual({ a: "aamd64", link: "-> a", "swap/n": "a" });
  const counts = [];
  for (const [changed, ...flags] of [[{}], [{ "root/a": "A" }], [{}, "--build-arg", "N=m"], [{}, "--no-cache"]]) {
    await bench.build("x", { ...files, ...changed }, "--allow-run", ...flags);
    counts.push(readFileSync(runs).length);
  }
  expect(counts).toEqual([1, 2, 3, 4]);
});

test("a build inherits its base's files, env, apps and launch", async () => {
  const bench = await imageBench();
  await bench.build("base", BASE);
  const built = async (lines, ...flags) => {
    await bench.build("x", { Kubefile: `FROM base\n${lines}`, "a.sh": "a", "b.yml": "b" }, ...flags);
    return savedImage(bench, "x");
  };
  const apps = await built(`ENV B="own $A"\nAPP a local://a.sh\nAPP b local://b.yml\nAPPENV b K=v
    APP c local://a.sh local://b.yml\nAPPCMDS c ["sh a.sh"]\nKUBEVERSION >= 1.30, < 1.35\nLAUNCH ["net", "b"]`);
  expect(apps).toMatchObject({
    files: { "scripts/init-kube.sh": "#!/bin/sh", "application/apps/c/b.yml": "b" },
    labels: {
      "cluster.alpha.sealer.io/kube-cni-net": "true",
      "app.alpha.sealer.io/supported-kube-version": ">= 1.30, < 1.35",
    },
    extension: {
      type: "kube-installer",
      env: { A: "base", B: "own base" },
      applications: [
        { name: "net", type: "kube", files: ["net.yaml"] },
        { name: "a", type: "shell", files: ["a.sh"] },
        { name: "b", type: "kube", env: { K: "v" } },
        { name: "c", type: "", cmds: ["sh a.sh"] },
      ],
      launch: { app_names: ["net", "b"], cmds: [] },
    },
  });
  const { files } = await built("APP net local://b.yml");
  expect(Object.keys(files)).toEqual(["scripts/init-kube.sh", "application/apps/net/b.yml"]);

  const old = "ARG X=1,Y=2\nCOPY a.sh .\nCMD sh a.sh $X,echo \u0024{Y} $HOME";
  const cmds = ["sh a.sh 1", "echo 2 $HOME"];
  expect((await built(old)).extension.launch).toEqual({ app_names: ["net"], cmds, apps_first: true });
  const alone = await built(old, "--base=false");
  expect(alone.extension).toMatchObject({ type: "app-installer", launch: { app_names: [], cmds } });
  expect(alone.files).toEqual({ "a.sh": "a" });

  const folder = writeFiles(temporaryFolder(), { Kubefile: 'FROM base\nCMDS ["true"]' });
  const { said } = await bench.attempt("build", "-t", "x", folder, "--build-arg", "TYPO=1");
  expect(said).toMatch(/pod network net is not launched/);
  expect(said).toMatch(/no ARG declares "TYPO"/);
});

test("each platform gets its own files and container images, and a base must have the platform", async () => {
  const bench = await imageBench();
  const mirror = await startMirror();
  await addSmallImage(mirror, "docker.io/library/both:1", ["amd64", "arm64"]);
  await addSmallImage(mirror, "docker.io/library/one:1");
  const files = { Kubefile: "FROM scratch\nCOPY $ARCH own\nCOPY imageList manifests", amd64: "x", arm64: "r" };
  const flags = ["--mirror", mirror.url, "--platform", "amd64,arm64"];
  await bench.build("both", { ...files, imageList: "both:1" }, ...flags);
  for (const [architecture, own] of Object.entries({ amd64: "x", arm64: "r" })) {
    const saved = await savedImage(bench, "both", architecture);
    const configs = Object.values(saved.files).flatMap((text) => /^\{"architecture":"(\w+)"/.exec(text)?.[1] ?? []);
    expect([saved.files.own, configs]).toEqual([own, [architecture]]);
  }
  const attempt = (context) => bench.attempt("build", "-t", "x", writeFiles(temporaryFolder(), context), ...flags);
  expect(await attempt({ ...files, imageList: "one:1" })).toMatchObject({ code: "NO_SUCH_PLATFORM" });
  expect((await bench.build("x", { Kubefile: "FROM both" })).architectures).toEqual(["amd64", "arm64"]);
  expect((await bench.build("arm", { Kubefile: "FROM --platform=linux/arm64 both" })).architectures).toEqual(["arm64"]);
  expect(await attempt({ Kubefile: "FROM arm" })).toMatchObject({
    line: 1,
    message: expect.stringMatching(/not for amd64/),
  });

  const emptyRegistry = await startMirror();
  const base = `${new URL(emptyRegistry.url).host}/base:1`;
  const digest = await addSmallImage(mirror, base, ["amd64", "arm64"]);
  await bench.build("x", { Kubefile: `FROM ${base}` }, ...flags);
  expect(await bench.image("inspect", base)).toMatchObject({ digest });
});

test("the container images that manifests, charts and lists name are embedded", async (context) => {
  const helm = findTool("helm") ?? (await condaHelm(() => undefined));
  if (!helm) context.skip();
  const bench = await imageBench();
  bench.env.PATH = `${dirname(helm)}:${process.env.PATH}`;
  const mirror = await startMirror();
  const names = "anchored chart extra flow folded listed packed plain private".split(" ");
  for (const name of names) await addSmallImage(mirror, `docker.io/library/${name}:1`);
  await addSmallImage(mirror, "quay.io/library/plain:1");
  const chart = (name) => ({
    "Chart.yaml": `apiVersion: v2\nname: ${name}\nversion: 1.0.0`,
    "values.yaml": `image: { name: ${name}, tag: 1 }`,
    "templates/pod.yaml": 'kind: Pod\nimage: "{{ .Values.image.name }}:{{ .Values.image.tag }}"',
  });
  const under = (folder, entries) => Object.entries(entries).map(([path, text]) => [`${folder}/${path}`, text]);
  const files = {
    Kubefile: `FROM scratch\nCOPY m manifests\nCOPY other.yaml etc/\nAPP c local://c\nAPP p local://p.tgz\nLAUNCH c p`,
    "m/imageList": "\uFEFF# more\r\nlisted:1 # why\r\n\r\n",
    "m/deep/a.yaml": `- image: plain:1 # note\r\n# image: commented:1\n- {"image": "flow:1", name: x}\n- image: ignored:1
- image: &shared anchored:1\n- image: >-\n    folded:1\n- image: {{ .Custom }}\n- image:\n    name: x`,
    "other.yaml": "image: unscanned:1",
    "p.tgz": gzipSync(await tar(under("packed", chart("packed")).map(([name, text]) => [{ name }, text]))),
    ...Object.fromEntries(under("c", chart("chart"))),
    "imageListWithAuth.yaml": "- { registry: docker.io, username: u, password: 123, images: [private:1] }",
    extra: "extra:1",
    ignored: "docker.io/library/ignored:1",
  };
  const attempt = (changed, ...flags) => {
    const folder = writeFiles(temporaryFolder(), { ...files, ...changed });
    const lists = ["--image-list", join(folder, "extra"), "--ignored-image-list", join(folder, "ignored")];
    return bench.attempt("build", "-t", "x", folder, "--mirror", mirror.url, ...lists, ...flags);
  };
  const { value, said } = await attempt({});
  expect(value.containerImages, said).toEqual(names.map((name) => `library/${name}:1`));
  expect(said).toMatch(/a\.yaml:8.*\{\{ \.Custom \}\}.*not embedded/);
  mirror.requests.length = 0;
  expect((await attempt({})).value.digest).toBe(value.digest);
  expect(mirror.requests.filter((path) => path.includes("/blobs/"))).toEqual([]);

  expect((await attempt({}, "--no-scan")).value.containerImages).toEqual(["library/extra:1", "library/private:1"]);
  expect(await attempt({ ignored: "" })).toMatchObject({ file: "image:manifests/deep/a.yaml", line: 4 });
  expect(await attempt({ extra: "quay.io/library/plain:1" })).toMatchObject({ code: "IMAGES_COLLIDE" });
  expect(await attempt({ "c/values.yaml": "" })).toMatchObject({ code: "CHART_NOT_RENDERED" });
});

test("an image of a Kubernetes that is too old is said to be so as it enters the store", async () => {
  const { attempt } = await imageBench();
  const Kubefile = "FROM scratch\nCOPY a .\nLABEL cluster.alpha.sealer.io/cluster-runtime-version=v1.19.8";
  const { said } = await attempt("build", "-t", "old", writeFiles(temporaryFolder(), { Kubefile, a: "a" }));
  expect(said).toContain("installs and adopts only 1.22 or later");
});
