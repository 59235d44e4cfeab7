import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { Downloads } from "../../../lib/download/downloads.js";
import { failed } from "../../../lib/errors.js";
import { composeImage } from "../../../lib/images/compose-image.js";
import type { ImageSource } from "../../../lib/images/read-image.js";
import { findTool } from "../../../lib/programs.js";
import { assemble, type Edits } from "../../base-image/assemble.js";
import { createBaseImage, upstreamProgram } from "../../base-image/index.js";
import { kubernetesRelease, type Release } from "../../base-image/releases.js";
import { chooseVersions } from "../../base-image/versions.js";
import type { Report } from "../report.js";
import { labParts, withDocker } from "./lab-parts.js";
import { addonPrograms, fetchSources, kubernetesPrograms, upstreamVersion } from "./sources.js";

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

const EDITS: Edits = {
  "etc/kubeadm.yml": withLabSettings,
  // Lowering a score needs a capability that the machine may not have to give.
  "etc/containerd.toml": (text) => text.replace("restrict_oom_score_adj = false", "restrict_oom_score_adj = true"),
};

const GRPCURL_FOLDER = "https://github.com/fullstorydev/grpcurl/releases/download/v1.9.3";
const GRPCURL: Release = [
  `${GRPCURL_FOLDER}/grpcurl_1.9.3_linux_x86_64.tar.gz`,
  `${GRPCURL_FOLDER}/grpcurl_1.9.3_checksums.txt`,
];

const hasConda = (): boolean => findTool("micromamba") !== undefined;

export interface LabImageRequest {
  kubernetesVersion: string;
  docker: boolean;
  /** For a machine without micromamba, which gets the makers' releases. */
  downloads: Downloads;
}

/** The base image, with the settings that lab hosts need. */
export async function labImage(
  request: LabImageRequest,
  report: Report,
): Promise<{ name: string; source: ImageSource }> {
  const { kubernetesVersion, docker, downloads } = request;
  const wanted = chooseVersions(kubernetesVersion);
  requireLinux();
  const name = `slipway-lab/kubernetes:v${wanted.kubernetes}${docker ? "-docker" : ""}`;
  if (!hasConda() && !docker) {
    report(`making ${name} from the makers' releases`);
    return {
      name,
      source: await createBaseImage({ kubernetesVersion, architectures: ["amd64"], edits: EDITS }, downloads),
    };
  }
  const sources = await fetchSources(wanted.kubernetes, report);
  // kubeadm picks etcd's flags by the tag.
  const versions = { ...wanted, etcd: `${await upstreamVersion(sources.trixie, "etcd-server")}-0` };
  report(`assembling ${name}`);
  const parts = await labParts(sources, versions);
  return {
    name,
    source: composeImage([await assemble(docker ? await withDocker(parts, report) : parts, versions, EDITS)]),
  };
}

/** conda-forge's, if this machine can get it. */
export async function condaHelm(report: Report): Promise<string | undefined> {
  const canFetch = process.platform === "linux" && process.arch === "x64" && hasConda();
  return canFetch ? join(await addonPrograms(report), "helm") : undefined;
}

/** Clients for looking at a lab from this machine. */
export async function labTools(report: Report): Promise<{ kubectl: string; grpcurl: string }> {
  requireLinux();
  if (!hasConda()) {
    return {
      kubectl: await upstreamProgram(new Downloads(), kubernetesRelease("kubectl", DEFAULT_KUBERNETES, "amd64")),
      grpcurl: await upstreamProgram(new Downloads(), GRPCURL, "grpcurl"),
    };
  }
  const [kubernetes, addons] = await Promise.all([
    kubernetesPrograms(DEFAULT_KUBERNETES, report),
    addonPrograms(report),
  ]);
  return { kubectl: join(kubernetes, "kubectl"), grpcurl: join(addons, "grpcurl") };
}
