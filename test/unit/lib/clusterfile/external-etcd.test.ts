import { expect, test } from "vitest";
import { stringify } from "yaml";
import { externalEtcdIn, parseEndpoint } from "../../../../lib/cluster/external-etcd.js";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { refusingMistakes } from "../../../../lib/clusterfile/report.js";

const TLS = { caFile: "/ca", certFile: "/crt", keyFile: "/key" };

function parse(external, spec = {}, ...documents) {
  const hosts = [{ ips: ["192.0.2.1"], roles: ["master"] }];
  const all = [
    { apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name: "c" }, spec: { image: "k:1", hosts, ...spec } },
    { apiVersion: "kubeadm.k8s.io/v1beta4", kind: "ClusterConfiguration", etcd: { external } },
    ...documents,
  ];
  const text = all.map((each) => stringify(each)).join("---\n");
  const { problems, warnings } = refusingMistakes(parseClusterfile("f", Buffer.from(text)));
  return [...problems, ...warnings.filter(({ code }) => /ETCD/.test(code))];
}

const codesOf = (...args) => parse(...args).map(({ code }) => code);

test.each([
  [
    { endpoints: ["https://192.0.2.9:2379", "https://[2001:db8::9]:443/", "https://etcd.example.com:2379"], ...TLS },
    [],
  ],
  [{ endpoints: ["http://192.0.2.9:2379"] }, ["ETCD_WITHOUT_TLS"]],
  [TLS, ["INVALID_ETCD_ENDPOINT"]],
  [{ endpoints: ["https://192.0.2.9"], ...TLS }, ["INVALID_ETCD_ENDPOINT"]],
  [{ endpoints: ["https://192.0.2.9:99999"], ...TLS }, ["INVALID_ETCD_ENDPOINT"]],
  [{ endpoints: ["unix:///run/etcd.sock"] }, ["INVALID_ETCD_ENDPOINT"]],
  [{ endpoints: ["https://a:1", "http://b:1"] }, ["INVALID_ETCD_ENDPOINT", "ETCD_WITHOUT_TLS"]],
])("etcd.external %j gives %j", (external, codes) => {
  expect(codesOf(external)).toEqual(codes);
});

test("an endpoint's password is refused, and not repeated", () => {
  const problems = parse({ endpoints: ["https://root:hunter22@192.0.2.9:2379"], ...TLS });
  expect(problems).toMatchObject([{ code: "INVALID_ETCD_ENDPOINT" }]);
  expect(JSON.stringify(problems)).not.toContain("hunter22");
});

test("snapshots of either kind are refused", () => {
  const external = { endpoints: ["https://192.0.2.9:2379"], ...TLS };
  const spec = { type: "ETCD", action: "PostInstall", on: "/var/backups/etcd.db" };
  const plugin = { apiVersion: "sealer.io/v1", kind: "Plugin", metadata: { name: "p" }, spec };
  expect(codesOf(external, { snapshots: { every: "1h" } })).toEqual(["NEEDS_LOCAL_ETCD"]);
  expect(codesOf(external, {}, plugin)).toEqual(["NEEDS_LOCAL_ETCD"]);
});

test("the API server's own arguments win, as a map and as a list", () => {
  const flags = { "etcd-prefix": "shop", "etcd-keyfile": "/a//b" };
  for (const extraArgs of [flags, Object.entries(flags).map(([name, value]) => ({ name, value }))]) {
    const etcd = externalEtcdIn({
      etcd: { external: { endpoints: ["https://[::1]:443"], ...TLS } },
      apiServer: { extraArgs },
    });
    expect(etcd).toMatchObject({ prefix: "/shop/", caFile: "/ca", keyFile: "/a/b" });
    expect(parseEndpoint(etcd.endpoints[0])).toEqual({ host: "::1", port: 443, usesTls: true });
  }
});
