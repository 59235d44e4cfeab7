import { cgroupV1Support } from "../../../lib/cluster/kubeadm-settings.js";
import type { Recipe } from "../../../lib/contracts/types.js";
import { runsK0s } from "../../../lib/hosts/container-runtimes.js";
import { factsOf, type SeenHost } from "../observe/observed.js";
import type { Findings } from "./findings.js";

/** No waiver helps a kubelet that will not start, and in an upgrade it would fail after the control plane had moved. */
export function checkCgroupVersion(recipe: Recipe, host: SeenHost, findings: Findings): void {
  if (factsOf(host)?.cgroupVersion !== 1 || cgroupV1Support(recipe) !== "none") return;
  const fault = {
    check: "cgroups",
    code: "CGROUPS_UNFIT",
    host: host.address,
    message: `it has cgroup v1, on which the kubelet of Kubernetes ${recipe.kubernetesVersion} does not start`,
    next: "boot it with systemd.unified_cgroup_hierarchy=1",
  };
  // k0s has the kubelet's settings in a worker profile, which Slipway does not read.
  if (runsK0s(recipe)) findings.unfit(fault);
  else {
    const next = `${fault.next}, or set failCgroupV1: false in a KubeletConfiguration document; a waiver is not enough`;
    findings.badInput({ ...fault, next });
  }
}
