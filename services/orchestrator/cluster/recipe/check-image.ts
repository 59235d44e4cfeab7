import { DISTRIBUTIONS, distributionLabelled, distributionOf } from "../../../../lib/cluster/distribution.js";
import { minorOf } from "../../../../lib/cluster/kubernetes-version.js";
import { type Findings, inImage } from "../../../../lib/clusterfile/report.js";
import type { ClusterSpec, Recipe } from "../../../../lib/contracts/types.js";
import { CONTAINER_RUNTIMES } from "../../../../lib/hosts/container-runtimes.js";
import { DEFENCES, HOST_CHANGES, KEEP_HOST_SETTINGS, keptHostSettings } from "../../../../lib/hosts/host-changes.js";
import type { Extension } from "../../../../lib/images/extension.js";
import { APP_INSTALLER, KUBE_INSTALLER, LABELS } from "../../../../lib/images/labels.js";
import { isConstraint } from "../../../../lib/images/version-constraint.js";
import { show, suggest } from "../../../../lib/messages.js";
import type { RootfsDraft } from "./rootfs-draft.js";

type Labels = Record<string, string>;
type Abilities = Pick<Recipe, "containerRuntime" | "hasOptionalScripts" | "hostChanges">;

export const clusterRuntimeIn = (labels: Labels): string =>
  labels[LABELS.clusterRuntime] || DISTRIBUTIONS.kubeadm.label;

/** Reports an unsupported kind of image and returns false. Any other error in such an image would be noise. */
export function isKnownKind({ type }: Extension, labels: Labels, findings: Findings): boolean {
  if (type === APP_INSTALLER) return true;
  if (type !== KUBE_INSTALLER) {
    const message = `the image is of type ${show(type)}, and not ${KUBE_INSTALLER} or ${APP_INSTALLER}`;
    findings.error({ code: "UNSUPPORTED_IMAGE_TYPE", message, next: "build it again with one of those" });
    return false;
  }
  if (distributionLabelled(clusterRuntimeIn(labels))) return true;
  const message = `the image installs ${show(clusterRuntimeIn(labels))}, which is not supported`;
  findings.error({
    code: "UNSUPPORTED_CLUSTER_RUNTIME",
    message,
    next: "use an image that installs kubeadm's Kubernetes, or k0s",
  });
  return false;
}

/** As in sealer, the Clusterfile decides, then the image, and the default is Docker. Returns "" after an error. */
function chooseContainerRuntime(
  spec: ClusterSpec,
  labels: Labels,
  version: string,
  rootfs: RootfsDraft,
  findings: Findings,
): string {
  const name = spec.containerRuntime || labels[LABELS.containerRuntime] || "docker";
  const distribution = distributionOf({ clusterRuntime: clusterRuntimeIn(labels) });
  const driver = CONTAINER_RUNTIMES.get(name);
  const reason = !driver
    ? "only containerd and Docker are supported"
    : distribution.needsContainerd && name !== "containerd"
      ? `${distribution.name} is supported on containerd only`
      : driver.whyImageIsUnfit(minorOf(version), rootfs.paths);
  if (!reason) return name;
  findings.error({
    code: "UNSUPPORTED_CONTAINER_RUNTIME",
    message: `${spec.containerRuntime ? "the Clusterfile asks for" : "the image defaults to"} the container runtime ${show(name)}, but ${reason}`,
    // The containerd.sh of sealer's own images does not work, so only Slipway's images are offered.
    next:
      labels[LABELS.optionalScripts] && rootfs.has("scripts/containerd.sh")
        ? "set spec.containerRuntime.type to containerd"
        : "make an image with `slipway image create`, which runs containerd",
  });
  return "";
}

/** Returns what the image will be asked to do, after checking that it has the scripts for that. */
export function checkAbilities(
  spec: ClusterSpec,
  { labels, env, kubernetesVersion }: { labels: Labels } & Pick<Recipe, "env" | "kubernetesVersion">,
  rootfs: RootfsDraft,
  findings: Findings,
): Abilities {
  const containerRuntime = chooseContainerRuntime(spec, labels, kubernetesVersion, rootfs, findings);
  const hasOptionalScripts = promises(labels, LABELS.optionalScripts, findings);
  const scripts: [name: string, isNeeded: boolean, job: string][] = [
    [`${containerRuntime}.sh`, containerRuntime !== "", "installs the container runtime"],
    ["init-kube.sh", true, "installs Kubernetes' programs"],
    ["init-registry.sh", !spec.registry?.external, "starts the registry"],
    ["init-proxy.sh", hasOptionalScripts, `its label ${LABELS.optionalScripts} promises`],
  ];
  for (const [name, isNeeded, job] of scripts) {
    if (!isNeeded || rootfs.has(`scripts/${name}`)) continue;
    findings.error({
      code: "MISSING_IMAGE_SCRIPT",
      message: `the image has no scripts/${name}, which ${job}`,
      next: "add it to the image as a regular file, or supply it with a Config",
    });
  }
  const hostChanges = promises(labels, LABELS.hostChanges, findings) ? allowedHostChanges(env, findings) : [];
  if (spec.hostConfig?.selinux === "permissive" && keptHostSettings({ env }).includes("selinux")) {
    findings.error({
      code: "INVALID_SELINUX",
      message: `spec.hostConfig.selinux is permissive, but the env entry ${KEEP_HOST_SETTINGS} keeps SELinux as it is`,
      next: `take selinux out of ${KEEP_HOST_SETTINGS}, or set spec.hostConfig.selinux to keep`,
    });
  }
  return { containerRuntime, hasOptionalScripts, hostChanges };
}

function allowedHostChanges(env: Record<string, string>, findings: Findings): string[] {
  const [known, kept] = [[...DEFENCES, ...Object.keys(HOST_CHANGES)], keptHostSettings({ env })];
  for (const name of kept.filter((each) => !known.includes(each))) {
    const message = `${show(name)} in the env entry ${KEEP_HOST_SETTINGS} is not a setting that the image changes`;
    findings.error({ code: "INVALID_ENV", message, next: suggest(name, known) });
  }
  return Object.keys(HOST_CHANGES).filter((name) => !kept.includes(name));
}

function promises(labels: Labels, label: string, findings: Findings): boolean {
  const version = labels[label];
  if (version && version !== "v1") {
    findings.error({
      code: "UNSUPPORTED_IMAGE_SCRIPTS",
      message: `the image's label ${label} is ${show(version)}, and this Slipway knows only v1`,
      next: "use a newer Slipway, or an image made for this one",
    });
  }
  return version === "v1";
}

const METADATA_FILE = "Metadata";

async function fromMetadata(rootfs: RootfsDraft, findings: Findings): Promise<string> {
  try {
    return String(JSON.parse((await rootfs.readText(METADATA_FILE))?.trim() || "{}").kubeVersion ?? "");
  } catch {
    const next = 'write it as {"kubeVersion": ">= 1.30"}, and build the image again';
    findings.error({
      code: "INVALID_CONSTRAINT",
      file: inImage(METADATA_FILE),
      message: "the file is not a JSON object",
      next,
    });
    return "";
  }
}

/** The Kubernetes versions that an image asks for, by its label and by sealer 0.8's file. */
export async function versionConstraints(
  labels: Record<string, string>,
  rootfs: RootfsDraft,
  findings: Findings,
): Promise<string[]> {
  const constraints = [labels[LABELS.supportedVersions] ?? "", await fromMetadata(rootfs, findings)].filter((text) =>
    text.trim(),
  );
  for (const text of constraints.filter((each) => !isConstraint(each))) {
    const message = `the image asks for the Kubernetes versions ${show(text)}, which is not a valid constraint`;
    findings.error({ code: "INVALID_CONSTRAINT", message, next: "build it again with one such as >= 1.30, < 1.35" });
  }
  return constraints;
}
