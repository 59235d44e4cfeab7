import { type Findings, inImage } from "../../../lib/clusterfile/report.js";
import { LABELS } from "../../../lib/images/labels.js";
import { isConstraint } from "../../../lib/images/version-constraint.js";
import { show } from "../../../lib/messages.js";
import type { RootfsDraft } from "./rootfs-draft.js";

const METADATA_FILE = "Metadata";

async function fromMetadata(rootfs: RootfsDraft, findings: Findings): Promise<string> {
  try {
    return String(JSON.parse((await rootfs.readText(METADATA_FILE))?.trim() || "{}").kubeVersion ?? "");
  } catch {
    const next = 'write it as {"kubeVersion": ">= 1.30"}, and build the image again';
    findings.error({
      code: "INVALID_CONSTRAINT",
      file: inImage(METADATA_FILE),
      message: "it is not a JSON object",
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
    const message = `the image asks for the Kubernetes versions ${show(text)}, which is no constraint`;
    findings.error({ code: "INVALID_CONSTRAINT", message, next: "build it again with one such as >= 1.30, < 1.35" });
  }
  return constraints;
}
