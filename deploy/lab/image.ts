import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { failed } from "../../lib/errors/slipway-error.js";
import { buildBaseImage } from "../base-image/build-base-image.js";
import { addonPrograms, kubernetesPrograms, parseKubernetesVersion } from "../base-image/sources.js";
import type { Report } from "./report.js";

export const DEFAULT_KUBERNETES = "1.34.3";

// Lab hosts share the machine's kernel, processors and disk, so checks and thresholds would measure the machine.
const nodeRegistration = { ignorePreflightErrors: ["SystemVerification", "NumCPU", "Mem"] };
const LAB_SETTINGS: Record<string, Record<string, unknown>> = {
  InitConfiguration: { nodeRegistration },
  JoinConfiguration: { nodeRegistration },
  KubeletConfiguration: {
    evictionHard: {
      "memory.available": "0%",
      "nodefs.available": "0%",
      "nodefs.inodesFree": "0%",
      "imagefs.available": "0%",
    },
    imageGCHighThresholdPercent: 100,
  },
  // kube-proxy would otherwise resize the machine's connection table.
  KubeProxyConfiguration: { conntrack: { maxPerCore: 0, tcpEstablishedTimeout: "0s", tcpCloseWaitTimeout: "0s" } },
};

function withLabSettings(kubeadmYaml: string): string {
  const documents = parseAllDocuments(kubeadmYaml);
  for (const document of documents) {
    const settings = LAB_SETTINGS[String(document.get("kind"))] ?? {};
    for (const [key, value] of Object.entries(settings)) document.set(key, value);
  }
  return documents.map(String).join("");
}

function requireLinux(): void {
  if (process.platform === "linux" && process.arch === "x64") return;
  throw failed({ code: "LAB_CANNOT_RUN", message: "the lab needs Linux on x86-64" });
}

/** The base image with the settings that lab hosts need, as a cached OCI archive. */
export async function labImage(version: string, report: Report): Promise<{ name: string; archive: string }> {
  const kubernetesVersion = parseKubernetesVersion(version);
  requireLinux();
  const name = `slipway-lab/kubernetes:v${kubernetesVersion}`;
  const edits = {
    "etc/kubeadm.yml": withLabSettings,
    // Lowering a score needs a capability that the machine may not have to give.
    "etc/containerd.toml": (text: string) =>
      text.replace("restrict_oom_score_adj = false", "restrict_oom_score_adj = true"),
  };
  return { name, archive: await buildBaseImage({ name, kubernetesVersion, edits }, report) };
}

/** Clients for looking at a lab from this machine. */
export async function labTools(report: Report): Promise<{ kubectl: string; grpcurl: string }> {
  requireLinux();
  const [kubernetes, addons] = await Promise.all([
    kubernetesPrograms(DEFAULT_KUBERNETES, report),
    addonPrograms(report),
  ]);
  return { kubectl: join(kubernetes, "kubectl"), grpcurl: join(addons, "grpcurl") };
}
