import { failed } from "../../../lib/errors/slipway-error.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import { connectByKubeconfig, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import type { MachineApi } from "./machine-api.js";

export const clusterApi: MachineApi = {
  provider: "cluster-api",
  group: "cluster.x-k8s.io",
  version: "v1beta2",
  kind: "MachineDeployment",
  plural: "machinedeployments",
  namespace: undefined,
  nameLabel: "cluster.x-k8s.io/deployment-name",
  clusterOf: ({ metadata, spec }) => `${metadata.namespace}/${spec?.clusterName}`,
  isSource: () => true,
  labelsFor: ({ spec }) => ({ "cluster.x-k8s.io/cluster-name": spec?.clusterName ?? "" }),
  async workloadApi(api, cluster): Promise<KubernetesApi> {
    const [namespace = "", name] = cluster.split("/");
    const secret = await unlessStatus(
      NOT_FOUND,
      api.core.readNamespacedSecret({ namespace, name: `${name}-kubeconfig` }),
    );
    if (secret) return connectByKubeconfig(Buffer.from(secret.data?.value ?? "", "base64").toString());
    const message = `the Cluster ${cluster} has no Secret ${name}-kubeconfig, so its Nodes cannot be seen`;
    throw failed({ code: "WORKLOAD_UNREACHABLE", message, next: "wait until its control plane is up" });
  },
};
