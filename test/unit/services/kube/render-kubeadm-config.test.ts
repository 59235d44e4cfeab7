import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { recipeCodec } from "../../../../lib/contracts/codecs.js";
import {
  renderInitConfig,
  renderPromotionConfig,
  renderRegistrationConfig,
} from "../../../../services/kube/kubeadm/render-kubeadm-config.js";

function clusterConfiguration(kubernetesVersion, given) {
  const recipe = recipeCodec.create({
    cluster: "c",
    kubernetesVersion,
    hasOptionalScripts: true,
    certificateLifetimeSeconds: 3600,
    registry: { domain: "hub.example", port: 5443 },
    kubeadmDocuments: { ClusterConfiguration: JSON.stringify(given) },
  });
  const text = renderInitConfig(recipe, { name: "m1", address: "192.0.2.1", criSocket: "unix:///s" }, "token");
  return parseAllDocuments(text, { version: "1.1" })[1].toJS();
}

test.each([
  ["v1.30.3", "v1beta3", { profiling: "off" }],
  ["v1.31.4", "v1beta4", [{ name: "profiling", value: "off" }]],
])("%s gets its arguments as %s wants them", (version, apiVersion, extraArgs) => {
  expect(clusterConfiguration(version, { scheduler: { extraArgs: { profiling: "off" } } })).toMatchObject({
    apiVersion: `kubeadm.k8s.io/${apiVersion}`,
    scheduler: { extraArgs },
  });
});

test("sealer's default addresses follow the cluster, and a user's own stay", () => {
  const sealers = { controlPlaneEndpoint: "apiserver.cluster.local:6443", imageRepository: "sea.hub:5000" };
  expect(clusterConfiguration("v1.34.3", sealers)).toMatchObject({
    controlPlaneEndpoint: "apiserver.cluster.local:7443",
    imageRepository: "hub.example:5443",
  });
  const own = { controlPlaneEndpoint: "api.example:443", imageRepository: "mirror.example/k8s" };
  expect(clusterConfiguration("v1.34.3", own)).toMatchObject(own);
});

test("kubeadm is told the certificates' lifetime only where it can read it", () => {
  const signing = "cluster-signing-duration";
  expect(clusterConfiguration("v1.31.4", {})).toMatchObject({
    certificateValidityPeriod: "3600s",
    caCertificateValidityPeriod: "3153600000s",
    controllerManager: { extraArgs: [{ name: signing, value: "3600s" }] },
  });
  const older = clusterConfiguration("v1.30.3", {
    certificateValidityPeriod: "1h",
    controllerManager: { extraArgs: { [signing]: "2h" } },
  });
  expect([older.certificateValidityPeriod, older.controllerManager.extraArgs]).toEqual([
    undefined,
    { [signing]: "2h" },
  ]);
});

test.each([
  [{}, [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }], []],
  [{ nodeRegistration: { taints: [] }, skipPhases: ["check-etcd", "preflight"] }, [], ["check-etcd"]],
])("the halves of a master's join keep the user's %j", (given, taints, skipped) => {
  const kubeadmDocuments = { JoinConfiguration: JSON.stringify(given) };
  const recipe = recipeCodec.create({ kubernetesVersion: "v1.34.3", kubeadmDocuments });
  const [first, second] = [renderRegistrationConfig, renderPromotionConfig].map((render) =>
    parseAllDocuments(render(recipe, { name: "m2", address: "192.0.2.2" }, "token"))[0].toJS(),
  );
  expect(first).toMatchObject({ nodeRegistration: { taints }, skipPhases: [...skipped, "preflight"] });
  expect(first.controlPlane).toBeUndefined();
  expect(second.skipPhases).toEqual([...skipped, "preflight", "kubelet-start"]);
  expect(second.controlPlane.localAPIEndpoint.advertiseAddress).toBe("192.0.2.2");
});

test("an API server ends promptly where it knows how, unless the user says otherwise", () => {
  const flag = "shutdown-send-retry-after";
  const argumentsOf = (version, extraArgs) =>
    clusterConfiguration(version, { apiServer: { extraArgs } }).apiServer.extraArgs;
  expect(argumentsOf("v1.22.15", { v: "2" })).toEqual({ v: "2" });
  expect(argumentsOf("v1.23.6", { v: "2" })).toEqual({ v: "2", [flag]: "true" });
  expect(argumentsOf("v1.30.3", { [flag]: "false" })).toEqual({ [flag]: "false" });
});
