import picomatch from "picomatch";
import type { MachineApi } from "./machine-api.js";

export const openshift: MachineApi = {
  provider: "openshift",
  group: "machine.openshift.io",
  version: "v1beta1",
  kind: "MachineSet",
  plural: "machinesets",
  namespace: "openshift-machine-api",
  nameLabel: "machine.openshift.io/cluster-api-machineset",
  clusterOf: () => "",
  isSource({ metadata }, { extraPools }): boolean {
    const pool = metadata.labels?.["hive.openshift.io/machine-pool"];
    return Boolean(pool && picomatch.isMatch(pool, ["worker", ...extraPools.filter(Boolean)]));
  },
  labelsFor: () => ({ "upgrade.managed.openshift.io": "true" }),
  workloadApi: async (api) => api,
};
