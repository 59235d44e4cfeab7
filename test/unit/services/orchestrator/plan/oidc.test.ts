import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { documentOf } from "../../../../../lib/cluster/kubeadm-settings.js";
import { compareOidcBindings, OIDC_CA_FILE } from "../../../../../lib/cluster/oidc.js";
import { parseClusterfile } from "../../../../../lib/clusterfile/parse-clusterfile.js";
import { renderClusterfile } from "../../../../../services/orchestrator/cluster/export/render-clusterfile.js";
import { withOidcFlags } from "../../../../../services/orchestrator/cluster/recipe/resolve-oidc.js";
import { problemsOf, recipeOf, stream } from "../recipe/stand-in-image.js";
import { CA, masters } from "./model-cluster.js";
import { installed, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

const PROVIDER = { issuer: "https://login.example.com/staff", clientId: "0123" };
const ADMINS = { group: "platform", role: "cluster-admin" };
const parseText = (text) => parseClusterfile("Clusterfile", Buffer.from(text));
function parse(oidc) {
  const spec = { image: "k:1", hosts: [{ ips: ["192.0.2.1"], roles: ["master"] }], api: { oidc } };
  return parseText(stream({ kind: "Cluster", metadata: { name: "c" }, spec }));
}
const withArguments = (extraArgs) => ({ kind: "ClusterConfiguration", apiServer: { extraArgs } });

describe("spec.api.oidc", () => {
  test("becomes flags with prefixes, beside the file's own", async () => {
    const recipe = await recipeOf({ cluster: { api: { oidc: PROVIDER } }, documents: [withArguments({ v: "2" })] });
    expect(documentOf(recipe, "ClusterConfiguration").apiServer.extraArgs).toMatchObject({
      ...{ v: "2", "oidc-issuer-url": PROVIDER.issuer, "oidc-client-id": "0123", "oidc-username-claim": "sub" },
      ...{ "oidc-username-prefix": "oidc:", "oidc-groups-claim": "groups", "oidc-groups-prefix": "oidc:" },
    });
  });

  test.each(["oidc-client-id", "authentication-config"])("is refused beside the flag %s", async (flag) => {
    const input = { cluster: { api: { oidc: PROVIDER } }, documents: [withArguments({ [flag]: "x" })] };
    expect(await problemsOf(input)).toMatchObject([{ code: "INVALID_OIDC" }]);
  });

  test("survives an export, and takes only the certificates of a PEM text", () => {
    const ca = `${CA}-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n`;
    const bindings = [ADMINS, { user: "007", role: "view", namespace: "shop" }];
    const { spec } = parse({ ...PROVIDER, ca, bindings, requiredClaim: "hd=a", signingAlgorithms: ["ES256"] });
    expect(spec.api.oidc.ca).toBe(CA);
    expect(parseText(renderClusterfile(spec, [])).spec.api).toEqual(spec.api);
  });

  test.each([
    { issuer: "http://login.example.com" },
    { issuer: "https://ann:s3cret@login.example.com" },
    { issuer: "https://login.example.com/.well-known/openid-configuration" },
    { clientId: null },
    { clientId: "$(HOME)" },
    { groupsPrefix: "" },
    { usernamePrefix: "-" },
    { groupPrefix: "staff:" },
    { ca: "ca.crt" },
    { signingAlgorithms: ["HS256"] },
    { requiredClaim: "hd" },
    { bindings: [{ role: "view" }] },
    { bindings: [{ ...ADMINS, user: "ann" }] },
    { bindings: [{ ...ADMINS, namespace: null }] },
    { bindings: [{ ...ADMINS, namespaces: ["shop"] }] },
  ])("%j is an error", (fields) => {
    expect(parse({ ...PROVIDER, ...fields }).problems).toMatchObject([
      { message: expect.stringMatching(/^spec\.api\.oidc(?!.*s3cret)/) },
    ]);
  });

  test("no accepted prefix lets a provider name a group that has rights already", () => {
    const reserved = fc.constantFrom("system:masters", "kubeadm:cluster-admins", "slipway:0123456789abcdef");
    const isRefused = (name, length) => parse({ ...PROVIDER, groupsPrefix: name.slice(0, length) }).problems.length > 0;
    fc.assert(fc.property(reserved, fc.nat(24), isRefused), { seed: 1, numRuns: 40 });
  });
});

describe("the plan for a provider", () => {
  // A real certificate would be another in each run, and so would the recorded plans.
  function give(model, { ca = "", ...fields }) {
    const oidc = { ...parse(fields).spec.api.oidc, ca };
    model.recipe = withOidcFlags({ ...model.recipe, api: { virtualIp: "", oidc } });
  }
  function report(model, oidcBindings) {
    const observe = model.observeCluster.bind(model);
    model.observeCluster = () => ({ ...observe(), oidcBindings });
  }

  test.each(["sha256:1", "sha256:2"])("writes the CA before any API server names it, on the image %s", (digest) => {
    const model = installed();
    model.recipe.imageDigest = digest;
    give(model, { ...PROVIDER, ca: "a CA", bindings: [ADMINS] });
    const { plan } = model.plan(USUAL);
    expect(plan.stages[0]).toMatchObject({ phase: "host-settings", inputs: { configs: OIDC_CA_FILE } });
    expect(stepsOf(plan).filter((step) => /^(host-settings|upgrade-|grant|drain)(?!check)/.test(step))).toEqual([
      "host-settings 1 2 3",
      ...[1, 2, 3].map((number) => `upgrade-control-plane ${number}`),
      "grant-roles",
    ]);
    expect(plan.changes).toContainEqual(expect.objectContaining({ detail: `${OIDC_CA_FILE}; restarts nothing` }));
  });

  test("is refused if an unfinished install began without it", () => {
    const model = installed();
    model.state = undefined;
    give(model, PROVIDER);
    expect(verdictOf(() => model.plan(USUAL))).toEqual(["REFUSED", "INVALID_OIDC"]);
  });

  test("adds no master that would lack the CA that the cluster's flags name", () => {
    const model = installed();
    const without = { ...model.recipe };
    give(model, { ...PROVIDER, ca: "a CA" });
    model.apply(USUAL);
    const live = {
      ...JSON.parse(model.observeCluster().clusterConfiguration),
      ...documentOf(model.recipe, "ClusterConfiguration"),
    };
    const observe = model.observeCluster.bind(model);
    model.observeCluster = () => ({ ...observe(), clusterConfiguration: JSON.stringify(live) });
    const scaleUp = () => model.plan(masters(6), { workflow: "scale-up", exact: false });
    expect(verdictOf(scaleUp)).toBeUndefined();
    model.recipe = without;
    expect(verdictOf(scaleUp)).toEqual(["REFUSED", "INVALID_OIDC"]);
  });

  test("replaces a binding that was edited, and changes nothing else", () => {
    const model = installed();
    give(model, { ...PROVIDER, bindings: [ADMINS, ADMINS] });
    model.apply(USUAL);
    const bindings = compareOidcBindings(model.recipe, []).missing;
    report(model, bindings);
    expect(stepsOf(model.plan(USUAL).plan)).toEqual([]);
    bindings[0].subjects.push({ kind: "User", name: "mallory" });
    expect(stepsOf(model.plan(USUAL).plan)).toEqual(["revoke-roles", "grant-roles"]);
  });
});
