import { show } from "../../../lib/clusterfile/report.js";
import type { ClusterSpec, Recipe } from "../../../lib/contracts/types.js";
import type { Findings } from "../../../lib/rootfs/findings.js";
import type { Extension } from "./read-extension.js";
import type { RootfsDraft } from "./rootfs-draft.js";

type Labels = Record<string, string>;
type Abilities = Pick<Recipe, "containerRuntime" | "hasOptionalScripts">;

const CLUSTER_RUNTIME_LABEL = "cluster.alpha.sealer.io/cluster-runtime-type";
const CONTAINER_RUNTIME_LABEL = "cluster.alpha.sealer.io/container-runtime-type";
const OPTIONAL_SCRIPTS_LABEL = "slipway.io/optional-scripts";

/** False once reported. Other faults of such an image would be noise. */
export function installsKubeadm(extension: Extension, labels: Labels, findings: Findings): boolean {
  if (extension.type && extension.type !== "kube-installer") {
    findings.error({
      code: "UNSUPPORTED_IMAGE_TYPE",
      message: `the image is of type ${show(extension.type)}; only kube-installer images are supported yet`,
      next: "build its apps into an image that installs Kubernetes, and name that one",
    });
    return false;
  }
  const runtime = labels[CLUSTER_RUNTIME_LABEL] || "kubernetes";
  if (runtime === "kubernetes") return true;
  findings.error({
    code: "UNSUPPORTED_CLUSTER_RUNTIME",
    message: `the image installs ${show(runtime)}, which is not supported yet`,
    next: "use an image that installs Kubernetes with kubeadm",
  });
  return false;
}

/** What the image will be asked to do, after checking that it has the scripts for it. */
export function checkAbilities(spec: ClusterSpec, labels: Labels, rootfs: RootfsDraft, findings: Findings): Abilities {
  const containerRuntime = spec.containerRuntime || labels[CONTAINER_RUNTIME_LABEL] || "docker";
  const isSupported = containerRuntime === "containerd";
  if (!isSupported) {
    const chooser = spec.containerRuntime ? "the Clusterfile asks for" : "the image defaults to";
    findings.error({
      code: "UNSUPPORTED_CONTAINER_RUNTIME",
      message: `${chooser} the container runtime ${show(containerRuntime)}; only containerd is supported yet`,
      next: rootfs.has("scripts/containerd.sh")
        ? "set spec.containerRuntime.type to containerd"
        : "use an image that has scripts/containerd.sh, with spec.containerRuntime.type set to containerd",
    });
  }
  const hasOptionalScripts = readOptionalScripts(labels, findings);
  const scripts: [name: string, isNeeded: boolean, job: string][] = [
    ["containerd.sh", isSupported, "installs the container runtime"],
    ["init-kube.sh", true, "installs kubeadm and the kubelet"],
    ["init-registry.sh", !spec.registry?.external, "starts the registry"],
    ["init-proxy.sh", hasOptionalScripts, `its label ${OPTIONAL_SCRIPTS_LABEL} promises`],
  ];
  for (const [name, isNeeded, job] of scripts) {
    if (!isNeeded || rootfs.has(`scripts/${name}`)) continue;
    findings.error({
      code: "MISSING_IMAGE_SCRIPT",
      message: `the image has no scripts/${name}, which ${job}`,
      next: "add it to the image as a regular file, or supply it with a Config",
    });
  }
  return { containerRuntime, hasOptionalScripts };
}

function readOptionalScripts(labels: Labels, findings: Findings): boolean {
  const version = labels[OPTIONAL_SCRIPTS_LABEL];
  if (version && version !== "v1") {
    findings.error({
      code: "UNSUPPORTED_IMAGE_SCRIPTS",
      message: `the image's label ${OPTIONAL_SCRIPTS_LABEL} is ${show(version)}, and this Slipway knows only v1`,
      next: "use a newer Slipway, or an image made for this one",
    });
  }
  return version === "v1";
}
