// The launcher and real Helm, against a real API server. No controller runs, so a test sets a workload's status itself.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { afterAll, beforeAll, expect, test } from "vitest";
import { addonPrograms, fetchSources } from "../../deploy/lab/image/sources.js";
import { describeObject, parseManifests } from "../../lib/clusterfile/manifests.js";
import { appEntryCodec, appLaunchCodec, appTaskCodec, installedAppCodec } from "../../lib/contracts/codecs.js";
import { digestOf } from "../../lib/digest.js";
import { failed } from "../../lib/errors.js";
import { connectByKubeconfig } from "../../services/kube/access/kubernetes-api.js";
import { applyObjects } from "../../services/kube/apps/apply-objects.js";
import { launchApps, removeApps } from "../../services/kube/apps/launch.js";
import { ObjectApi } from "../../services/kube/apps/object-api.js";
import { recordApp } from "../../services/kube/apps/records.js";
import { surveyApps } from "../../services/kube/apps/survey.js";
import { BareApiServer } from "../support/bare-api-server.js";
import { describeInLab } from "../support/real-lab.js";
import { writeFiles } from "../support/write-files.js";

const object = (kind, name, fields = {}, apiVersion = "v1") => ({ apiVersion, kind, metadata: { name }, ...fields });
const configMap = (name, data = {}) => object("ConfigMap", name, { data });
const claim = (name) =>
  object("PersistentVolumeClaim", name, {
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } },
  });
const podSpec = {
  selector: { matchLabels: { a: "b" } },
  template: { metadata: { labels: { a: "b" } }, spec: { containers: [{ name: "c", image: "c" }] } },
};
const deployment = (name) => object("Deployment", name, { spec: podSpec }, "apps/v1");
const crd = (kind, description = "") => {
  const plural = `${kind.toLowerCase()}s`;
  const versions = [
    { name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object", description } } },
  ];
  const spec = { group: "example.com", scope: "Namespaced", names: { kind, plural }, versions };
  return object("CustomResourceDefinition", `${plural}.example.com`, { spec }, "apiextensions.k8s.io/v1");
};
const stream = (objects) => objects.map((each) => JSON.stringify(each)).join("\n---\n");

describeInLab("the launcher of apps", () => {
  let server: BareApiServer;
  let api: Awaited<ReturnType<typeof connectByKubeconfig>>;
  let programs: Record<string, string>;
  beforeAll(async () => {
    server = await new BareApiServer().start({ "allow-privileged": true });
    const kubeconfig = server.kubeconfig.replace(/127\.0\.0\.1:\d+/, `127.0.0.1:${server.port}`);
    writeFileSync(join(server.folder, "kubeconfig"), kubeconfig, { mode: 0o600 });
    api = await connectByKubeconfig(kubeconfig);
    const { kubernetes } = await fetchSources("1.34.3", () => undefined);
    programs = { helm: join(await addonPrograms(() => undefined), "helm"), kubectl: join(kubernetes, "kubectl") };
  });
  afterAll(() => server.stop());

  async function run(program, args, input = "", cwd = server.folder) {
    const child = spawn(programs[program], args, {
      cwd,
      env: { HOME: server.folder, KUBECONFIG: join(server.folder, "kubeconfig") },
    });
    child.stdin.on("error", () => undefined).end(input);
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    if (code !== 0) throw failed({ code: "COMMAND_FAILED", message: `${program} ${args[0]}: ${stderr}` });
    return stdout;
  }

  const siteIn = (folder) => ({
    ...{
      signal: new AbortController().signal,
      note() {},
      report() {},
      async confirm() {},
      async awaitEarlierScripts() {},
    },
    remainingMs: () => 3_600_000,
    withApi: (work) => work(new ObjectApi(api)),
    readFiles: async (paths) => paths.map((path) => ({ path, text: readFileSync(join(folder, path), "utf8") })),
    parse: async (files) => parseManifests(files),
    helm: ({ args, values }) => run("helm", args, values || "{}", folder),
  });

  /** Launches the objects as the app of that name, in the namespace of that name. */
  function launch(kind, name, objects, { inferred = [], toRecord = [], namespace = name, ...entry } = {}) {
    const files = {
      "Chart.yaml": "{ apiVersion: v2, name: c, version: 1.0.0 }",
      "templates/all.yaml": stream(objects),
    };
    const folder = writeFiles(mkdtempSync(join(server.folder, "app-")), files);
    const app = appLaunchCodec.create({
      ...{ name, kind, namespace, key: `app/${name}`, digest: digestOf([objects, entry]) },
      ...{ paths: [kind === "chart" ? "." : "templates/all.yaml"], settings: { entry: appEntryCodec.create(entry) } },
    });
    return launchApps(
      siteIn(folder),
      { image: `${name}:1`, apps: [app] },
      { ...appTaskCodec.create({ inferred, toRecord }), keys: [app.key] },
    );
  }

  const remove = (name, deletes = []) =>
    removeApps(siteIn(server.folder), { ...appTaskCodec.create({ delete: deletes }), keys: [`app/${name}`] });
  const read = (namespace, path) => server.call("GET", `/api/v1/namespaces/${namespace}${path}`);
  const namesIn = async (namespace) => {
    const lists = await Promise.all(
      ["configmaps", "persistentvolumeclaims"].map((plural) => read(namespace, `/${plural}`)),
    );
    return lists
      .flatMap(({ items }) => items.flatMap(({ metadata }) => (metadata.deletionTimestamp ? [] : metadata.name)))
      .sort();
  };
  const isDeleted = async (namespace) => (await read(namespace, "")).metadata.deletionTimestamp !== undefined;
  const crds = async () =>
    (await server.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")).map(({ spec }) => spec.names.kind);
  const missingOf = async (name) =>
    (await surveyApps(api, { inferred: [] })).apps.find(({ key }) => key === `app/${name}`).missing;
  /** Without the controller that takes it off, this finalizer would hold a deleted claim for ever. */
  const releaseClaims = async (namespace) => {
    const path = `/api/v1/namespaces/${namespace}/persistentvolumeclaims`;
    for (const { metadata } of await server.list(path))
      await server.call("PATCH", `${path}/${metadata.name}`, { metadata: { finalizers: null } });
  };

  test("a CRD of 600 kB is served before the object that precedes it, and outlasts its app", async () => {
    await launch("manifests", "large", [
      object("Gadget", "first", {}, "example.com/v1"),
      crd("Gadget", "word ".repeat(120_000)),
    ]);
    expect(await server.list("/apis/example.com/v1/namespaces/large/gadgets")).toHaveLength(1);
    await remove("large");
    expect(await server.list("/apis/example.com/v1/namespaces/large/gadgets")).toEqual([]);
    expect([await crds(), await isDeleted("large")]).toEqual([["Gadget"], true]);
  });

  test.each(["manifests", "chart"])(
    "%s: pruning and uninstalling keep data, until the user lets it go",
    async (kind) => {
      const name = `life-${kind}`;
      const [own, first] = [
        kind === "chart" ? "Chart" : "Plain",
        [configMap("a"), configMap("b"), claim("one"), claim("two")],
      ];
      await launch(kind, name, [...first, crd(own)]);
      await launch(kind, name, [configMap("a"), claim("one")]);
      expect(await namesIn(name)).toEqual(["a", "one", "two"]);
      expect(await crds()).toContain(own);

      await server.call("DELETE", `/api/v1/namespaces/${name}/configmaps/a`);
      expect(await missingOf(name)).toEqual([`ConfigMap ${name}/a`]);
      await launch(kind, name, [configMap("a"), claim("one")]);
      expect(await missingOf(name)).toEqual([]);

      await remove(name);
      expect([await namesIn(name), await isDeleted(name)]).toEqual([["one", "two"], false]);
      await launch(kind, name, [...first, crd(own)]);
      await releaseClaims(name);
      await remove(name, ["claims", "crds"]);
      expect([await namesIn(name), await isDeleted(name)]).toEqual([[], true]);
      expect(await crds()).not.toContain(own);
    },
  );

  test("a claim that was kept is not deleted by an entry that is only recorded", async () => {
    await launch("manifests", "noted", [claim("kept")]);
    await launch("manifests", "noted", [configMap("a")]);
    await launch("manifests", "noted", [configMap("a")], { delete: ["claims"], toRecord: ["app/noted"] });
    expect(await namesIn("noted")).toEqual(["a", "kept"]);
    await releaseClaims("noted");
    await remove("noted");
    expect(await namesIn("noted")).toEqual([]);
  });

  test("objects that others have made, or that another app has too, are never deleted", async () => {
    await launch("manifests", "shared", [configMap("both")]);
    for (const name of ["theirs", "patched"])
      await server.call("POST", "/api/v1/namespaces/shared/configmaps", configMap(name));
    await launch("manifests", "guest", [configMap("both"), configMap("patched", { a: "b" }), configMap("own")], {
      namespace: "shared",
    });
    await remove("guest");
    expect(await namesIn("shared")).toEqual(["both", "patched", "theirs"]);
    await remove("shared");
    expect([await namesIn("shared"), await isDeleted("shared")]).toEqual([["patched", "theirs"], false]);
  });

  test("an upgrade that does not become ready is rolled back, and no claim of either version is lost", async () => {
    await launch("chart", "back", [configMap("a", { version: "1" }), claim("old")]);
    const upgrade = () =>
      launch("chart", "back", [configMap("a", { version: "2" }), claim("new"), deployment("never")], {
        timeoutSeconds: 4,
      });
    for (const revision of [1, 3])
      await expect(upgrade()).rejects.toThrow(
        new RegExp(`did not become ready: Deployment back/never .*rolled back to its revision ${revision}`),
      );
    expect((await read("back", "/configmaps/a")).data).toEqual({ version: "1" });
    expect(await server.list("/apis/apps/v1/namespaces/back/deployments")).toEqual([]);
    expect(await namesIn("back")).toEqual(["a", "new", "old"]);
  });

  test("an upgrade that the API refuses half-way is rolled back", async () => {
    await launch("chart", "half", [configMap("a", { version: "1" }), configMap("dropped")]);
    await expect(launch("chart", "half", [configMap("a", { version: "2" }), configMap("Not_A_Name")])).rejects.toThrow(
      "rolled back to its revision 1",
    );
    expect([(await read("half", "/configmaps/a")).data, await namesIn("half")]).toEqual([
      { version: "1" },
      ["a", "dropped"],
    ]);
  });

  test("values that leave the entry leave the release, and a release that was uninstalled is missed", async () => {
    const objects = [configMap("a", { word: "{{ .Values.word }}" })];
    await launch("chart", "valued", objects, { values: '{"word": "given"}' });
    expect((await read("valued", "/configmaps/a")).data).toEqual({ word: "given" });
    await launch("chart", "valued", objects);
    expect((await read("valued", "/configmaps/a")).data).toEqual({ word: "" });
    await run("helm", ["uninstall", "valued", "-n", "valued"]);
    expect(await missingOf("valued")).toEqual(["the Helm release valued", "ConfigMap valued/a"]);
  });

  test("what kubectl has applied is taken over: dropped fields and objects go, and the pod template stays", async () => {
    const idle = { ...deployment("idle"), spec: { ...podSpec, paused: true } };
    const earlier = [configMap("old", { dropped: "a", kept: "b" }), configMap("gone"), idle];
    await run("kubectl", ["apply", "-f", "-"], `---\n${stream(earlier)}`);
    await recordApp(
      api,
      installedAppCodec.create({ key: "app/old", name: "old", digest: "earlier", state: "installed" }),
    );
    const path = "/apis/apps/v1/namespaces/default/deployments/idle";
    const before = await server.call("PATCH", `${path}/status`, { status: { observedGeneration: 99 } });
    const inferred = [{ key: "app/old", kind: "manifests", objects: earlier.map(describeObject) }];
    await launch("manifests", "old", [configMap("old", { kept: "b" }), idle], { namespace: "default", inferred });
    expect([(await read("default", "/configmaps/old")).data, await namesIn("default")]).toEqual([
      { kept: "b" },
      ["old"],
    ]);
    expect((await server.call("GET", path)).spec).toEqual(before.spec);
  });

  test("a key that leaves a Secret's stringData leaves the Secret", async () => {
    await launch("manifests", "keys", [object("Secret", "s", { stringData: { a: "1", b: "2" } })]);
    await launch("manifests", "keys", [object("Secret", "s", { stringData: { a: "1" } })]);
    expect((await read("keys", "/secrets/s")).data).toEqual({ a: "MQ==" });
  });

  // These are other projects' files, so the test exists only where they are at hand.
  const samples = process.env.SLIPWAY_SAMPLES;
  for (const file of samples ? ["calico-operator-crds.yaml.gz", "calico.yaml", "metrics-server.yaml"] : []) {
    test(`${file} is applied as it was published, at the first try`, async () => {
      const bytes = readFileSync(join(samples, "addons", file));
      const manifests = parseManifests([
        { path: file, text: String(file.endsWith(".gz") ? gunzipSync(bytes) : bytes) },
      ]);
      const arrivals = [];
      const beforeApplying = async (more) => void arrivals.push(...more);
      const application = {
        namespace: "default",
        manager: "slipway/sample",
        timeoutMs: 300_000,
        progress: siteIn(""),
        beforeApplying,
      };
      const objects = new ObjectApi(api);
      await applyObjects(objects, manifests, application);
      const found = await Promise.all(arrivals.map(({ object }) => objects.metadataOf(object)));
      expect(found.map(({ name }) => name).sort()).toEqual(manifests.map(({ metadata }) => metadata.name).sort());
    });
  }

  test("a mistyped field is refused at once, by its name", async () => {
    const error = await launch("manifests", "typo", [object("ConfigMap", "a", { dat: {} })]).catch((thrown) => thrown);
    expect(error.problems).toMatchObject([{ code: "APP_OBJECT_REFUSED", output: expect.stringContaining(".dat") }]);
  });
});
