import { expect, test } from "vitest";
import { parseClusterfile } from "../../../../../lib/clusterfile/parse-clusterfile.js";
import { appEntryCodec } from "../../../../../lib/contracts/codecs.js";
import { digestOf } from "../../../../../lib/digest.js";
import { inheriting } from "../../../../../services/orchestrator/cluster/app-settings.js";
import { renderClusterfile } from "../../../../../services/orchestrator/cluster/export/render-clusterfile.js";
import { savedClusterfileOf } from "../../../../../services/orchestrator/cluster/export/saved-clusterfile.js";
import { seeded } from "../../../../support/seeded.js";
import { filesOf, launching, problemsOf, recipeOf, stream } from "./stand-in-image.js";

const parse = (text, env = {}) =>
  parseClusterfile("f", Buffer.from(text), { env: (name) => env[name], file() {}, sshConfig() {} });
const fileOf = (apps, more = {}) =>
  stream({
    kind: "Cluster",
    metadata: { name: "c" },
    spec: { image: "k:1", hosts: [{ ips: ["192.0.2.1"], roles: ["master"] }], apps, ...more },
  });

test.each([
  [[{}], "INVALID_APP_ENTRY"],
  [[{ image: "a", name: "a" }], "INVALID_APP_ENTRY"],
  [["a:v1"], "WRONG_TYPE"],
  [[{ image: "a:v1" }, { image: "a:v2" }], "DUPLICATE_APP"],
  [[{ image: "user:s3cret@example.com/a" }], "INVALID_IMAGE_NAME"],
  [[{ image: "a", namespace: "Shop" }], "INVALID_NAMESPACE"],
  [[{ image: "a", valeus: {} }], "UNKNOWN_FIELD"],
  [[{ image: "a", values: "password=s3cret" }], "WRONG_TYPE"],
  [[{ image: "a", delete: ["volumes"] }], "INVALID_APP_ENTRY"],
  [[{ image: "a", timeout: "soon" }], "INVALID_APP_ENTRY"],
  [[{ name: "a", cmds: ["true"] }], "INVALID_APP_ENTRY"],
  [[{ name: "a", env: { Password: "s3cret" } }], "INVALID_APP_ENTRY"],
])("%j is refused with %s", (apps, code) => {
  const { problems } = parse(fileOf(apps));
  expect(problems.map((each) => each.code)).toEqual([code]);
  expect(JSON.stringify(problems)).not.toContain("s3cret");
});

test("any values survive an export, which holds none of their secrets", () => {
  const { pick } = seeded("values");
  const scalars = [0, -1.5, true, null, "", "no", "0644", "1e3", "a: b", "two\nlines", "{{ x }}", "2020-01-02"];
  const anyValue = (depth) =>
    depth === 0
      ? pick(scalars)
      : pick([
          () => pick(scalars),
          () => [anyValue(depth - 1)],
          () => ({ [pick(["a", "on", "b.c", "1"])]: anyValue(depth - 1) }),
        ])();
  for (let round = 0; round < 40; round++) {
    const hidden = {
      auth: { password: 'in"ferred-1' },
      env: [{ name: "API_TOKEN", value: "inferred-2" }],
      word: "((WORD))",
    };
    const entry = {
      image: "a:v1",
      namespace: "a",
      values: { any: anyValue(3), ...hidden },
      env: { A: "b" },
      delete: ["claims"],
      timeout: "90s",
    };
    const more = {
      launchApps: ["a"],
      configs: [{ name: "a", env: ["C=d"] }],
      files: [{ path: "etc/a", data: "b", strategy: "merge" }],
    };
    const { spec } = parse(fileOf([{ ...entry, ...more }, { name: "b" }], { secrets: ["WORD"] }), {
      WORD: "declared-1",
    });
    const saved = savedClusterfileOf(spec);
    const text = renderClusterfile({ ...saved.spec, hosts: spec.hosts }, saved.secrets);
    expect(text).not.toMatch(/ferred|declared/);
    const again = parse(text, { WORD: "declared-1", APP_A_PASSWORD: 'in"ferred-1', APP_A_API_TOKEN: "inferred-2" });
    expect(again.problems).toEqual([]);
    expect(again.spec.apps).toEqual(spec.apps);
  }
});

const [web, chart] = [
  { name: "web", type: "kube", files: ["a.yaml.tmpl"], env: { A: "default" } },
  { name: "chart", type: "helm" },
];
const files = {
  "application/apps/web/a.yaml.tmpl": "{{.A}}",
  "manifests/a.yaml": "",
  "manifests/b.json": "",
  "manifests/c.txt": "",
};

test("an entry's env reaches its app's templates, and launches an app that the image only holds", async () => {
  const input = { extension: { applications: [web] }, cluster: { apps: [{ name: "web", env: { A: "own" } }] }, files };
  expect(await filesOf(input)).toEqual({ "application/apps/web/a.yaml": "own" });
  expect((await recipeOf(input)).apps).toMatchObject([{ key: "base/web", kind: "manifests", isListed: true }]);
});

test("values change the digest of a chart, reach no host's files, and leave the earlier digest alone when absent", async () => {
  const withEntry = (entry) =>
    recipeOf({ extension: launching(chart), cluster: { apps: [{ name: "chart", ...entry }] } });
  const [plain, valued] = [await withEntry({ timeout: "1m" }), await withEntry({ values: { a: 1 } })];
  expect(plain.apps[0].digest).toBe(
    digestOf(["sha256:abc", "set -e\nhelm upgrade --install 'chart' 'application/apps/chart'\n", []]),
  );
  expect(valued.apps[0].digest).not.toBe(plain.apps[0].digest);
  expect([valued.files, valued.templates]).toEqual([[], []]);
});

test("values for an app that is no chart are refused", async () => {
  const input = { extension: launching(web), cluster: { apps: [{ name: "web", values: { a: 1 } }] }, files };
  expect(await problemsOf(input)).toMatchObject([{ code: "INVALID_APP_ENTRY" }]);
});

test.each([
  [["kubectl apply -f manifests/"], [["manifests/a.yaml", "manifests/b.json"]]],
  [
    ["kubectl apply -f ./manifests/a.yaml && kubectl apply -f manifests/b.json"],
    [["manifests/a.yaml", "manifests/b.json"]],
  ],
  [
    ["kubectl apply -f manifests/a.yaml", "kubectl delete job once"],
    [[], []],
  ],
  [["kubectl apply -f manifests/a.yaml -n other"], [[]]],
  [["kubectl apply -f /manifests/a.yaml"], [[]]],
  [["kubectl apply -f manifests/made-by-a-hook.yaml"], [[]]],
])("the commands %j count as the manifests %j", async (cmds, paths) => {
  const { apps } = await recipeOf({ extension: { launch: { cmds } }, files });
  expect(apps.map((app) => app.paths)).toEqual(paths);
});

test.each([
  ["everything", { namespace: "shop", values: '{"a":{"b":1,"c":3}}', env: { A: "old", B: "new" } }],
  ["values", { namespace: "shop", values: '{"a":{"b":1,"c":3}}', env: { B: "new" } }],
  ["nothing", { namespace: "shop", values: '{"a":{"c":3}}', env: { B: "new" } }],
])("a launch that inherits %s", (what, expected) => {
  const earlier = appEntryCodec.create({
    image: "a:1",
    namespace: "shop",
    values: '{"a":{"b":1,"c":2}}',
    env: { A: "old", B: "old" },
  });
  const { image, namespace, values, env } = inheriting(
    appEntryCodec.create({ image: "a:2", values: '{"a":{"c":3}}', env: { B: "new" } }),
    earlier,
    what,
    [],
  );
  expect({ image, namespace, values, env }).toEqual({ image: "a:2", ...expected });
});
