import { expect, test } from "vitest";
import { policyOf } from "../../../../lib/cluster/rollout-policy.js";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { selfContained } from "../../../../lib/config/kubeconfig.js";

const read = (lines) =>
  parseClusterfile(
    "f",
    Buffer.from(
      `kind: Cluster\nmetadata: {name: c}\nspec:\n  image: k\n  hosts: [{ips: [192.0.2.1], roles: [master]}]\n  ${lines}`,
    ),
  );

test("omitted settings get their defaults, nothing is forced, and a request overrides field by field", () => {
  const { policy } = read("drain: {timeout: 1h30m}").spec;
  expect(policy).toMatchObject({
    maxUnavailable: "1",
    drain: { timeoutSeconds: 5400, force: [], expectedSeconds: 480 },
    surge: { timeoutSeconds: 1800, onTimeout: "stop" },
  });
  expect(policy.drain.budgetTimeoutSeconds).toBeUndefined();
  const request = { drain: { timeoutSeconds: 0, force: ["delete-pods"], budgetTimeoutSeconds: 0 } };
  expect(policyOf(policy, request).drain).toMatchObject({
    timeoutSeconds: 5400,
    force: ["delete-pods"],
    budgetTimeoutSeconds: 0,
  });
});

test.each([
  ...["0", "101%", "two", "-1", "1.5"].map((value) => `upgrade: {maxUnavailable: ${value}}`),
  ...["45", "0", "3d"].map((value) => `drain: {timeout: ${value}}`),
  "drain: {force: [delete-pods]}",
  "drain: {timeout: 1m, force: [delete-pod]}",
  "drain: {budgetTimeout: 1h}",
  "drain: {ignoredNamespaces: ['(']}",
  "surge: {provider: aws}",
  "surge: {onTimeout: ignore}",
  "surge: {cluster: east}",
])("%s is refused with its line", (lines) => {
  expect(read(lines).problems).toMatchObject([{ code: "INVALID_POLICY", line: 6 }]);
});

test("a mistyped protection is an error, and a bad time is reported once", () => {
  expect(read("drain: {ignoredNamespace: [db]}").problems).toMatchObject([{ code: "UNKNOWN_FIELD" }]);
  expect(read("drain: {timeout: 45, force: [delete-pods]}").problems).toHaveLength(1);
});

const kubeconfig = (user) =>
  JSON.stringify({
    "current-context": "b",
    contexts: [{ name: "b", context: { cluster: "east", user: "me" } }],
    clusters: [{ name: "east", cluster: { server: "https://192.0.2.1" } }],
    users: [
      { name: "another", user: { token: "s3cret" } },
      { name: "me", user },
    ],
  });

test("a client inlines a kubeconfig's files, and sends the current context alone", () => {
  const { text } = selfContained(kubeconfig({ tokenFile: "t", "client-key": "k" }), (path) => `${path}\n`);
  expect(JSON.parse(text).users).toEqual([{ name: "own", user: { token: "t", "client-key-data": btoa("k\n") } }]);
});

test.each([
  kubeconfig({ tokenFile: "t" }),
  kubeconfig({ exec: { command: "x" } }),
  kubeconfig({ "auth-provider": {} }),
  "token: 's3cret",
  "{}",
])("a server opens no file and runs no program (%#)", (text) => {
  expect(() => selfContained(text)).toThrow(/^the kubeconfig (?!.*s3cret)/);
});

test("a login that runs a program is refused with the way to make a token", () => {
  for (const login of [{ exec: { command: "aws" } }, { "auth-provider": { name: "oidc" } }])
    expect(() => selfContained(kubeconfig(login))).toThrow(
      expect.objectContaining({
        problems: [expect.objectContaining({ next: expect.stringContaining("create token") })],
      }),
    );
});
