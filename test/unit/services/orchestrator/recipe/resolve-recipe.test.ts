import { describe, expect, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { recipeCodec } from "../../../../../lib/contracts/codecs.js";
import {
  config,
  filesOf,
  launching,
  OPTIONAL,
  plugin,
  problemsOf,
  RUNTIME,
  recipeOf,
  resolve,
  stream,
  VERSION,
  writtenOn,
} from "./stand-in-image.js";

test("pins the image and places the rootfs", async () => {
  const input = {
    cluster: { dataRoot: "/data/" },
    labels: { [OPTIONAL]: "v1" },
    files: { "scripts/init-proxy.sh": "" },
  };
  expect(await resolve(input)).toMatchObject({
    recipe: {
      cluster: "c",
      image: "k:1",
      imageDigest: "sha256:abc",
      layers: { amd64: { layers: [{ digest: "sha256:amd64" }] } },
      rootfs: "/data/c/rootfs",
      containerRuntime: "containerd",
      hasOptionalScripts: true,
      kubernetesVersion: "v1.34.3",
    },
    warnings: [],
  });
});

test("gives the same bytes whatever the order of its input", async () => {
  const bytes = async (order) => {
    const record = (entries) => Object.fromEntries(order(entries));
    const recipe = await recipeOf({
      cluster: { env: order(["A=1", "B=2"]) },
      documents: [
        record([
          ["kind", "KubeletConfiguration"],
          ["maxPods", 1],
          ["port", 2],
        ]),
      ],
      files: record([
        ["etc/a.tmpl", "{{.A}}"],
        ["etc/b.tmpl", "{{.B}}"],
      ]),
      platforms: record([
        ["amd64", { "bin/x": "1" }],
        ["arm64", { "bin/x": "2" }],
      ]),
      holders: order(["one", "two"]),
    });
    return recipeCodec.encode(recipe);
  };
  expect(await bytes((list) => list)).toEqual(await bytes((list) => list.toReversed()));
});

describe("env", () => {
  test("is the image's under the Clusterfile's under the built-in entries", async () => {
    const extension = { env: { A: "image", B: "image", RegistryURL: "stale", ExternalRegistryURL: "stale" } };
    const { env } = await recipeOf({ extension, cluster: { env: ["B=own", "SvcCIDR=10.96.1.7/22,fd00::/108"] } });
    expect(env).toMatchObject({ A: "image", B: "own", KubeSvcIP: "10.96.0.1", DNSSvcIP: "10.96.0.10" });
    expect(env).toMatchObject({ RegistryPort: "5000", RegistryURL: "sea.hub:5000", LocalRegistryDomain: "sea.hub" });
    expect(env).not.toHaveProperty("ExternalRegistryURL");
  });

  test("names an external registry, which needs no script", async () => {
    const cluster = {
      registry: { externalRegistry: { domain: "hub.example" } },
      containerRuntime: { type: "containerd" },
    };
    const { env } = await recipeOf({
      cluster,
      labels: { [RUNTIME]: "docker" },
      files: { "scripts/init-registry.sh": undefined },
    });
    expect(env).toMatchObject({ RegistryURL: "hub.example", ExternalRegistryPort: "", ContainerRuntime: "containerd" });
  });
});

test("hooks are sorted by name, the image's first among equals", async () => {
  const files = {
    "plugins/x.yml": stream(plugin("c", "3"), plugin("a", "1")),
    "plugins/old/y.yaml": "[",
    "plugins/README": "[",
  };
  const { hooks } = await recipeOf({ files, documents: [plugin("c", "4"), plugin("b", "2")] });
  expect(hooks.map(({ script }) => script)).toEqual(["1", "2", "3", "4"]);
});

describe("files", () => {
  test("templates are rendered only in sealer's folders, and keep their mode", async () => {
    const paths = ["etc/a.tmpl", "charts/x/b.tmpl", "manifests/c.tmpl", "scripts/d.tmpl", "etcetera/e.tmpl"];
    const files = writtenOn(
      await recipeOf({ files: Object.fromEntries(paths.map((path) => [path, "{{.RegistryPort}}"])) }),
    );
    const rendered = (path) => ({ path, mode: 0o750, content: Buffer.from("5000") });
    expect(files).toEqual(["etc/a", "charts/x/b", "manifests/c"].map(rendered));
  });

  test("a Config may replace a template, or change what one renders", async () => {
    const documents = [
      config("etc/a", "own: 1", { strategy: "merge" }),
      config("etc/a.tmpl", "port: {{.RegistryPort}}"),
    ];
    expect(await filesOf({ files: { "etc/a.tmpl": "{{.None}}" }, documents })).toMatchObject({
      "etc/a": "port: 5000\nown: 1\n",
    });
  });

  test("a merge reaches every document, replaces lists and keeps quoted text", async () => {
    const files = { "a.yaml": "m: {keep: '01', list: [1, 2]}\n---\nother: 'no'\n" };
    const merged = await filesOf({ files, documents: [config("a.yaml", "m: {list: [3]}", { strategy: "merge" })] });
    expect(parseAllDocuments(merged["a.yaml"], { version: "1.1" }).map((document) => document.toJS())).toEqual([
      { m: { keep: "01", list: [3] } },
      { other: "no", m: { list: [3] } },
    ]);
  });

  test.each([
    ["a merge into nothing", "new", { strategy: "merge" }, "a: {b: 1} # c"],
    ["a merge into JSON", "old.json", { strategy: "merge" }, '{"z":true,"a":{"b":1}}\n'],
    ["toJson", "new", { process: "toJson" }, '{"a":{"b":1}}'],
    ["toJson and toBase64", "new", { process: "toJson|toBase64" }, btoa('{"a":{"b":1}}')],
    ["steps on each value", "new", { process: "value|toJson|toBase64" }, `a: "${btoa('{"b":1}')}"\n`],
  ])("%s", async (_, path, more, expected) => {
    const input = { files: { "old.json": '{"z": true}' }, documents: [config(path, "a: {b: 1} # c", more)] };
    expect(await filesOf(input)).toEqual({ [path]: expected });
  });

  test("toSecret adds to a Secret's data", async () => {
    const input = {
      files: { s: "kind: Secret\ndata: {old: eA==}" },
      documents: [config("s", "pin: 0123", { process: "toSecret" })],
    };
    expect(parse((await filesOf(input)).s)).toEqual({ kind: "Secret", data: { old: "eA==", pin: btoa("0123") } });
  });
});

describe("kubeadm documents", () => {
  const image = (document) => ({
    "etc/kubeadm.yml.tmpl": stream({ apiVersion: "kubeadm.k8s.io/v1beta2", kind: "ClusterConfiguration", ...document }),
  });

  test("the Clusterfile's are merged over the image's rendered ones", async () => {
    const files = image({
      kubernetesVersion: "1.33.1",
      imageRepository: "{{.RegistryURL}}",
      featureGates: { A: true, B: true },
      apiServer: { certSANs: ["image"], extraArgs: { a: "1", b: "1" }, extraVolumes: [{ name: "image" }] },
    });
    const own = {
      kind: "ClusterConfiguration",
      imageRepository: "",
      featureGates: { A: false, B: null },
      apiServer: { certSANs: ["own"], extraArgs: [{ name: "b", value: 2 }], extraVolumes: [{ name: "own" }] },
    };
    const { kubeadmDocuments } = await recipeOf({ files, documents: [own] });
    expect(JSON.parse(kubeadmDocuments.ClusterConfiguration)).toEqual({
      kubernetesVersion: "v1.33.1",
      imageRepository: "sea.hub:5000",
      networking: { podSubnet: "100.64.0.0/10", serviceSubnet: "10.96.0.0/22" },
      featureGates: { A: false, B: true },
      apiServer: { certSANs: ["own", "image"], extraArgs: { a: "1", b: "2" }, extraVolumes: [{ name: "own" }] },
    });
  });

  test("the image's version beats the Clusterfile's, with a warning", async () => {
    expect(
      await resolve({ documents: [{ kind: "ClusterConfiguration", kubernetesVersion: "v1.19.8" }] }),
    ).toMatchObject({
      recipe: { kubernetesVersion: "v1.34.3" },
      warnings: [{ message: expect.stringContaining("v1.19.8") }],
    });
  });
});

describe("refusals", () => {
  const merge = { strategy: "merge" };
  test.each([
    ["NOT_A_CLUSTER_IMAGE", { extension: "" }],
    ["INVALID_IMAGE_EXTENSION", { extension: '{"env": s3cret}' }],
    ["INVALID_IMAGE_EXTENSION", { extension: launching({ name: "../x" }) }],
    ["UNSUPPORTED_IMAGE_TYPE", { extension: { type: "kubeadm-installer" } }],
    ["UNSUPPORTED_CLUSTER_RUNTIME", { labels: { "cluster.alpha.sealer.io/cluster-runtime-type": "k3s" } }],
    [
      "UNSUPPORTED_CONTAINER_RUNTIME",
      { labels: { "cluster.alpha.sealer.io/cluster-runtime-type": "k0s", [VERSION]: "v1.23.6", [RUNTIME]: "docker" } },
    ],
    ["INVALID_CONSTRAINT", { extension: { type: "app-installer" }, files: { Metadata: '{"kubeVersion": "newest"}' } }],
    ["UNSUPPORTED_CONTAINER_RUNTIME", { labels: { [RUNTIME]: undefined } }],
    ["UNSUPPORTED_CONTAINER_RUNTIME", { cluster: { containerRuntime: { type: "docker" } } }],
    ["UNSUPPORTED_IMAGE_SCRIPTS", { labels: { [OPTIONAL]: "v2" } }],
    ["MISSING_IMAGE_SCRIPT", { labels: { [OPTIONAL]: "v1" } }],
    ["UNKNOWN_KUBERNETES_VERSION", { labels: { [VERSION]: undefined } }],
    ["UNSUPPORTED_KUBERNETES_VERSION", { labels: { [VERSION]: "v1.9.0" } }],
    ["INVALID_YAML", { labels: { [VERSION]: undefined }, files: { "etc/kubeadm.yml": "token: *s3cret" } }],
    ["INVALID_TEMPLATE", { labels: { [VERSION]: undefined }, files: { "etc/kubeadm.yml.tmpl": "{{.None}}" } }],
    [
      "INVALID_KUBEADM_DOCUMENT",
      { documents: [{ kind: "ClusterConfiguration", apiServer: { extraArgs: ["--a=s3cret"] } }] },
    ],
    ["INVALID_ENV", { cluster: { env: ["SvcCIDR=s3cret"] } }],
    ["INVALID_PATH", { extension: launching({ name: "web", type: "kube", files: ["a.yaml", "../../../../x"] }) }],
    ["INVALID_PATH", { documents: [config("scripts", "x")] }],
    ["INVALID_PATH", { documents: [config("scripts/init-kube.sh/x", "x")] }],
    ["INVALID_CONFIG_DATA", { files: { a: "b: 1" }, documents: [config("a", "s3cret", merge)] }],
    ["INVALID_CONFIG_TARGET", { files: { a: "- s3cret" }, documents: [config("a", "b: 1", merge)] }],
    [
      "INVALID_CONFIG_TARGET",
      { files: { a: "kind: Pod" }, documents: [config("a", "b: s3cret", { process: "toSecret" })] },
    ],
    ["APP_WITHOUT_COMMAND", { extension: launching({ name: "web" }) }],
    ["ARCHITECTURES_DIFFER", { platforms: { amd64: { "etc/a.tmpl": "1" }, arm64: { "etc/a.tmpl": "2" } } }],
  ])("%s (%#)", async (code, input) => {
    expect(await problemsOf(input)).toMatchObject([{ code }]);
  });

  test("come all at once, and once for all architectures", async () => {
    const problems = await problemsOf({
      cluster: { appNames: ["web"] },
      files: { "etc/a.tmpl": "\n{{.None}}", "plugins/p.yaml": "a: [", "scripts/init-kube.sh": undefined },
      platforms: { amd64: {}, arm64: {} },
    });
    expect(problems).toMatchObject([
      { code: "UNKNOWN_APP" },
      { code: "INVALID_TEMPLATE", file: "image:etc/a.tmpl", line: 2 },
      { code: "MISSING_IMAGE_SCRIPT", message: expect.stringContaining("init-kube.sh") },
      { code: "INVALID_YAML", file: "image:plugins/p.yaml", line: 1 },
    ]);
  });
});

test("a template is rendered with each host's env and address, and a Config changes every result", async () => {
  const input = {
    cluster: { env: ["Rack=1"] },
    files: { "etc/a.tmpl": "at: {{.HostIP}}-{{.Rack}}" },
    documents: [config("etc/a", "own: 1", { strategy: "merge" })],
  };
  expect(await filesOf(input)).toEqual({ "etc/a": "at: 192.0.2.1-1\nown: 1\n" });
  expect(await filesOf(input, { address: "192.0.2.7", env: { Rack: "7" } })).toEqual({
    "etc/a": "at: 192.0.2.7-7\nown: 1\n",
  });
});

test("a Config of etc/kubeadm.yml takes effect although the image has a template of it", async () => {
  const files = { "etc/kubeadm.yml.tmpl": "kind: KubeletConfiguration\nmaxPods: 1" };
  const documents = [config("etc/kubeadm.yml", "kind: KubeletConfiguration\nmaxPods: 2")];
  expect((await recipeOf({ files, documents })).kubeadmDocuments.KubeletConfiguration).toBe('{"maxPods":2}');
});

test("hooks of sealer 0.8 keep their order, the file's first, and the image's plugins set labels too", async () => {
  const old = (name, more) => ({
    kind: "Plugin",
    metadata: { name },
    spec: { type: "SHELL", action: "PreInit", data: name, ...more },
  });
  const files = { "plugins/a.yaml": stream(old("a"), old("l", { type: "LABEL", data: "192.0.2.1 a=image,b=image" })) };
  const documents = [old("z", { on: "master0" }), old("b"), old("l", { type: "LABEL", data: "192.0.2.1 a=own" })];
  expect(await recipeOf({ files, documents })).toMatchObject({
    hooks: [{ name: "z", addresses: ["192.0.2.1"] }, { name: "b" }, { name: "a" }],
    hostSettings: { "192.0.2.1": { labels: { a: "own", b: "image" } } },
  });
});

describe("kubeadm's settings suit the cluster", () => {
  const settingsOf = ({ recipe }) => JSON.parse(recipe.kubeadmDocuments.ClusterConfiguration);
  const own = (fields) => [{ kind: "ClusterConfiguration", ...fields }];

  test.each([
    ["v1.22.4", "TTLAfterFinished=true,EphemeralContainers=true,Mine=false"],
    ["v1.25.3", "EphemeralContainers=true,Mine=false"],
    ["v1.100.0", "Mine=false"],
  ])("on %s, sealer's old gates and flags become %s", async (version, gates) => {
    const extraArgs = {
      "feature-gates": "TTLAfterFinished=true,EphemeralContainers=true,Mine=false",
      "experimental-cluster-signing-duration": "10h",
    };
    const documents = own({ controllerManager: { extraArgs }, apiServer: { extraArgs: { "etcd-servers": "stale" } } });
    const { controllerManager, apiServer } = settingsOf(await resolve({ labels: { [VERSION]: version }, documents }));
    expect([controllerManager.extraArgs, apiServer.extraArgs]).toEqual([
      { "feature-gates": gates, "cluster-signing-duration": "10h" },
      {},
    ]);
  });

  test("IPv6 hosts get IPv6 ranges, unless the file names its own", async () => {
    const cluster = { hosts: [{ ips: ["[fd00::5]:2222"], roles: ["master"] }] };
    expect(settingsOf(await resolve({ cluster })).networking).toEqual({
      podSubnet: "fd00:100:64::/48",
      serviceSubnet: "fd00:10:96::/112",
    });
    const podSubnet = "fd01::/48,100.64.0.0/10";
    expect(
      settingsOf(await resolve({ cluster, documents: own({ networking: { podSubnet } }) })).networking,
    ).toMatchObject({ podSubnet });
  });

  test.each(["10.96.0.0", "fd01::/112", "10.1.0.0/16,10.2.0.0/16"])(
    "the range %s is refused",
    async (serviceSubnet) => {
      expect(await problemsOf({ documents: own({ networking: { serviceSubnet } }) })).toMatchObject([
        { code: "INVALID_RANGE" },
      ]);
    },
  );
});

test.each([
  { documents: [{ kind: "ClusterConfiguration", apiServer: { certSANs: ["https://a.example.com"] } }] },
  { cluster: { env: ["CertSANs=ok.example,me:s3cret@a.example"] } },
])("a name that no certificate can hold is refused (%#)", async (input) => {
  expect(await problemsOf(input)).toMatchObject([{ code: "INVALID_HOST_NAME" }]);
});

test("the zero durations of a file that sealer saved leave the image's values in place", async () => {
  const image = {
    kind: "KubeProxyConfiguration",
    iptables: { syncPeriod: "9s" },
    conntrack: { tcpCloseWaitTimeout: "1h" },
  };
  const { kubeadmDocuments } = await recipeOf({
    files: { "etc/kubeadm.yml": stream({ kind: "ClusterConfiguration", kubernetesVersion: "v1.34.3" }, image) },
    documents: [{ kind: image.kind, iptables: { syncPeriod: "0s" }, conntrack: { tcpCloseWaitTimeout: "0s" } }],
  });
  expect(JSON.parse(kubeadmDocuments.KubeProxyConfiguration)).toEqual({
    iptables: { syncPeriod: "9s" },
    conntrack: { tcpCloseWaitTimeout: "0s" },
  });
});
