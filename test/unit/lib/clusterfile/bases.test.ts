import fc from "fast-check";
import { expect, test } from "vitest";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";

const HOSTS = "  hosts: [{ips: [192.0.2.1], roles: [master]}]\n";
const own = (spec = "", bases = "base.yaml") =>
  `kind: Cluster\nmetadata: {name: dock}\nspec:\n  extends: ${bases}\n${HOSTS}${spec}`;
const base = (spec = "") => `kind: Cluster\nspec:\n  image: k:1\n${spec}`;
const plugin = (name, data) =>
  `---\nkind: Plugin\nmetadata: {name: ${name}}\nspec: {type: SHELL, action: post-install, data: ${data}}\n`;
const config = (data) => `---\nkind: Config\nmetadata: {name: same}\nspec: {path: etc/${data}, data: ${data}}\n`;

function parse(text, files, env = {}) {
  const local = { file: () => undefined, env: (name) => env[name], sshConfig: () => undefined };
  const readBase = (path) => (files[path] === undefined ? undefined : Buffer.from(files[path]));
  const parsed = parseClusterfile("fleet/dock.yaml", Buffer.from(text), local, undefined, readBase);
  const places = [...parsed.problems, ...parsed.warnings].map(({ file, line, code }) => `${file}:${line} ${code}`);
  return { ...parsed, places };
}

test("maps merge, lists are replaced, null removes, and a blank key inherits", () => {
  const { spec, places } = parse(
    own(
      "  ssh: {port: 2222, passwd: null, passwdEnv: LOGIN}\n  appNames: [b]\n  drain:\n---\nkind: KubeletConfiguration\nmaxPods: 200\n",
    ),
    {
      "base.yaml": base(
        "  ssh: {user: deploy, passwd: shared}\n  appNames: [a]\n  drain: {timeout: 5m}\n---\nkind: KubeletConfiguration\nmaxPods: 50\npodPidsLimit: 9\n",
      ),
    },
    { LOGIN: "own" },
  );
  expect(places).toEqual([]);
  expect(spec).toMatchObject({ name: "dock", image: "k:1", policy: { drain: { timeoutSeconds: 300 } } });
  expect(spec.hosts[0].ssh).toMatchObject({ user: "deploy", port: 2222, password: "own" });
  expect(spec.application.launch.names).toEqual(["b"]);
  expect(JSON.parse(spec.kubeadmDocuments.KubeletConfiguration)).toMatchObject({ maxPods: 200, podPidsLimit: 9 });
});

test("secrets, Configs and plugins add up, and a plugin replaces the base's of its name", () => {
  const { spec, places } = parse(
    own(`  secrets: [B]\n  env: [Own=((B))]\n${plugin("motd", "own")}${config("b")}`),
    {
      "base.yaml": base(
        `  secrets: [A]\n  env: [Shared=((A))]\n${plugin("motd", "shared")}${plugin("ntp", "ntp")}${config("a")}`,
      ),
    },
    { A: "first secret", B: "second secret" },
  );
  expect([places, spec.env]).toEqual([[], { Shared: "first secret", Own: "second secret" }]);
  expect(spec.secrets.map(({ name }) => name)).toEqual(["A", "B"]);
  expect([spec.hooks.map(({ script }) => script), spec.configs.map(({ data }) => data)]).toEqual([
    ["ntp", "own"],
    ["a", "b"],
  ]);
});

test("a base finds its own bases from its own folder, a later one wins, and one that is named twice counts once", () => {
  const { spec, places, imageFile, imageLine } = parse(own("", "[../shared/eu.yaml, ./../shared/large.yaml]"), {
    "../shared/all.yaml": base(`  env: {Zone: none, Size: small, Old: x}\n${config("a")}`),
    "../shared/eu.yaml": "kind: Cluster\nspec: {extends: all.yaml, env: [Zone=eu, Size=medium]}\n",
    "../shared/large.yaml": "kind: Cluster\nspec: {extends: all.yaml, env: {Size: large, Old: null}}\n",
  });
  expect([places, spec.env, spec.configs.length]).toEqual([[], { Zone: "eu", Size: "large" }, 1]);
  expect([imageFile, imageLine]).toEqual(["shared/all.yaml", 3]);
});

test.each([
  ["is missing", own(), undefined, "fleet/dock.yaml:4 BASE_NOT_FOUND"],
  ["is empty", own(), "# Nothing.\n", "fleet/dock.yaml:4 INVALID_BASE"],
  ["is not YAML", own(), base("\tssh: {}\n"), "fleet/base.yaml:4 INVALID_YAML"],
  ["is not text", own(), Buffer.from(base("  env: [A=é]\n"), "latin1"), "fleet/base.yaml:4 BAD_ENCODING"],
  ["has lost its kind", own("  image: k:2\n"), "spec: {dataRoot: /data}\n", "fleet/base.yaml:1 UNKNOWN_KIND"],
  ["lists hosts", own(), base(HOSTS), "fleet/base.yaml:4 INVALID_BASE"],
  ["extends itself", own(), base("  extends: ../fleet/base.yaml\n"), "fleet/base.yaml:4 INVALID_BASE"],
  ["extends its child", own(), base("  extends: dock.yaml\n"), "fleet/base.yaml:4 INVALID_BASE"],
  ["has two Clusters", own(), `${base()}---\n${base()}`, "fleet/base.yaml:5 DUPLICATE_DOCUMENT"],
  [
    "has an env without dashes",
    own("  env: [C=3]\n"),
    base("  env:\n    A=1\n    B=2\n"),
    "fleet/dock.yaml:6 WRONG_TYPE",
  ],
  [
    "has a bad kubelet setting",
    `${own()}---\nkind: KubeletConfiguration\n`,
    `${base()}---\nkind: KubeletConfiguration\nmaxPods: x\n`,
    "fleet/base.yaml:6 WRONG_TYPE",
  ],
  [
    "has the only name",
    own().replace("metadata: {name: dock}", ""),
    `metadata: {name: b}\n${base()}`,
    "fleet/dock.yaml:1 MISSING_FIELD",
  ],
  ["is named outside spec", `extends: base.yaml\n${own("", "")}`, base(), "fleet/dock.yaml:1 INVALID_BASE"],
])("a base that %s gives one problem, at its place", (_title, text, content, place) => {
  expect(parse(text, { "base.yaml": content }).places).toEqual([place]);
});

test("a chain of bases that never ends is cut off", () => {
  const readBase = () => Buffer.from("kind: Cluster\nspec: {extends: deeper/base.yaml}\n");
  const { problems } = parseClusterfile("f", Buffer.from(own()), undefined, undefined, readBase);
  expect(problems).toMatchObject([{ code: "YAML_TOO_LARGE" }]);
});

test("in any chain, env is merged by key, and a wrong value is reported in the file and on the line that has it", () => {
  const layer = fc.record({
    env: fc.dictionary(fc.constantFrom("A", "a", "B", "C"), fc.constantFrom("1", "x=y", "two words")),
    asList: fc.boolean(),
    blankLines: fc.nat(300),
    lineEnd: fc.constantFrom("\n", "\r\n"),
  });
  const property = fc.property(fc.array(layer, { minLength: 2, maxLength: 5 }), fc.nat(), (layers, pick) => {
    const wrong = pick % layers.length;
    const texts = layers.map(({ env, asList, blankLines, lineEnd }, index) => {
      const lines = [
        ...Array(blankLines).fill(""),
        ...["kind: Cluster", "spec:", index === wrong ? "  dataRoot: relative" : ""],
        `  env: ${JSON.stringify(asList ? Object.entries(env).map((pair) => pair.join("=")) : env)}`,
        index + 1 < layers.length ? `  extends: ${index + 1}.yaml` : "  image: k:1",
        ...(index === 0 ? [HOSTS, "metadata: {name: dock}"] : []),
      ];
      return lines.join(lineEnd);
    });
    const { spec, places } = parse(texts[0], Object.fromEntries(texts.map((text, index) => [`${index}.yaml`, text])));
    expect(places).toEqual([`fleet/${wrong || "dock"}.yaml:${layers[wrong].blankLines + 3} INVALID_PATH`]);
    expect(spec.env).toEqual(Object.assign({}, ...layers.map(({ env }) => env).reverse()));
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});
