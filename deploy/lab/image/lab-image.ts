import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { Downloads } from "../../../lib/download/downloads.js";
import { failed } from "../../../lib/errors.js";
import { composeImage } from "../../../lib/images/compose-image.js";
import type { ImageSource } from "../../../lib/images/read-image.js";
import { findTool } from "../../../lib/programs.js";
import { chooseAddons } from "../../base-image/addons/index.js";
import { assemble, type Edits } from "../../base-image/assemble.js";
import { createBaseImage, upstreamProgram } from "../../base-image/index.js";
import { kubernetesRelease, type Release } from "../../base-image/releases.js";
import { chooseVersions } from "../../base-image/versions.js";
import type { Report } from "../report.js";
import { checkLabAddons, withLabAddons } from "./lab-addons.js";
import { labParts, withDocker } from "./lab-parts.js";
import { addonPrograms, fetchSources, kubernetesPrograms, upstreamVersion } from "./sources.js";

export const DEFAULT_KUBERNETES = "1.34.3";

type KubeadmSettings = Record<string, Record<string, unknown>>;

// A cluster of VMs may also have hosts that share the machine's kernel, and one kube-proxy setting serves them all.
const SETTINGS_FOR_ALL: KubeadmSettings = {
  // kube-proxy would otherwise resize the machine's connection table.
  KubeProxyConfiguration: { conntrack: { maxPerCore: 0, tcpEstablishedTimeout: "0s", tcpCloseWaitTimeout: "0s" } },
};

// Other hosts share the machine's kernel, processors and disk, so checks and thresholds would measure the machine.
const nodeRegistration = { ignorePreflightErrors: ["SystemVerification", "NumCPU", "Mem"] };
const SETTINGS_FOR_NAMESPACES: KubeadmSettings = {
  ...SETTINGS_FOR_ALL,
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
};

function withSettings(kubeadmYaml: string, settingsByKind: KubeadmSettings): string {
  const documents = parseAllDocuments(kubeadmYaml);
  for (const document of documents) {
    const settings = settingsByKind[String(document.get("kind"))] ?? {};
    for (const [key, value] of Object.entries(settings)) document.set(key, value);
  }
  return documents.map(String).join("");
}

function requireLinux(): void {
  if (process.platform === "linux" && process.arch === "x64") return;
  throw failed({ code: "LAB_CANNOT_RUN", message: "the lab needs Linux on x86-64" });
}

/** Returns the lab's changes to the base image. */
export function labEdits({ forVms }: { forVms: boolean }): Edits {
  return {
    "etc/kubeadm.yml": (text) => withSettings(text, forVms ? SETTINGS_FOR_ALL : SETTINGS_FOR_NAMESPACES),
    // Lowering an OOM score needs a capability that the machine may not have to give.
    "etc/containerd.toml": (text) => text.replace("restrict_oom_score_adj = false", "restrict_oom_score_adj = true"),
  };
}

const GRPCURL_FOLDER = "https://github.com/fullstorydev/grpcurl/releases/download/v1.9.3";
const GRPCURL: Release = [
  `${GRPCURL_FOLDER}/grpcurl_1.9.3_linux_x86_64.tar.gz`,
  `${GRPCURL_FOLDER}/grpcurl_1.9.3_checksums.txt`,
];

const hasConda = (): boolean => findTool("micromamba") !== undefined;

export interface LabImageRequest {
  kubernetesVersion: string;
  docker: boolean;
  /** Leaves kubeadm's checks and the kubelet's eviction thresholds on. */
  forVms: boolean;
  /** Each add-on is NAME or NAME=VERSION. */
  addons?: string[];
  /** Fetches upstream's releases on a machine without micromamba. */
  downloads: Downloads;
}

/** Builds the base image, with the settings that lab hosts need. */
export async function labImage(
  request: LabImageRequest,
  report: Report,
): Promise<{ name: string; source: ImageSource }> {
  const { kubernetesVersion, docker, forVms, addons = [], downloads } = request;
  const edits = labEdits(request);
  const wanted = chooseVersions(kubernetesVersion);
  requireLinux();
  const chosen = chooseAddons(addons, wanted.kubernetes);
  const traits = [...(docker ? ["docker"] : []), ...(forVms ? ["vm"] : []), ...chosen.map((addon) => addon.name)];
  const name = [`slipway-lab/kubernetes:v${wanted.kubernetes}`, ...traits].join("-");
  if (!hasConda() && !docker) {
    report(`making ${name} from upstream's releases`);
    return {
      name,
      source: await createBaseImage({ kubernetesVersion, addons, architectures: ["amd64"], edits }, downloads),
    };
  }
  checkLabAddons(chosen);
  const sources = await fetchSources(wanted.kubernetes, report);
  // kubeadm picks etcd's flags by the tag.
  const versions = { ...wanted, etcd: `${await upstreamVersion(sources.trixie, "etcd-server")}-0` };
  report(`assembling ${name}`);
  const parts = await withLabAddons(await labParts(sources, versions), chosen, { sources, downloads }, report);
  return {
    name,
    source: composeImage([await assemble(docker ? await withDocker(parts, report) : parts, versions, edits)]),
  };
}

/** Returns the path of conda-forge's Helm, if this machine can fetch it. */
export async function condaHelm(report: Report): Promise<string | undefined> {
  const canFetch = process.platform === "linux" && process.arch === "x64" && hasConda();
  return canFetch ? join(await addonPrograms(report), "helm") : undefined;
}

/** Fetches the clients for looking at a lab from this machine. */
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
