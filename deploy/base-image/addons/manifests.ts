// Reads and edits upstream's YAML, and writes it back as an app's files.

import { parseAllDocuments, stringify } from "yaml";
import { DEFAULT_REGISTRY_ADDRESS } from "../../../lib/cluster/endpoints.js";
import { isDocument } from "../../../lib/cluster/kubeadm-settings.js";
import { checkImageName, formatReference, type Reference } from "../../../lib/images/reference.js";
import type { Entries } from "../../../lib/images/tar.js";

export interface Container {
  name: string;
  image: string;
  args?: string[];
  env?: { name: string; value?: string; valueFrom?: object }[];
  livenessProbe?: { exec?: { command: string[] } };
  readinessProbe?: { exec?: { command: string[] } };
}

export interface PodSpec {
  containers?: Container[];
  initContainers?: Container[];
  tolerations?: object[];
}

export interface Resource {
  kind?: string;
  metadata: { name?: string; labels?: Record<string, string>; annotations?: Record<string, string> };
  data?: Record<string, string>;
  spec?: { replicas?: number | string; template?: { spec?: PodSpec } };
}

/** An upstream file lacks something that an edit relies on. The message names that thing. */
export class NotInUpstreamFile extends Error {}

export function expected<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new NotInUpstreamFile(what);
  return value;
}

/** Kubernetes and Helm read YAML 1.1, in which `no` is not text. */
export function parseYaml(text: string): unknown[] {
  const documents = parseAllDocuments(text, { version: "1.1", logLevel: "silent" });
  if (documents.some(({ errors }) => errors.length > 0)) throw new NotInUpstreamFile("valid YAML");
  return documents.map((document) => document.toJS()).filter(isDocument);
}

export const toYaml = (value: unknown): string =>
  stringify(value, { version: "1.1", lineWidth: 0, singleQuote: true, aliasDuplicateObjects: false });

// These brackets stand for a template's {{ and }} until the YAML is written, because YAML would put braces in quotes.
const [OPEN, CLOSE] = ["⟦", "⟧"];

/** A template action, whose result is put into the YAML without quotes. */
export const action = (pipeline: string): string => `${OPEN}${pipeline}${CLOSE}`;

/** A template action whose result is text in YAML, even if it is empty or a number. */
export const quoted = (pipeline: string): string => action(`printf "%q" (${pipeline})`);

/** Upstream's own {{ stays as it is when the template is rendered. */
export const toTemplate = (yaml: string): string =>
  yaml.replaceAll("{{", '{{ "{{" }}').replaceAll(OPEN, "{{ ").replaceAll(CLOSE, " }}");

export const inClusterRegistry = (reference: Reference): string =>
  formatReference({ ...reference, registry: DEFAULT_REGISTRY_ADDRESS });

export function setEnv(container: Container, entries: Record<string, string>): void {
  const kept = (container.env ?? []).filter(({ name }) => !Object.hasOwn(entries, name));
  container.env = [...kept, ...Object.entries(entries).map(([name, value]) => ({ name, value }))];
}

const containersOf = ({ spec }: Resource): Container[] => {
  const { initContainers = [], containers = [] } = spec?.template?.spec ?? {};
  return [...initContainers, ...containers];
};

/** The objects of one upstream manifest. */
export class Manifest {
  /** The container images that the manifest needs, under upstream's names. */
  readonly images: Reference[] = [];
  readonly #resources: Resource[];

  constructor(text: string) {
    this.#resources = parseYaml(text) as Resource[];
    for (const container of this.#resources.flatMap(containersOf)) container.image = this.embed(container.image);
  }

  /** Notes that an image is needed, and returns its name in the cluster's registry. */
  embed(image: string): string {
    const reference = checkImageName(image);
    this.images.push(reference);
    return inClusterRegistry(reference);
  }

  object(kind: string, name: string): Resource {
    const found = this.#resources.find((each) => each.kind === kind && each.metadata?.name === name);
    return expected(found, `the ${kind} ${name}`);
  }

  container(name: string): Container {
    const found = this.#resources.flatMap(containersOf).find((each) => each.name === name);
    return expected(found, `the container ${name}`);
  }

  workloadOf(container: Container): Resource {
    const found = this.#resources.find((each) => containersOf(each).includes(container));
    return expected(found, `a workload with the container ${container.name}`);
  }

  /** Lets the container's pod run on a master, as CoreDNS's may. */
  tolerateMasters(container: Container): void {
    const pod = expected(this.workloadOf(container).spec?.template?.spec, "a pod");
    const keys = ["control-plane", "master"].map((role) => `node-role.kubernetes.io/${role}`);
    pod.tolerations = [...(pod.tolerations ?? []), ...keys.map((key) => ({ key, effect: "NoSchedule" }))];
  }

  /**
   * Returns the files, in the order in which they are applied. Only the objects that have settings become a template,
   * because every plan carries the templates' text, and CRDs are large.
   */
  files(): Entries {
    const documents = this.#resources.map(toYaml);
    const joined = (areTemplates: boolean): string =>
      documents.filter((text) => text.includes(OPEN) === areTemplates).join("---\n");
    return { "objects.yaml": { text: joined(false) }, "fitted.yaml.tmpl": { text: toTemplate(joined(true)) } };
  }
}
