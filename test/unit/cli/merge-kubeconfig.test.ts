import { expect, test } from "vitest";
import { parse } from "yaml";
import { mergedKubeconfig } from "../../../cli/kubeconfig/merge-kubeconfig.js";
import { createAuthority } from "../../../lib/cluster/issue-certificate.js";

const name = "slipway-c";
const own = (authority, key) => ({
  "current-context": name,
  contexts: [{ name, context: { cluster: name, user: name } }],
  clusters: [{ name, cluster: { server: "https://a", "certificate-authority-data": authority } }],
  users: [{ name, user: { "client-key-data": key } }],
});

test("a new credential replaces the old one, and the user's namespace and comments stay", () => {
  const first = mergedKubeconfig("", own("ca", "old")).text.replace(
    `user: ${name}`,
    `user: ${name}\n      namespace: mine # why`,
  );
  const { text, context } = mergedKubeconfig(first, own("ca", "new"));
  expect([text, context]).toEqual([first.replace("old", "new"), name]);
  expect(parse(text)["current-context"]).toBe(name);
});

test("a cluster keeps its context through the stages of its CA's rotation", async () => {
  const [old, next] = [
    (await createAuthority("old", "c")).certificate,
    (await createAuthority("new", "c")).certificate,
  ];
  let text = "";
  for (const bundle of [old, next + old, next]) ({ text } = mergedKubeconfig(text, own(btoa(bundle), "key")));
  expect(parse(text).clusters).toEqual(own(btoa(next), "key").clusters);
});

test("another cluster of the same name gets a context of its own, and does not become the current one", () => {
  const first = mergedKubeconfig("", own("ca", "one")).text;
  const { text, context } = mergedKubeconfig(first, own("other", "two"));
  expect(context).toBe(`${name}-2`);
  expect(parse(text)).toMatchObject({ "current-context": name, users: [own("", "one").users[0], { name: context }] });
  expect(mergedKubeconfig(text, own("other", "three")).context).toBe(context);
});

test.each(["clusters: null\nusers: []\ncontexts:\n", '{"kind": "Config", "users": []}'])(
  "%j takes a context",
  (text) => {
    expect(parse(mergedKubeconfig(text, own("ca", "k")).text)).toMatchObject(own("ca", "k"));
  },
);

test.each(["kind: Cluster", "just text", "a: [", "users: 3"])("%j is no kubeconfig", (text) => {
  expect(() => mergedKubeconfig(text, own("ca", "k"))).toThrow("not a kubeconfig");
});
