import { describe, expect, test } from "vitest";
import { hooksFor } from "../../../../lib/cluster/hooks-for.js";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { formatTaint } from "../../../../lib/clusterfile/taints.js";

const parse = (text) => parseClusterfile("Clusterfile", Buffer.from(text));
const places = (found) => found.map(({ line, code }) => `${line} ${code}`);

const V1 = `apiVersion: sealer.io/v1
kind: Cluster
metadata: {name: c}
spec:
  image: i
  provider: BAREMETAL
  network: {podCIDR: 10.20.0.0/16, svcCIDR: 10.30.0.0/22}
  certSANS: [api.example.com, 192.0.2.99]
  masters: {ipList: [192.0.2.1]}
  nodes: {ipList: [192.0.2.2-192.0.2.3]}
`;
const V08 = `apiVersion: sealer.cloud/v2
kind: Cluster
metadata: {name: c}
spec:
  image: i
  env: [pods=10.20.0.0/16, 'note=a: "b" {{ .pods }}']
  hosts: [{ips: [192.0.2.1], roles: [master]}, {ips: [192.0.2.2-192.0.2.3], roles: [node], taints: ['a=1:NoSchedule']}]
`;
const plugin = (spec, name = "p") =>
  `---\nkind: Plugin\nmetadata: {name: ${name}}\nspec:\n${spec.replace(/^/gm, "  ")}\n`;

describe("a v1 Cluster", () => {
  test("keeps its hosts, ranges and names, under those of a ClusterConfiguration", () => {
    const own = "---\nkind: ClusterConfiguration\nnetworking: {podSubnet: 10.9.0.0/16}\napiServer: {certSANs: [own]}";
    const { spec, problems, warnings } = parse(V1 + own);
    expect([problems, warnings, spec.hosts.map(({ roles }) => roles)]).toEqual([
      [],
      [],
      [["master"], ["node"], ["node"]],
    ]);
    expect(JSON.parse(spec.kubeadmDocuments.ClusterConfiguration)).toMatchObject({
      networking: { podSubnet: "10.9.0.0/16", serviceSubnet: "10.30.0.0/22" },
      apiServer: { certSANs: ["api.example.com", "192.0.2.99", "own"] },
    });
  });

  test("is refused if it only counts machines", () => {
    expect(places(parse(V1.replace("ipList: [192.0.2.2-192.0.2.3]", "count: 3")).problems)).toEqual([
      "10 NEEDS_PROVIDER",
    ]);
  });
});

describe("a plugin of sealer 0.8", () => {
  test("sets names, labels and taints", () => {
    const { spec, problems, warnings } = parse(
      V08 +
        plugin("data: |\n  192.0.2.1 Web-A1", "HOSTNAME") +
        plugin("type: LABEL\ndata: |\n  192.0.2.2 ssd=true,zone=\n  192.0.2.9 later=yes") +
        plugin(
          "type: Taint\ndata: |\n  # ours\n  192.0.2.1,192.0.2.2-192.0.2.3 my-key=:NoSchedule\n  192.0.2.3 a=1:NoSchedule-",
        ),
    );
    expect([problems, places(warnings)]).toEqual([[], ["21 NO_EFFECT"]]);
    expect(spec.hosts.map(({ hostname, labels, taints }) => [hostname, labels, taints.map(formatTaint)])).toEqual([
      ["Web-A1", {}, ["my-key:NoSchedule"]],
      ["", { ssd: "true", zone: "" }, ["a=1:NoSchedule", "my-key:NoSchedule"]],
      ["", {}, ["a:NoSchedule-", "my-key:NoSchedule"]],
    ]);
    expect(spec.hostSettings["192.0.2.9"].labels).toEqual({ later: "yes" });
  });

  test.each([
    ["", [1, 2, 3]],
    ["on: node", [2, 3]],
    ["'on': master", [1]],
    ["scope: master", [1]],
    ["on: 192.0.2.1,192.0.2.3-192.0.2.3", [1, 3]],
    ["on: node-role.kubernetes.io/master=", [1]],
    ["on: node-role.kubernetes.io/node=,ssd!=true", [3]],
  ])("with %j runs on the hosts %j", (on, numbers) => {
    const { spec, problems } = parse(
      V08 +
        plugin(`type: SHELL\naction: PostInstall\ndata: id\n${on}`) +
        plugin("type: LABEL\ndata: 192.0.2.2 ssd=true"),
    );
    const chosen = spec.hosts.filter((host) => hooksFor(spec, "post-install-host", host).length > 0);
    expect([problems, chosen.map(({ address }) => address)]).toEqual([
      [],
      numbers.map((number) => `192.0.2.${number}`),
    ]);
  });

  test.each([
    ["type: HOSTNAME\ndata: |\n  192.0.2.1 a\n  192.0.2.2 A", "15 DUPLICATE_NODE_NAME"],
    ["type: HOSTNAME\ndata: 192.0.2.1 $(id)", "13 INVALID_NODE_NAME"],
    ["type: LABEL\ndata: |\n  192.0.2.1", "14 INVALID_PLUGIN_DATA"],
    ["type: LABEL\ndata: 192.0.2.1 a=b c", "13 INVALID_LABEL"],
    ["type: SHELL\ndata: id", "11 MISSING_FIELD"],
    ["type: SHELL\naction: PreInit\ndata: id\non: a=b in (c)", "15 INVALID_SELECTOR"],
    ["type: ETCD\naction: PreInit\non: /x", "13 UNSUPPORTED_PLUGIN"],
  ])("%j is refused on its line", (spec, expected) => {
    expect(places(parse(V08 + plugin(spec)).problems)).toEqual([expected]);
  });

  test("at PreInstall, which sealer never ran, is reported and not run", () => {
    const { spec, warnings } = parse(V08 + plugin("type: SHELL\naction: PreInstall\ndata: id"));
    expect([spec.hooks, places(warnings)]).toEqual([[], ["13 NO_EFFECT"]]);
  });
});

test("a Config of sealer 0.8's registry sets the registry, and one for the registry program is written", () => {
  const config = (data) =>
    parse(`${V08}---\nkind: Config\nspec:\n  path: etc/registry.yml\n  data: |\n    ${data}`).spec;
  expect(config('{domain: hub.example, port: "5001", username: u, password: 0123}')).toMatchObject({
    configs: [],
    registry: { domain: "hub.example", port: 5001, password: "0123" },
  });
  expect(config("version: 0.1")).toMatchObject({
    configs: [{ path: "etc/registry.yml" }],
    registry: { domain: "sea.hub" },
  });
});

describe("a Clusterfile as a template", () => {
  const rest = `---
kind: ClusterConfiguration
networking:
  podSubnet: {{ .pods }}
clusterName: {{ .note }}!
---
kind: Config
spec:
  path: a
  data: |
    cidr: {{ or .other "x" }} {{ .pods }}
`;

  test("is rendered in a file of sealer 0.8, and no value becomes YAML", () => {
    const { spec, problems } = parse(V08 + rest);
    expect([problems, spec.configs[0].data]).toEqual([[], "cidr: x 10.20.0.0/16\n"]);
    expect(JSON.parse(spec.kubeadmDocuments.ClusterConfiguration)).toMatchObject({
      networking: { podSubnet: "10.20.0.0/16" },
      clusterName: 'a: "b" {{ .pods }}!',
    });
  });

  test("reports a missing key on its line", () => {
    expect(places(parse(V08 + rest.replace('or .other "x"', ".other")).problems)).toEqual(["18 INVALID_TEMPLATE"]);
  });

  test("leaves braces alone that use none of its env, and those of a later file", () => {
    const config = (text) => `---\nkind: Config\nspec: {path: a, data: '${text}'}`;
    expect(parse(V08 + config("{{ .Values.a }}"))).toMatchObject({
      problems: [],
      spec: { configs: [{ data: "{{ .Values.a }}" }] },
    });
    const { spec, warnings } = parse(V08.replace("sealer.cloud", "sealer.io") + config("{{ .pods }}"));
    expect([spec.configs[0].data, places(warnings)]).toEqual(["{{ .pods }}", ["10 NOT_RENDERED"]]);
  });
});

test("a mistyped kubeadm field gets a suggestion", () => {
  const { warnings } = parse(`${V08}---\nkind: ClusterConfiguration\nnetworking:\n  podsubnet: 10.9.0.0/16`);
  expect(warnings).toMatchObject([{ line: 11, next: expect.stringContaining("podSubnet") }]);
});

test("a Config's data may be written as YAML itself", () => {
  expect(parse(`${V08}---\nkind: Config\nspec:\n  path: a\n  data:\n    pin: '01'`).spec.configs[0].data).toMatch(
    /^pin: ["']01["']\n$/,
  );
});

test("a fault in sealer 0.8's registry settings is reported, so that the registry is not left open", () => {
  const text = `${V08}---\nkind: Config\nspec:\n  path: etc/registry.yml\n  data: |\n    username: u\n    password: *abc`;
  expect(places(parse(text).problems)).toEqual(["14 INVALID_YAML"]);
});

test("a plugin cannot name an address that hosts share", () => {
  const shared = V08.replace(
    "ips: [192.0.2.2-192.0.2.3]",
    "ips: ['192.0.2.9:1', '192.0.2.9:2'], privateIps: [192.0.2.2-192.0.2.3]",
  );
  expect(places(parse(shared + plugin("type: LABEL\ndata: 192.0.2.9 a=b")).problems)).toEqual(["13 INVALID_ADDRESS"]);
});

test("YAML's escapes hold inside braces too", () => {
  const { spec } = parse(
    `${V08.replace("env: [", "env: ['B={{it''s}}', ")}---\nkind: Config\nspec: {path: a, data: "{{ or .no \\"x\\" .pods }}"}`,
  );
  expect([spec.env.B, spec.configs[0].data]).toEqual(["{{it's}}", "x"]);
});

test("a selector sees the labels of a later LABEL plugin, and one that finds no host is reported", () => {
  const text = V08 + plugin("type: SHELL\naction: PostInstall\ndata: id\non: ssd=true");
  expect(places(parse(text).warnings)).toEqual(["15 NO_EFFECT"]);
  expect(parse(text + plugin("type: LABEL\ndata: 192.0.2.2 ssd=true")).warnings).toEqual([]);
});

test("a template with a fault gets one message", () => {
  const { problems, warnings } = parse(V08 + plugin("type: SHELL\naction: PreInit\ndata: echo {{ .pods }} {{ .no }}"));
  expect(places([...problems, ...warnings])).toEqual(["14 INVALID_TEMPLATE"]);
});
