import { badInput } from "../errors.js";
import { show } from "../messages.js";

export interface Reference {
  /** The registry's address, such as docker.io or registry.example.com:5000. */
  registry: string;
  repository: string;
  /** The tag is empty if only a digest is given. */
  tag: string;
  digest: string;
  /** This is false if the text names no registry, so that Docker Hub is assumed. */
  namesRegistry: boolean;
}

export const DOCKER_HUB = "docker.io";

const REGISTRY: RegExp = /^([a-z\d]([a-z\d.-]*[a-z\d])?|\[[a-f\d:]+\])(:\d{1,5})?$/i;
const COMPONENT: RegExp = /^[a-z\d]+((\.|__?|-+)[a-z\d]+)*$/;
const LONGEST = 400;

export const isRegistryAddress = (text: string): boolean => REGISTRY.test(text) && URL.canParse(`https://${text}`);

export const canonicalRegistry = (address: string): string =>
  /^(index|registry-1)\.docker\.io$/i.test(address) ? DOCKER_HUB : address.toLowerCase();

/** Parses an image reference as Docker does, and returns undefined for an invalid one. */
export function parseReference(text: string): Reference | undefined {
  if (text.length > LONGEST) return undefined;
  const [, name = "", tag = "", digest = ""] =
    /^([^@]+?)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[a-f\d]{64}))?$/.exec(text) ?? [];
  const [first = "", ...rest] = name.split("/");
  const namesRegistry = rest.length > 0 && /[.:]|^localhost$/.test(first);
  const parts = namesRegistry ? rest : [first, ...rest];
  if ((namesRegistry && !isRegistryAddress(first)) || !parts.every((part) => COMPONENT.test(part))) return undefined;
  const registry = namesRegistry ? canonicalRegistry(first) : DOCKER_HUB;
  if (registry === DOCKER_HUB && parts.length === 1) parts.unshift("library");
  return { registry, repository: parts.join("/"), tag: tag || (digest ? "" : "latest"), digest, namesRegistry };
}

export function formatReference({ registry, repository, tag, digest }: Reference): string {
  return `${registry}/${repository}${tag && `:${tag}`}${digest && `@${digest}`}`;
}

/** Normalises an image's name, so that `kubernetes:v1` finds what was saved as `docker.io/library/kubernetes:v1`. */
export function imageKey(name: string): string {
  const reference = parseReference(name.replace(/^localhost\//, ""));
  return reference ? formatReference(reference).replace(/^docker\.io\/(library\/(?!.*\/))?/, "") : name;
}

export function checkImageName(
  name: string,
  next = "use small letters, as in registry.example.com/shop:v1",
): Reference {
  const reference = parseReference(name);
  if (reference) return reference;
  const message = name ? `${show(name)} is not an image name` : "the image has no name";
  throw badInput({ code: "BAD_IMAGE_NAME", message, next });
}

/** Returns the name that all versions of an image share, whichever registry they come from. */
export function repositoryOf(name: string): string {
  return (parseReference(name)?.repository ?? "image").replace(/^library\//, "");
}
