import { cgroupV1Support } from "../cluster/kubeadm-settings.js";
import { WAIVABLE_CHECKS, type WaivableCheck, waivableNames } from "../hosts/preflight.js";
import { INPUTS } from "./inputs.js";
import type { Step } from "./step.js";

export function waivedIn({ command }: Step): WaivableCheck[] {
  const names = (command.inputs[INPUTS.waivedChecks] ?? "").split(",");
  return waivableNames.filter((name) => names.includes(name));
}

/** kubeadm's names for the checks that it must ignore. Its check of cgroup v1 does not look at the kubelet's setting. */
export function ignoredByKubeadm(step: Step): string[] {
  const implied: WaivableCheck[] = cgroupV1Support(step.recipe) === "by-setting" ? ["cgroups"] : [];
  return [...new Set([...waivedIn(step), ...implied])].flatMap((check) => WAIVABLE_CHECKS[check]);
}
