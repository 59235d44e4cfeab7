import fc from "fast-check";
import { expect, test } from "vitest";
import { hostsIn, unpinArguments } from "../../../../lib/cluster/pinned-arguments.js";
import { hostPort } from "../../../../lib/network.js";
import { editsAtRisk } from "../../../../services/kube/kubeadm/check-manifests.js";

const FIRST = { address: "192.0.2.1", name: "first" };
const BOTH = ["192.0.2.1", "192.0.2.2"];

test("the hosts of any list of URLs are found, with or without names before them", () => {
  const host = fc.oneof(fc.ipV4(), fc.ipV6(), fc.domain());
  const property = fc.property(fc.array(host), fc.constantFrom("", "member=", "/events#"), (hosts, prefix) => {
    expect(hostsIn(hosts.map((each) => `${prefix}https://${hostPort(each, 2379)}`).join())).toEqual(hosts);
    expect(hosts.flatMap(hostsIn)).toEqual(hosts);
  });
  fc.assert(property, { seed: 1 });
});

const asMap = (entries: Record<string, string>) => entries;
const asList = (entries: Record<string, string>) => Object.entries(entries).map(([name, value]) => ({ name, value }));

test.each([asMap, asList])("arguments that name a master go, and all others stay (%o)", (form) => {
  const kept = { "oidc-issuer-url": "https://192.0.2.1", "bind-address": "0.0.0.0" };
  const original = {
    apiServer: { extraArgs: form({ ...kept, "etcd-servers": "https://192.0.2.9:2379", "advertise-address": BOTH[0] }) },
    scheduler: { extraArgs: form({ "bind-address": "192.0.2.10" }) },
    etcd: { local: { extraArgs: form({ name: "first", "initial-cluster": "first=https://192.0.2.1:2380" }) } },
  };
  const { settings, dropped } = unpinArguments(original, [FIRST], BOTH);
  expect(settings).toEqual({
    ...original,
    apiServer: { extraArgs: form(kept) },
    etcd: { local: { extraArgs: form({}) } },
  });
  expect(dropped).toHaveLength(4);
  expect(unpinArguments(original, [FIRST], [FIRST.address]).dropped).toEqual(["apiServer.extraArgs.etcd-servers"]);
});

test("etcd-servers stays with an external etcd", () => {
  const settings = { apiServer: { extraArgs: { "etcd-servers": "https://192.0.2.1:2379" } }, etcd: { external: {} } };
  expect(unpinArguments(settings, [FIRST], BOTH)).toEqual({ settings, dropped: [] });
});

test("an upgrade does not take the etcd-servers that a running API server still has for an edit by hand", () => {
  const diff = `--- /etc/kubernetes/manifests/kube-apiserver.yaml
+++ new manifest
-    - --etcd-servers=https://192.0.2.1:2379
+    - --etcd-servers=https://127.0.0.1:2379
-    - --event-ttl=2h
`;
  expect(editsAtRisk(diff, {})).toEqual(["kube-apiserver: --event-ttl"]);
});
