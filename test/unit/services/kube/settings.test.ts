import fc from "fast-check";
import { expect, test } from "vitest";
import { editsAtRisk, etcdEditsAtRisk } from "../../../../services/kube/kubeadm/check-manifests.js";
import { updateKubeletFlags } from "../../../../services/kube/kubeadm/kubelet-flags.js";
import { clusterSettings } from "../../../../services/kube/kubeadm/live-settings.js";
import { mergeChanges, mergeClusterSettings } from "../../../../services/kube/kubeadm/update-settings.js";

test("a merge makes the wanted changes, and keeps all others", () => {
  const leaves = (...keys) =>
    fc.record(Object.fromEntries(keys.map((key) => [key, fc.constantFrom(0, 1, "x", false, ["a"])])), {
      requiredKeys: [],
    });
  const document = fc
    .tuple(leaves("a", "b"), leaves("c", "d"))
    .map(([top, inner]) => ({ ...top, inner: { ...inner } }));
  const property = fc.property(document, document, document, (live, earlier, wanted) => {
    const merged = mergeChanges(live, earlier, wanted);
    for (const at of [({ a }) => a, ({ b }) => b, ({ inner }) => inner.c, ({ inner }) => inner.d])
      expect(at(merged)).toEqual(at(earlier) === at(wanted) ? at(live) : at(wanted));
    expect(mergeChanges(merged, earlier, wanted)).toEqual(merged);
  });
  fc.assert(property, { seed: 20_261_225, numRuns: 500 });
});

test.each([false, "x", ["a"], 0])("the setting %j goes when the file drops it", (value) => {
  expect(mergeChanges({ a: value, b: 1 }, { a: value }, {})).toEqual({ b: 1 });
});

test("kubeadm's settings keep their own version's form, their Kubernetes version and their certificate names", () => {
  const earlier = { kubernetesVersion: "v1.30.1", apiServer: { certSANs: ["a"], extraArgs: { old: "1" } } };
  const wanted = {
    kubernetesVersion: "v1.31.1",
    certificateValidityPeriod: "9h",
    apiServer: { certSANs: [], extraArgs: { v: "2" } },
  };
  const live = (version, extraArgs) => ({
    apiVersion: `kubeadm.k8s.io/${version}`,
    kubernetesVersion: "v1.30.1",
    apiServer: { certSANs: ["a", "b"], extraArgs },
  });
  expect(mergeClusterSettings(live("v1beta3", { old: "1", own: "1" }), earlier, wanted)).toEqual(
    live("v1beta3", { own: "1", v: "2" }),
  );
  const list = (...pairs) => pairs.map(([name, value]) => ({ name, value }));
  expect(
    mergeClusterSettings(live("v1beta4", list(["old", "1"], ["own", "1"], ["own", "2"])), earlier, wanted),
  ).toEqual(live("v1beta4", list(["own", "1"], ["own", "2"], ["v", "2"])));
});

test.each([
  [26, {}, {}, "--container-runtime=remote --node-ip=192.0.2.1 --v=2"],
  [27, {}, {}, "--node-ip=192.0.2.1 --v=2"],
  [27, { v: "2" }, { "node-labels": "a=$&", "node-ip": "x" }, "--node-ip=192.0.2.1 --node-labels=a=$&"],
])("the kubelet's flags for 1.%i, from %j to %j", (minor, earlier, wanted, flags) => {
  const file = (text) => `# kept\nKUBELET_KUBEADM_ARGS="${text}"\n`;
  expect(updateKubeletFlags(file("--container-runtime=remote --node-ip=192.0.2.1 --v=2"), minor, earlier, wanted)).toBe(
    file(flags),
  );
});

test("of a diff, only flags and volumes that the settings do not cover are at risk", () => {
  const diff = [
    ...["--- /etc/kubernetes/manifests/kube-apiserver.yaml", "+++ new manifest", "@@ -1,3 +1,2 @@"],
    ...[
      "-    slipway.io/renewed: at-1",
      "-    - --oidc-issuer-url=https://a",
      "-    - --event-ttl=1h",
      "-    - --moved=1",
      "+    - --moved=1",
    ],
    ...["-    - mountPath: /etc/keys", "-    - mountPath: /etc/audit", "     - --same=1"],
  ].join("\n");
  const apiServer = { extraArgs: [{ name: "event-ttl", value: "2h" }], extraVolumes: [{ mountPath: "/etc/audit" }] };
  expect(editsAtRisk(diff, { apiServer })).toEqual([
    "kube-apiserver: --oidc-issuer-url",
    "kube-apiserver: the volume at /etc/keys",
  ]);
});

test("a proxy that kubeadm once copied into the static pods is at risk until extraEnvs has it", () => {
  const diffOf = (pod: string, ...names: string[]): string =>
    [
      `--- /etc/kubernetes/manifests/${pod}.yaml`,
      "-    env:",
      ...names.map((name) => `-    - name: ${name}\n-      value: secret`),
      "",
    ].join("\n");
  const names = ["https_proxy", "HTTPS_PROXY", "no_proxy"];
  const diff = diffOf("kube-apiserver", ...names) + diffOf("kube-scheduler", ...names);
  const keeping = (...kept: string[]) => ({ apiServer: { extraEnvs: kept.map((name) => ({ name, value: "x" })) } });
  expect(editsAtRisk(diff, {})).toEqual([
    "kube-apiserver: the variable HTTPS_PROXY",
    "kube-apiserver: the variable NO_PROXY",
  ]);
  expect(editsAtRisk(diff, keeping("HTTPS_PROXY"))).toEqual(["kube-apiserver: the variable NO_PROXY"]);
  expect(editsAtRisk(diff, keeping("HTTPS_PROXY", "NO_PROXY"))).toEqual([]);
  expect(editsAtRisk(diffOf("kube-apiserver", "no_proxy"), {})).toEqual([]);
});

test("of etcd's static pod, only flags and volumes that neither kubeadm nor the settings give are at risk", () => {
  const manifest = [
    ...["--data-dir=/data/etcd", "--heartbeat-interval=250", "'--quota-backend-bytes=1'"].map(
      (flag) => `    - ${flag}`,
    ),
    ...["/data/etcd", "/etc/kubernetes/pki/etcd", "/backups"].map((path) => `    - mountPath: ${path}`),
  ].join("\n");
  const local = { dataDir: "/data/etcd", extraArgs: [{ name: "heartbeat-interval", value: "250" }] };
  expect(etcdEditsAtRisk(manifest, [{ etcd: { local } }])).toEqual([
    "etcd: --quota-backend-bytes",
    "etcd: the volume at /backups",
  ]);
});

test("settings that were spoilt by hand are refused with their place and a way to mend them", async () => {
  const data = { ClusterConfiguration: "apiServer:\n  extraArgs: []\n  extraArgs: []\n" };
  await expect(clusterSettings({ core: { readNamespacedConfigMap: async () => ({ data }) } })).rejects.toMatchObject({
    problems: [
      {
        code: "CLUSTER_SETTINGS_UNREADABLE",
        message: expect.stringMatching(/ConfigMap kubeadm-config is not valid YAML: .* at line 3, column 3$/),
        next: "correct it with `kubectl -n kube-system edit configmap kubeadm-config`",
      },
    ],
  });
});
