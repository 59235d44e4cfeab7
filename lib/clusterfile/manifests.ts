import { parseAllDocuments, visit } from "yaml";
import { kindOf } from "../cluster/apps.js";
import { type Document, isDocument } from "../cluster/kubeadm-settings.js";
import type { AppObject } from "../contracts/types.js";
import { digestOf } from "../digest.js";
import { badInput } from "../errors.js";
import { inImage } from "./report.js";
import { renderJson } from "./yaml/render.js";
import { scalarNode } from "./yaml/tree.js";

/** A Kubernetes object as an app gives it. Only the fields that Slipway reads are typed. */
export interface Manifest extends Document {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; annotations?: Record<string, string> | null };
  spec?: {
    persistentVolumeClaimRetentionPolicy?: { whenDeleted?: string };
    volumeClaimTemplates?: { metadata?: { name?: string } }[];
    template?: { spec?: { volumes?: { name?: string; hostPath?: { path?: string } }[] } };
  };
}

export interface ManifestFile {
  path: string;
  text: string;
}

/** Helm's annotation for an object that outlasts its release. Slipway honours it on manifests too. */
export const RESOURCE_POLICY = "helm.sh/resource-policy";

const DIGEST_CHARACTERS = 12;

/** Returns the documents as Kubernetes reads them, where `0644` is octal, `on` is true and a date is text. */
function parseDocuments({ path, text }: ManifestFile): unknown[] {
  const options = { schema: "failsafe", merge: true, uniqueKeys: false, logLevel: "silent" } as const;
  return parseAllDocuments(text, options).map((document) => {
    const [error] = document.errors;
    if (error) {
      // The parser's own message quotes the text, which may be a Secret's.
      const place = { file: inImage(path), line: error.linePos?.[0].line ?? 0 };
      const next = "fix the file, or the values that are rendered into it";
      throw badInput({ code: "INVALID_MANIFEST", ...place, message: "the manifest is not valid YAML", next });
    }
    visit(document, {
      Scalar(key, node): void {
        if (key === "key" || node.type !== "PLAIN" || node.tag?.endsWith(":str")) return;
        node.value = JSON.parse(renderJson(scalarNode(String(node.value ?? ""), true)));
      },
    });
    return document.toJS();
  });
}

function objectsIn(value: unknown, path: string): Manifest[] {
  if (value === null || value === "" || (isDocument(value) && Object.keys(value).length === 0)) return [];
  const { apiVersion, kind, metadata, items } = isDocument(value) ? value : ({} as Document);
  if (typeof kind === "string" && kind.endsWith("List") && items !== undefined)
    return [items].flat().flatMap((item) => objectsIn(item, path));
  const names = [apiVersion, kind, isDocument(metadata) && metadata.name];
  if (names.every((name) => typeof name === "string" && name)) return [value as Manifest];
  throw badInput({
    code: "INVALID_MANIFEST",
    file: inImage(path),
    message: "a document lacks apiVersion, kind or metadata.name",
    next: "complete it, or take the file out of the app",
  });
}

/** Returns the objects of the files in their order. Large files are costly, so a server parses them in a job process. */
export const parseManifests = (files: ManifestFile[]): Manifest[] =>
  files.flatMap((file) => parseDocuments(file).flatMap((value) => objectsIn(value, file.path)));

const listOf = <T>(value: T[] | undefined): T[] => (Array.isArray(value) ? value.filter(Boolean) : []);

/** Describes an object for the app's list. Its namespace is the one that it names, if any. */
export function describeObject(manifest: Manifest): AppObject {
  const { apiVersion, kind, metadata, spec } = manifest;
  const volumes = kindOf(manifest) === "apps/DaemonSet" ? listOf(spec?.template?.spec?.volumes) : [];
  const claims = kindOf(manifest) === "apps/StatefulSet" ? listOf(spec?.volumeClaimTemplates) : [];
  return {
    ...{ apiVersion, kind, namespace: String(metadata.namespace ?? ""), name: metadata.name },
    digest: digestOf(manifest).slice(0, DIGEST_CHARACTERS),
    stays: metadata.annotations?.[RESOURCE_POLICY] === "keep",
    isPodNetwork: volumes.some(({ name, hostPath }) => hostPath && /cni/i.test(`${name} ${hostPath.path}`)),
    claimPrefixes: claims.map((claim) => `${claim.metadata?.name}-${metadata.name}-`),
    deletesClaims: spec?.persistentVolumeClaimRetentionPolicy?.whenDeleted === "Delete",
  };
}

/** Returns the images of the containers at any depth, so that custom resources with a pod template count too. */
export function containerImagesIn(value: unknown): string[] {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, field]) => {
    if (!/^(initC|c)ontainers$/.test(key) || !Array.isArray(field)) return containerImagesIn(field);
    return field.flatMap((container) => (typeof container?.image === "string" ? container.image : []));
  });
}
