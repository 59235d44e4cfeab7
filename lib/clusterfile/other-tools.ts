import { Field } from "./field.js";
import { type Finding, Report } from "./report.js";
import type { YamlNode } from "./yaml/tree.js";

/** The installers whose files `slipway import` reads. */
export type Tool = "sealos" | "KubeKey" | "k0sctl" | "Kubespray";

const apiVersionOf = (group: string): RegExp =>
  new RegExp(String.raw`^(?:[^#\n]{0,200}[\s{,])?["']?apiVersion["']? ?: *["']?${group.replaceAll(".", "\\.")}/`, "m");

const INVENTORY_GROUP: string = "(kube[-_](control[-_]?plane|master|node)|k8s[-_]cluster)";

// The text is searched and not the documents, because an inventory or a template need not be YAML.
// KubeKey's inventory has Kubespray's groups too, so the order matters.
const SIGNS: [Tool, RegExp][] = [
  ["sealos", apiVersionOf("apps.sealos.io")],
  ["KubeKey", apiVersionOf("kubekey.kubesphere.io")],
  ["k0sctl", apiVersionOf("k0sctl.k0sproject.io")],
  ["Kubespray", new RegExp(String.raw`^[ \t]*\[${INVENTORY_GROUP}[\]:]|(^[ \t]*|["'])${INVENTORY_GROUP}["']? ?:`, "m")],
];

/** Only a Cluster in sealer's format names one image, so its `apiVersion` and the text of its Configs prove nothing. */
const namesOneImage = (document: YamlNode): boolean =>
  Boolean(new Field(new Report(""), "", document, 0).peek("spec").peek("image").scalar);

/** Returns the installer that a file is for, unless it is Slipway. `documents` are those that could be read as YAML. */
export function otherToolOf(text: string, documents: YamlNode[]): Tool | undefined {
  if (documents.some(namesOneImage) || /^apiVersion: *["']?(sealer|zlink)\./m.test(text)) return undefined;
  return SIGNS.find(([, sign]) => sign.test(text))?.[0];
}

export function otherToolFinding(tool: Tool, file: string): Finding {
  const argument = /^[\w./@+-]+$/.test(file) ? file : "FILE";
  return {
    code: "OTHER_TOOLS_FILE",
    message: `this is a file of ${tool}; \`slipway import ${argument}\` prints it as a Clusterfile`,
    next: "",
  };
}
