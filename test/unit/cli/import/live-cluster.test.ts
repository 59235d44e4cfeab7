import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { importLiveCluster } from "../../../../cli/import/live-cluster.js";

const taint = (key, value = "") => ({ key, value, effect: "NoSchedule", remove: false });
const node = (name, address, more) => ({
  name,
  address,
  controlPlane: false,
  labels: {},
  taints: [],
  containerRuntime: "containerd",
  ...more,
});

function importOf(settings, more = {}) {
  const nodes = [
    node("w", "192.0.2.2", {
      labels: { "kubernetes.io/os": "linux", "topology.kubernetes.io/zone": "a", disk: "" },
      taints: [taint("node.kubernetes.io/unschedulable"), taint("gpu", "yes")],
    }),
    node("m", "192.0.2.1", { controlPlane: true, taints: [taint("node-role.kubernetes.io/control-plane")] }),
    node("open", "192.0.2.3", { controlPlane: true }),
  ];
  const seen = { nodes, node: "m", kubernetesVersion: "v1.30.3", cgroupDriver: "systemd", ...more };
  const terms = { name: "quay", master: "198.51.100.1", login: () => ({ user: "ops" }) };
  const { clusterfile } = importLiveCluster({ ...seen, clusterConfiguration: JSON.stringify(settings) }, terms);
  return parseAllDocuments(clusterfile).map((document) => document.toJS());
}

test("each Node is listed with what its owner gave it, and the master that was read keeps its outer address", () => {
  expect(importOf({})[0].spec.hosts).toEqual([
    { ips: ["198.51.100.1"], privateIps: ["192.0.2.1"], roles: ["master"] },
    { ips: ["192.0.2.3"], roles: ["master", "node"] },
    {
      ips: ["192.0.2.2"],
      roles: ["node"],
      labels: { "topology.kubernetes.io/zone": "a", disk: "" },
      taints: ["gpu=yes:NoSchedule"],
    },
  ]);
});

test.each([
  ["lb.example.com:6443", "lb.example.com:6443"],
  ["192.0.2.1:6443", undefined],
  ["localhost:6443", undefined],
  ["apiserver.cluster.local:6443", undefined],
])("the endpoint %s is written as %s", (controlPlaneEndpoint, written) => {
  expect(importOf({ controlPlaneEndpoint, clusterName: "c" })[1].controlPlaneEndpoint).toBe(written);
});

test("the cgroup driver and the earlier registry carry over, and no secret or master's address does", () => {
  const extraArgs = [
    { name: "advertise-address", value: "192.0.2.1" },
    { name: "oidc-client-secret", value: "s3cret" },
  ];
  const predecessor = { tool: "sealos", registryName: "sealos.hub", registryHasLogin: true };
  const [{ spec }, { apiServer }] = importOf({ apiServer: { extraArgs } }, { cgroupDriver: "cgroupfs", predecessor });
  expect(spec).toMatchObject({
    env: ["CgroupDriver=cgroupfs"],
    registry: { localRegistry: { domain: "sealos.hub", passwordEnv: "REGISTRY_PASSWORD" } },
  });
  expect(apiServer.extraArgs).toEqual([{ name: "oidc-client-secret", value: "((SECRET))" }]);
});
