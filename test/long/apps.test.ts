import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { STORE } from "../support/lab-registry.js";
import { labSources } from "../support/lab-sources.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";
import { UpstreamMirror } from "../support/upstream-mirror.js";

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
    mirror.close();
    await lab.down();
  });
  inOrder();

  const says = (name, words) =>
    eventually(async () => expect(await lab.kubectl("logs", "-l", `app=${name}`)).toBe(`${words}\n`));
  const onMasters = async (script) => (await lab.onHost(1, script)) + (await lab.onHost(2, script));
  const seedings = async () =>
    (await onMasters("cat /var/log/seeded 2>/dev/null; true")).split("deployment.apps/db\n").length - 1;
  const launched = ({ plan }) =>
    plan.changes.filter(({ action }) => action === "launch-app").map(({ detail }) => detail);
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
