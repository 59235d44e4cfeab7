import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import {
  AUDIT_POLICY_FILE,
  apiServerFlagsOf,
  hardeningFiles,
  signsKubelets,
} from "../../../../../lib/cluster/hardening.js";
import { documentOf } from "../../../../../lib/cluster/kubeadm-settings.js";
import { profileOf, SECURITY_PROFILES } from "../../../../../lib/cluster/security-profile.js";
import { parseClusterfile } from "../../../../../lib/clusterfile/parse-clusterfile.js";
import { recipeCodec } from "../../../../../lib/contracts/codecs.js";
import { mistakesInRecipe } from "../../../../../services/orchestrator/cluster/check-values.js";
import { withProfile } from "../../../../../services/orchestrator/cluster/recipe/with-profile.js";
import { seeded } from "../../../../support/seeded.js";
import { OPTIONAL, problemsOf, recipeOf, stream, VERSION } from "./stand-in-image.js";

const MASTER = { roles: ["master"] };
const under = (profile, documents = [], { version = "v1.34.3", ...cluster } = {}) =>
  recipeOf({ cluster: { security: { profile }, ...cluster }, documents, labels: { [VERSION]: version } });
const withFlags = (extraArgs) => [{ kind: "ClusterConfiguration", apiServer: { extraArgs } }];
const volumesOf = (recipe) => documentOf(recipe, "ClusterConfiguration").apiServer.extraVolumes.map(({ name }) => name);

test.each([
  [{ profile: "hardend" }, "INVALID_SECURITY_PROFILE"],
  [{ profil: "hardened" }, "UNKNOWN_FIELD"],
  ["hardened", "WRONG_TYPE"],
])("security: %j is refused", (security, code) => {
  const spec = { image: "k:1", hosts: [{ ips: ["192.0.2.1"], roles: ["master"] }], security };
  const text = stream({ kind: "Cluster", metadata: { name: "c" }, spec });
  expect(parseClusterfile("Clusterfile", Buffer.from(text)).problems).toMatchObject([{ code }]);
});

test("with no line in the file, only a Slipway image is hardened", async () => {
  const own = await recipeOf({ labels: { [OPTIONAL]: "v1" }, files: { "scripts/init-proxy.sh": "" } });
  expect([own, await recipeOf({})].map(profileOf)).toEqual(["hardened", "none"]);
});

test("a profile is refused on k0s", async () => {
  const labels = { "cluster.alpha.sealer.io/cluster-runtime-type": "k0s" };
  const problems = await problemsOf({ cluster: { security: { profile: "hardened" } }, labels });
  expect(problems).toMatchObject([{ code: "NOT_FOR_K0S" }]);
});

test("a recipe depends only on its last profile, whichever it had before", async () => {
  const random = seeded("profiles");
  const documents = withFlags({ profiling: "true", "feature-gates": "Mine=true" });
  for (const version of ["v1.22.4", "v1.25.3", "v1.34.3"]) {
    let recipe = await under("none", documents, { version });
    for (let turn = 0; turn < 6; turn++) {
      const profile = random.pick([...SECURITY_PROFILES]);
      recipe = withProfile(recipe, profile);
      expect(profileOf(recipe)).toBe(profile);
      expect(recipeCodec.encode(recipe)).toEqual(recipeCodec.encode(await under(profile, documents, { version })));
      expect(mistakesInRecipe({ hosts: [] }, recipe, "")).toEqual([]);
    }
  }
});

test("no rule of the audit policy logs an object's content, and the first records every use of a Secret", async () => {
  const { rules } = parse(hardeningFiles(await under("hardened"), MASTER)[AUDIT_POLICY_FILE]);
  expect(new Set(rules.map(({ level }) => level))).toEqual(new Set(["None", "Metadata"]));
  expect(rules[0]).toEqual({
    level: "Metadata",
    resources: [{ group: "", resources: expect.arrayContaining(["secrets"]) }],
  });
});

describe("the file's own settings win", () => {
  test("over single flags and fields, also where a flag is repeated", async () => {
    const repeated = ["a", "b"].map((value) => ({ name: "service-account-issuer", value }));
    const kubelet = { kind: "KubeletConfiguration", podPidsLimit: -1 };
    const recipe = await under("restricted", [
      ...withFlags([...repeated, { name: "profiling", value: "true" }]),
      kubelet,
    ]);
    expect(apiServerFlagsOf(recipe)).toMatchObject({ profiling: "true", "audit-log-maxage": "30" });
    expect(documentOf(recipe, "KubeletConfiguration")).toMatchObject({ podPidsLimit: -1, seccompDefault: true });
  });

  test("over the audit policy and the log's place", async () => {
    const recipe = await under("hardened", withFlags({ "audit-policy-file": "/own.yaml", "audit-log-path": "-" }));
    expect(apiServerFlagsOf(recipe)).toMatchObject({ "audit-policy-file": "/own.yaml", "audit-log-path": "-" });
    expect(volumesOf(recipe)).toEqual(["slipway-hardened"]);
    expect(Object.keys(hardeningFiles(recipe, MASTER))).not.toContain(AUDIT_POLICY_FILE);
    const webhook = await under(
      "hardened",
      withFlags({ "audit-policy-file": "/p", "audit-webhook-config-file": "/w" }),
    );
    expect(apiServerFlagsOf(webhook)).not.toHaveProperty("audit-log-path");
  });

  test.each([
    [[{ kind: "KubeletConfiguration", serverTLSBootstrap: true }], {}],
    [[], { hostConfig: { kubelet: { tlsCertFile: "/own.crt", tlsPrivateKeyFile: "/own.key" } } }],
  ])("over the kubelets' certificates (%#)", async (documents, cluster) => {
    const recipe = await under("hardened", documents, cluster);
    expect(signsKubelets(recipe)).toBe(false);
    expect(apiServerFlagsOf(recipe)).not.toHaveProperty("kubelet-certificate-authority");
  });
});

test.each([
  ["v1.22.4", "v1alpha1", "Mine=true,PodSecurity=true"],
  ["v1.24.3", "v1beta1", "Mine=true"],
  ["v1.25.3", "v1", "Mine=true"],
])("Pod Security on %s has a configuration of %s", async (version, apiVersion, gates) => {
  const recipe = await under("restricted", withFlags({ "feature-gates": "Mine=true" }), { version });
  const flags = apiServerFlagsOf(recipe);
  const [{ configuration }] = parse(hardeningFiles(recipe, MASTER)[flags["admission-control-config-file"]]).plugins;
  expect(configuration.apiVersion).toBe(`pod-security.admission.config.k8s.io/${apiVersion}`);
  expect(flags["feature-gates"]).toBe(gates);
});
