import { X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { createAuthority } from "../../../../lib/cluster/issue-certificate.js";
import { recipeCodec } from "../../../../lib/contracts/codecs.js";
import { judge } from "../../../../services/kube/benchmark/check-benchmark.js";
import { parseHostEvidence, Unread } from "../../../../services/kube/benchmark/evidence.js";
import { faultOf, issueServingPair, servingNames } from "../../../../services/kube/hardening/kubelet-certificate.js";

const command = (name, ...words) => `command=${name} ${btoa([name, ...words, ""].join("\0"))}`;
const content = (flag, value) => `content=${flag} ${btoa(JSON.stringify(value))}`;
const master = (address, ...lines) => ({
  ...{ address, isMaster: true, kubelet: {}, servingFault: "" },
  host: parseHostEvidence(lines.join("\n")),
});

function resultsOf(nodes, more = {}) {
  const objects = { namespaces: [], administrators: [], withPolicies: [], withMountedDefaults: [] };
  return Object.fromEntries(judge({ ...objects, nodes, minor: 34, ...more }).map((result) => [result.id, result]));
}

test("a control fails if one host fails it, and names that host", () => {
  const results = resultsOf([
    master("a", command("kube-apiserver", "--profiling=false"), "file=kubelet-settings 400 root:root /config.yaml"),
    master("b", command("kube-apiserver", "--profiling"), "file=kubelet-settings 604 root:root /config.yaml"),
  ]);
  expect(results["1.2.15"]).toMatchObject({
    state: "fail",
    findings: [{ detail: "--profiling is true", hosts: ["b"] }],
  });
  expect(results["4.1.9"].findings).toEqual([{ detail: "/config.yaml has mode 604", hosts: ["b"] }]);
  expect([results["4.1.10"].state, results["2.1"].state, results["1.4.2"].state]).toEqual([
    "pass",
    "not-applicable",
    "unknown",
  ]);
});

test("no control of a node passes where the node could not be read", () => {
  const down = new Unread("no answer");
  const results = resultsOf([{ address: "a", isMaster: true, host: down, kubelet: down, servingFault: down }]);
  const promised = Object.values(results).filter(({ profile }) => profile);
  expect(new Set(promised.map(({ state }) => state))).toEqual(new Set(["unknown"]));
});

test.each([
  [[{ identity: {} }, { secretbox: { keys: [{ name: "k", secret: "s3cret" }] } }], "fail"],
  [[{ secretbox: { keys: [{ name: "k", secret: "s3cret" }] } }, { identity: {} }], "pass"],
])("only the first provider counts as encryption, and no result shows a key (%#)", (providers, state) => {
  const file = content("encryption-provider-config", { resources: [{ resources: ["secrets"], providers }] });
  const results = resultsOf([master("a", command("kube-apiserver", "--token-auth-file", "/s3cret"), file)]);
  expect([results["1.2.28"].state, results["1.2.2"].state]).toEqual([state, "fail"]);
  expect(JSON.stringify(results)).not.toContain("s3cret");
});

test("Pod Security is judged by each namespace's label, or else by the API server's default", () => {
  const flag = "admission-control-config-file";
  const plugins = [{ name: "PodSecurity", configuration: { defaults: { enforce: "baseline" } } }];
  const nodes = [master("a", command("kube-apiserver", `--${flag}=/a`), content(flag, { plugins }))];
  const labels = { "pod-security.kubernetes.io/enforce": "privileged" };
  const namespaces = [
    { name: "kube-system", labels: {} },
    { name: "shop", labels: {} },
    { name: "edge", labels },
  ];
  const results = resultsOf(nodes, { namespaces });
  expect(results["5.2.2"]).toMatchObject({
    state: "manual",
    findings: [{ detail: expect.stringMatching(/for edge$/) }],
  });
  expect(results["5.2.7"].findings[0].detail).toBe("the level restricted is not enforced in shop");
  expect(resultsOf(nodes, { minor: 22 })["5.2.2"].state).toBe("fail");
});

test.each(["kubernetes", "kubernetes.default.svc.cluster.local", "apiserver.cluster.local", "*.svc", "10.96.0.1", ""])(
  "a host that calls itself %j gets a certificate for its address alone",
  (name) => expect(servingNames(recipeCodec.create({}), { name, address: "192.0.2.4" })).toEqual(["192.0.2.4"]),
);

test("a kubelet's certificate holds only under its own CA and at its own address", async () => {
  const [own, other] = await Promise.all([createAuthority("own", "c"), createAuthority("other", "c")]);
  const pair = await issueServingPair(recipeCodec.create({}), own, { name: "w1", address: "fd00::4" }, 3600);
  const faultUnder = ({ certificate }, address) =>
    faultOf(new X509Certificate(pair.certificate), [new X509Certificate(certificate)], address);
  expect([faultUnder(own, "fd00::4"), faultUnder(own, "fd00::5"), faultUnder(other, "fd00::4")]).toEqual([
    undefined,
    "does not name fd00::5",
    "is not signed by the cluster's CA",
  ]);
});
