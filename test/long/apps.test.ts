import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { describeWithEarlierRelease, earlierInstallation, type Installation } from "../support/earlier-release.js";
import { inOrder } from "../support/in-order.js";
import { STORE } from "../support/lab-registry.js";
import { labSources } from "../support/lab-sources.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";
import { UpstreamMirror } from "../support/upstream-mirror.js";
import { writeFiles } from "../support/write-files.js";

const pod = (name, image, words) => `
apiVersion: apps/v1
kind: Deployment
metadata: { name: ${name} }
spec:
  selector: { matchLabels: { app: ${name} } }
  template:
    metadata: { labels: { app: ${name} } }
    spec:
      terminationGracePeriodSeconds: 0
      tolerations: [{ key: node-role.kubernetes.io/control-plane, operator: Exists }]
      containers:
        - name: main
          image: ${image} # pinned
          command: [sh, -c, 'echo ${words}; sleep 9999']
`;

const shop = (version, constraint = ">= 1.30, < 2") => ({
  Kubefile: `
    FROM scratch
    KUBEVERSION ${constraint}
    APP web local://web.yaml.tmpl
    APPENV web Colour=red
    APP db local://chart
    APP seed local://seed.sh
    LAUNCH ["web", "db", "seed"]`,
  "web.yaml.tmpl": pod("web", `nginx:${version}`, `{{ .Colour }} ${version}`),
  "chart/Chart.yaml": "{ apiVersion: v2, name: db, version: 1.0.0 }",
  "chart/values.yaml": "{ repository: quay.io/shop/db, words: default }",
  "chart/templates/db.yaml": pod("db", '"{{ .Values.repository }}:1"', "{{ .Values.words }}"),
  "seed.sh": "set -e; test ! -e /var/log/refuse; kubectl get deployment web db -o name >>/var/log/seeded",
});

const launched = ({ plan }) => plan.changes.filter(({ action }) => action === "launch-app").map(({ detail }) => detail);

describeInLab("app images, on a cluster with no route out", () => {
  let lab: RealLab;
  let mirror: UpstreamMirror;
  const build = (name, files) => lab.build(name, files, "--mirror", mirror.url);
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(3);
    mirror = await new UpstreamMirror(join(lab.home, "mirror")).serve();
    const busybox = (await labSources("1.34.3")).images.find(({ repository }) => repository === "library/busybox");
    for (const name of ["docker.io/library/nginx:1", "docker.io/library/nginx:2", "quay.io/shop/db:1"])
      mirror.addImage(name, busybox);
    await lab.json("apply", "-f", lab.fileOf([1, 2], [3]), "--yes");
    await lab.useMaster(1);
  });
  afterAll(async () => {
    mirror?.close();
    await lab.down();
  });
  inOrder();

  const says = (name, words) =>
    eventually(async () => expect(await lab.kubectl("logs", "-l", `app=${name}`)).toBe(`${words}\n`));
  const onMasters = async (script) => (await lab.onHost(1, script)) + (await lab.onHost(2, script));
  const seedings = async () =>
    (await onMasters("cat /var/log/seeded 2>/dev/null; true")).split("deployment.apps/db\n").length - 1;
  const appFile = (image, configs) => lab.fileOf([1], [], { image }, { kind: "Application", spec: { configs } });

  test("an unmet version constraint is refused before any change", async () => {
    await build("old-shop:v1", shop(1, "< 1.30"));
    await build("older-shop:v1", {
      Kubefile: "FROM scratch\nCOPY Metadata .\nCMD touch /var/log/seeded",
      Metadata: '{"kubeVersion": "1.19 - 1.21"}',
    });
    for (const image of ["old-shop:v1", "older-shop:v1"]) {
      expect(await lab.slipway("run", image, "--yes")).toMatchObject({
        code: 3,
        stderr: expect.stringContaining("the cluster runs v1.34.3"),
      });
    }
    expect(
      await onMasters(
        "ls /var/lib/sealer/data/lab /var/lib/sealer/data/lab/rootfs/registry/docker/registry/v2/repositories",
      ),
    ).not.toMatch(/apps|shop/);
  });

  test("a Helm release that is not the app's own is left alone", async () => {
    await build("shop:v1", shop(1));
    await lab.onHost(
      1,
      "cd /var/log; mkdir own; echo '{apiVersion: v2, name: own, version: 1.0.0}' >own/Chart.yaml; helm install db own",
    );
    expect(await lab.slipway("run", "shop:v1", "--apps", "db", "--yes")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("did not create"),
    });
    expect(await lab.onHost(1, "helm list | grep -c own-1.0.0; helm uninstall db")).toMatch(/^1\n/);
  });

  test("a manifest, a chart and a script launch in order, and only what failed launches again", async () => {
    await onMasters("touch /var/log/refuse");
    expect((await lab.slipway("run", "shop:v1", "--yes")).code).toBe(1);
    await says("web", "red 1");
    await says("db", "default");
    expect(JSON.parse((await lab.slipway("status", "--json")).stdout).apps).toMatchObject([
      { name: "pod-network", state: "installed" },
      { name: "web", state: "installed" },
      { name: "db", state: "installed" },
      { name: "seed", state: "failed" },
    ]);
    await onMasters("rm /var/log/refuse");
    expect(launched(await lab.json("run", "shop:v1", "--yes"))).toEqual(["seed: its last launch failed"]);
    expect((await lab.json("run", "shop:v1", "--yes")).plan.steps).toEqual([]);
    expect(await seedings()).toBe(1);
    expect(await lab.onHost(1, "helm history db | tail -n +2 | wc -l")).toBe("1\n");
    for (const number of [1, 2]) {
      expect(
        await lab.onHost(
          number,
          `cd ${STORE}/docker/registry/v2/repositories; ls library/nginx/_manifests/tags shop/db/_manifests/tags | grep -c ^1`,
        ),
      ).toBe("2\n");
    }
  });

  test("an Application document's env, values and files reach their own apps only, and no host leaves", async () => {
    const configs = [
      { name: "web", env: ["Colour=blue"] },
      { name: "db", files: [{ path: "values.yaml", strategy: "merge", data: "words: mine" }] },
    ];
    const operation = await lab.json("apply", "-f", appFile("shop:v1", configs), "--yes");
    expect(launched(operation)).toEqual(["web: its settings have changed", "db: its settings have changed"]);
    await says("web", "blue 1");
    await says("db", "mine");
    await lab.expectReadyNodes(1, 2, 3);
    expect(await seedings()).toBe(1);
  });

  test("a newer image updates the apps, also from an installation with no record", async () => {
    await build("shop:v2", shop(2));
    await lab.outsideJson("image", "save", "shop:v2", "--to", join(lab.home, "shop.tar"));
    const other = await lab.newcomer();
    await other.json("image", "load", join(lab.home, "shop.tar"));
    await other.json("apply", "-f", appFile("shop:v2", []), "--yes");
    await says("web", "red 2");
    expect(await seedings()).toBe(2);
  });

  test("the cluster keeps its own image, whose apps launch again when their settings change", async () => {
    expect(await lab.json("status")).toMatchObject({ image: lab.image, problems: [], drift: [] });
    const launch = { cmds: ["kubectl create configmap relaunched"] };
    const file = lab.fileOf(
      [1, 2],
      [3],
      {},
      { kind: "Application", spec: { configs: [{ name: "pod-network", launch }] } },
    );
    await lab.json("apply", "-f", file, "--yes");
    await lab.kubectl("get", "configmap", "relaunched");
    expect(await lab.json("plan", "-f", file)).toMatchObject({ steps: [] });
    expect((await lab.outside("image", "rm", lab.image)).code).toBe(3);
    await lab.outsideJson("image", "rm", "--force", lab.image, "shop:v1", "shop:v2");
    await lab.json("scale-down", "--nodes", lab.address(3), "--yes");
    await lab.json("scale-up", "--nodes", lab.address(3), "--yes");
    await says("web", "red 2");
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(1, 2, 3);
  });
});

const BUSYBOX = "sea.hub:5000/library/busybox:lab";
const configMap = (name, data = "{}") =>
  `{ apiVersion: v1, kind: ConfigMap, metadata: { name: ${name} }, data: ${data} }`;
const claim = (name) =>
  `{ apiVersion: v1, kind: PersistentVolumeClaim, metadata: { name: ${name} }, spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Mi } } } }`;
const documents = (...texts) => texts.filter(Boolean).join("\n---\n");

/** Too large for the annotation in which `kubectl apply` keeps a copy. */
const LARGE_CRD = JSON.stringify({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: "widgets.example.com" },
  spec: {
    ...{ group: "example.com", scope: "Namespaced", names: { kind: "Widget", plural: "widgets" } },
    versions: [
      {
        name: "v1",
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: "object", description: "word ".repeat(60_000) } },
      },
    ],
  },
});
const WIDGET = "{ apiVersion: example.com/v1, kind: Widget, metadata: { name: first } }";

/** Version 2 has fewer objects than version 1. */
const manifestsImage = (version, { image = BUSYBOX, more = [] } = {}) => ({
  Kubefile: 'FROM scratch\nAPP web local://web.yaml.tmpl\nAPPENV web Colour=red\nLAUNCH ["web"]',
  "web.yaml.tmpl": documents(
    pod("web", image, "{{ .Colour }}"),
    configMap("web", version === 1 ? "{ old: a, kept: b }" : "{ kept: b }"),
    ...(version === 1 ? [configMap("web-extra"), claim("web-data")] : []),
    ...more,
  ),
});

const chartImage = (version) => ({
  Kubefile: 'FROM scratch\nAPP db local://chart\nLAUNCH ["db"]',
  "chart/Chart.yaml": `{ apiVersion: v2, name: db, version: ${version}.0.0 }`,
  "chart/values.yaml": "{ replicas: 1, sidecar: false, password: none }",
  "chart/templates/db.yaml": `${pod("db", BUSYBOX, "db").replace("spec:\n", "spec:\n  replicas: {{ .Values.replicas }}\n")}
        {{- if .Values.sidecar }}
        - { name: sidecar, image: "sea.hub:5000/shop/sidecar:1" }
        {{- end }}`,
  "chart/templates/rest.yaml": documents(
    "{ apiVersion: v1, kind: Secret, metadata: { name: db }, stringData: { password: {{ .Values.password | quote }} } }",
    claim("db-data"),
    ...(version === 1 ? [configMap("db-extra"), claim("db-cache")] : []),
  ),
});

const namesIn = async (lab, namespace, kinds = "deployments,configmaps,pvc") =>
  (await lab.kubectl("get", kinds, "-n", namespace, "-o", "jsonpath={.items[*].metadata.name}"))
    .split(" ")
    .filter((name) => name && name !== "kube-root-ca.crt")
    .sort();

const readyReplicas = (lab, namespace, name) =>
  lab.kubectl("get", "deployment", name, "-n", namespace, "-o", "jsonpath={.status.readyReplicas}");

describeInLab("the life of listed apps, as manifests and as a chart", () => {
  const PASSWORD = "correct-horse-battery";
  let lab: RealLab;
  let mirror: UpstreamMirror;
  const web = (image = "web:v1", more = {}) => ({ image, namespace: "front", env: { Colour: "blue" }, ...more });
  const db = (image = "db:v1", values = {}, more = {}) => ({
    image,
    namespace: "back",
    values: { replicas: 2, password: PASSWORD, ...values },
    ...more,
  });
  const fileWith = (...apps) =>
    lab.fileOf([1], [], { image: "site:v1", apps: [{ name: "motd", env: { Words: "hello" } }, ...apps] });
  const apply = (file, ...flags) => lab.json("apply", "-f", file, "--yes", ...flags);
  const effectsIn = ({ differences }) =>
    Object.fromEntries(differences.map(({ subject, effect }) => [subject, effect]));

  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(1);
    mirror = await new UpstreamMirror(join(lab.home, "mirror")).serve();
    mirror.addImage(
      "docker.io/library/nginx:1",
      (await labSources("1.34.3")).images.find(({ repository }) => repository === "library/busybox"),
    );
    await lab.build(
      "web:v1",
      manifestsImage(1, { image: "nginx:1", more: [WIDGET, LARGE_CRD] }),
      "--mirror",
      mirror.url,
    );
    await lab.build("web:v2", manifestsImage(2), "--no-scan");
    for (const version of [1, 2]) await lab.build(`db:v${version}`, chartImage(version), "--no-scan");
    const site = {
      Kubefile: `FROM ${lab.image}\nAPP motd local://motd.yaml.tmpl`,
      "motd.yaml.tmpl": pod("motd", BUSYBOX, "{{ .Words }}"),
    };
    await lab.build("site:v1", site, "--no-scan");
  });
  afterAll(async () => {
    mirror?.close();
    await lab.down();
  });
  inOrder();

  test("an install ends when its apps are ready, with a large CRD before the object that needs it", async () => {
    expect(JSON.stringify(await apply(fileWith(web(), db())))).not.toContain(PASSWORD);
    await lab.useMaster(1);
    expect(await readyReplicas(lab, "back", "db")).toBe("2");
    expect(await lab.kubectl("logs", "-n", "front", "deployment/web")).toBe("blue\n");
    expect(await lab.kubectl("logs", "deployment/motd")).toBe("hello\n");
    expect(await namesIn(lab, "front", "widgets")).toEqual(["first"]);
    expect(await lab.json("app", "ls")).toMatchObject([
      { name: "pod-network", state: "installed", source: "cluster image" },
      { name: "motd", state: "installed" },
      { name: "web", kind: "manifests", namespace: "front", state: "installed", source: "spec.apps" },
      { name: "db", kind: "chart", namespace: "back", state: "installed" },
    ]);
    expect(await lab.json("plan", "-f", fileWith(web(), db()))).toMatchObject({ steps: [] });
  });

  test("an upgrade to fewer objects shows and prunes them, and keeps claims and CRDs", async () => {
    const file = fileWith(web("web:v2", { env: { Colour: "green" } }), db("db:v2", { replicas: 1 }));
    const plan = await lab.json("plan", "-f", file);
    await apply(file);
    expect(plan.differences).toContainEqual(
      expect.objectContaining({ subject: "spec.apps[db].values.replicas", oldValue: "2", newValue: "1" }),
    );
    expect(effectsIn(plan)).toMatchObject({
      "app web: Deployment front/web": "is updated",
      "app web: ConfigMap front/web-extra": "is deleted",
      "app db: ConfigMap back/db-extra": "is deleted",
      "app db: PersistentVolumeClaim back/db-cache": "is kept, as claims are",
    });
    expect(await namesIn(lab, "front", "deployments,configmaps,pvc,widgets")).toEqual(["web", "web", "web-data"]);
    expect(await namesIn(lab, "back")).toEqual(["db", "db-cache", "db-data"]);
    expect(await readyReplicas(lab, "back", "db")).toBe("1");
    await eventually(async () => expect(await lab.kubectl("logs", "-n", "front", "-l", "app=web")).toBe("green\n"));
  });

  test("what someone deletes is drift, which apply repairs", async () => {
    await lab.kubectl("delete", "deployment", "web", "-n", "front");
    await lab.onHost(1, "helm uninstall db -n back");
    const status = await lab.slipway("status", "--check", "--json");
    expect(status.code).toBe(4);
    expect(JSON.parse(status.stdout)).toMatchObject({
      apps: [{ state: "installed" }, { state: "installed" }, { state: "incomplete" }, { state: "incomplete" }],
      drift: [
        { detail: "web: someone has deleted Deployment front/web" },
        { detail: expect.stringContaining("the Helm release db") },
      ],
    });
    await apply(fileWith(web("web:v2", { env: { Colour: "green" } }), db("db:v2", { replicas: 1 })));
    expect([await readyReplicas(lab, "front", "web"), await readyReplicas(lab, "back", "db")]).toEqual(["1", "1"]);
  });

  test("a value that needs a missing image is named in the plan, fails the launch, and is rolled back", async () => {
    const file = fileWith(web("web:v2", { env: { Colour: "green" } }), db("db:v2", { replicas: 1, sidecar: true }));
    const { code, stdout, stderr } = await lab.slipway("apply", "-f", file, "--yes");
    expect(code, stderr).toBe(1);
    expect(stderr).toContain("needs the container image sea.hub:5000/shop/sidecar:1");
    expect(stderr).toMatch(/cannot pull the image .*sidecar:1; the release was rolled back/);
    expect(stdout + stderr).not.toContain(PASSWORD);
    expect(
      await lab.kubectl(
        "get",
        "deployment",
        "db",
        "-n",
        "back",
        "-o",
        "jsonpath={.spec.template.spec.containers[*].name}",
      ),
    ).toBe("main");
    expect(await readyReplicas(lab, "back", "db")).toBe("1");
  });

  test("an app that leaves the list needs approval, and leaves its claims behind", async () => {
    const refusal = await lab.slipway("apply", "-f", fileWith(), "--yes");
    expect(refusal).toMatchObject({ code: 3, stderr: expect.stringContaining("the plan removes the app db") });
    await apply(fileWith(), "--allow-removal");
    expect([await namesIn(lab, "front"), await namesIn(lab, "back")]).toEqual([["web-data"], ["db-cache", "db-data"]]);
    expect(await lab.onHost(1, "helm list -A -a -q; kubectl get crd -o name")).toBe(
      "customresourcedefinition.apiextensions.k8s.io/widgets.example.com\n",
    );
  });

  test("run remembers its settings, apply leaves its app alone, and the export lists it", async () => {
    const values = join(lab.home, "values.yaml");
    writeFileSync(values, `{ replicas: 2, password: ${PASSWORD} }`);
    await lab.json("run", "db:v1", "--namespace", "own", "--values", values, "--yes");
    await lab.json("run", "db:v2", "--yes");
    expect(await readyReplicas(lab, "own", "db")).toBe("2");
    expect(await lab.json("plan", "-f", fileWith())).toMatchObject({ steps: [] });
    const exported = await lab.json("clusterfile");
    expect(parseAllDocuments(exported.clusterfile)[0].toJS().spec.apps).toEqual([
      { name: "motd", env: ["Words=hello"] },
      { image: "db:v2", namespace: "own", values: { replicas: 2, password: "((APP_DB_PASSWORD))" } },
    ]);
    expect(exported.secrets).toEqual(["APP_DB_PASSWORD"]);
  });

  test("app remove deletes claims only when told to, and then the namespace that they kept", async () => {
    expect((await lab.slipway("app", "remove", "pod-network", "--yes")).code).toBe(3);
    await lab.json("app", "remove", "db", "--delete", "claims", "--yes");
    await eventually(async () => expect(await lab.kubectl("get", "namespaces", "-o", "name")).not.toContain("own"));
    expect(await lab.json("status")).toMatchObject({ apps: [{ name: "pod-network" }, { name: "motd" }], drift: [] });
  });
});

describeWithEarlierRelease("apps that the earlier release launched", () => {
  let lab: RealLab;
  let today: Installation;
  const podIds = async () => (await lab.pods()).map(({ metadata }) => metadata.uid).sort();

  beforeAll(async () => {
    lab = new RealLab("debian12");
    await lab.up(1);
    const installations = await earlierInstallation(lab);
    const { earlier } = installations;
    today = installations.today;
    const build = (installation, name, files) =>
      installation.json(
        "image",
        "build",
        "-t",
        name,
        "--no-scan",
        writeFiles(mkdtempSync(join(lab.home, "build-")), files),
      );
    await earlier.json("apply", "-f", lab.fileOf([1], []), "--yes");
    await lab.useMaster(1);
    for (const [name, files] of Object.entries({ "web:v1": manifestsImage(1), "db:v1": chartImage(1) })) {
      await build(earlier, name, files);
      await earlier.json("run", name, "--yes");
    }
    await build(today, "web:v2", manifestsImage(2));
    await lab.kubectl("wait", "deployment", "--all", "--for=condition=Available", "--timeout=180s");
  });
  afterAll(() => lab.down());
  inOrder();

  const appChanges = (changes) =>
    changes
      .filter(({ action }) => action.endsWith("-app"))
      .map(({ action, detail }) => `${action} ${detail.split(":")[0]}`);

  test("show no drift until something is deleted, which run then puts back", async () => {
    expect(appChanges((await today.json("status")).drift)).toEqual([]);
    await lab.kubectl("delete", "configmap", "web-extra");
    expect((await today.json("status")).drift).toContainEqual(
      expect.objectContaining({ detail: "web: someone has deleted ConfigMap default/web-extra" }),
    );
    const before = await podIds();
    await today.json("run", "web:v1", "--yes");
    expect(await namesIn(lab, "default", "configmaps")).toContain("web-extra");
    expect(await podIds()).toEqual(before);
  });

  test("are listed, upgraded and pruned without a new pod or Helm revision", async () => {
    const before = await podIds();
    const { plan } = await today.json(
      "apply",
      "-f",
      lab.fileOf([1], [], { apps: [{ image: "web:v2" }, { image: "db:v1" }] }),
      "--yes",
    );
    expect(appChanges(plan.changes)).toEqual(["launch-app web", "record-app db"]);
    expect(await podIds()).toEqual(before);
    expect(await lab.onHost(1, "helm history db | tail -n +2 | wc -l")).toBe("1\n");
    expect(await lab.kubectl("get", "configmap", "web", "-o", "jsonpath={.data}")).toBe('{"kept":"b"}');
    expect(await namesIn(lab, "default", "configmaps")).toEqual(["db-extra", "web"]);
  });

  test("are uninstalled like any other", async () => {
    await today.json("apply", "-f", lab.fileOf([1], []), "--yes", "--allow-removal");
    expect(await namesIn(lab, "default")).toEqual(["db-cache", "db-data", "web-data"]);
  });
});
