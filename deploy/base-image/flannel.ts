import { parseAllDocuments, stringify } from "yaml";
import { DEFAULT_REGISTRY_ADDRESS } from "../../lib/cluster/endpoints.js";
import { failed } from "../../lib/errors.js";
import { checkImageName, formatReference, type Reference } from "../../lib/images/reference.js";
import { type App, packagedFiles } from "./assemble.js";

interface Container {
  name: string;
  image: string;
  args?: string[];
  env?: object[];
}

type Resource = { spec?: { template?: { spec?: { containers?: Container[]; initContainers?: Container[] } } } } | null;

// install.sh replaces this with the cluster's own ranges.
const UPSTREAM_POD_RANGE = '"Network": "10.244.0.0/16"';

/**
 * Turns Flannel's upstream manifest into an app that pulls from the cluster's registry, and lists the images that it
 * needs.
 */
export async function flannelApp(manifest: string): Promise<{ app: App; images: Reference[] }> {
  const resources = parseAllDocuments(manifest).map((document) => document.toJS() as Resource);
  const pods = resources.flatMap((resource) => resource?.spec?.template?.spec ?? []);
  const containers = pods.flatMap(({ initContainers = [], containers: own = [] }) => [...initContainers, ...own]);
  const daemon = containers.find(({ name }) => name === "kube-flannel");
  if (!daemon || !manifest.includes(UPSTREAM_POD_RANGE)) {
    const message = "Flannel's manifest lacks its container kube-flannel, or its usual network";
    throw failed({ code: "UNEXPECTED_MANIFEST", message, next: "choose another version with --with flannel=VERSION" });
  }
  // Without --iface, Flannel uses the default route's interface, which may be the wrong one or, offline, may not exist.
  daemon.args = [...(daemon.args ?? []), "--iface=$(NODE_ADDRESS)"];
  daemon.env = [
    ...(daemon.env ?? []),
    { name: "NODE_ADDRESS", valueFrom: { fieldRef: { fieldPath: "status.hostIP" } } },
  ];
  const images = containers.map((container) => {
    const reference = checkImageName(container.image);
    container.image = formatReference({ ...reference, registry: DEFAULT_REGISTRY_ADDRESS });
    return reference;
  });
  const documents = resources.filter(Boolean).map((resource) => stringify(resource, { version: "1.1", lineWidth: 0 }));
  const files = {
    ...(await packagedFiles("deploy", "base-image", "flannel")),
    "kube-flannel.yml": { text: documents.join("---\n") },
  };
  return { app: { name: "flannel", type: "shell", launched: ["install.sh"], files }, images };
}
