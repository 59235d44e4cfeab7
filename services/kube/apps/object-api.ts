import type {
  V1APIGroup,
  V1APIGroupList,
  V1APIResource,
  V1APIResourceList,
  V1ObjectMeta,
} from "@kubernetes/client-node";
import { groupOf, type ObjectName } from "../../../lib/cluster/apps.js";
import { type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";

/** An object as the API's raw JSON, in which timestamps are strings. */
export interface LiveObject {
  metadata: V1ObjectMeta;
}

export type Resource = V1APIResource & { apiVersion: string };

const asMetadata = (kind: string): Record<string, string> => ({
  Accept: `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`,
});

const rootOf = (apiVersion: string): string =>
  `/${groupOf(apiVersion) ? "apis" : "api"}/${apiVersion.split("/").map(encodeURIComponent).join("/")}`;

function collectionOf({ apiVersion, name, namespaced }: Resource, namespace: string): string {
  return `${rootOf(apiVersion)}${namespaced ? `/namespaces/${encodeURIComponent(namespace)}` : ""}/${name}`;
}

/** Reads and writes objects of any kind. It asks only for the API groups that it needs, since others may be down. */
export class ObjectApi {
  private readonly discovered = new Map<string, Promise<Resource[]>>();

  constructor(readonly api: KubernetesApi) {}

  /** Call this after a CRD may have been added. */
  forgetKinds(): void {
    this.discovered.clear();
  }

  /** Undefined if the cluster does not serve the kind in this version. */
  async resourceOf({ apiVersion, kind }: Pick<ObjectName, "apiVersion" | "kind">): Promise<Resource | undefined> {
    return (await this.resourcesIn(apiVersion)).find((resource) => resource.kind === kind);
  }

  /** Fills in or drops the object's namespace, as its kind demands. Undefined for a kind that is not served. */
  async placed<T extends ObjectName>(object: T, namespace: string): Promise<T | undefined> {
    const resource = await this.resourceOf(object);
    return resource && { ...object, namespace: resource.namespaced ? object.namespace || namespace : "" };
  }

  /** Undefined if the object or its kind does not exist. */
  async read<T extends LiveObject>(object: ObjectName, headers: Record<string, string> = {}): Promise<T | undefined> {
    const path = await this.pathOf(object);
    return path ? unlessStatus(NOT_FOUND, this.api.send<T>("GET", path, undefined, headers)) : undefined;
  }

  async metadataOf(object: ObjectName): Promise<V1ObjectMeta | undefined> {
    return (await this.read(object, asMetadata("PartialObjectMetadata")))?.metadata;
  }

  /** A server-side apply that takes over the fields which others have changed. */
  async apply(object: ObjectName, body: object, manager: string): Promise<LiveObject> {
    const query = new URLSearchParams({ fieldManager: manager, force: "true" });
    const headers = { "Content-Type": "application/apply-patch+yaml" };
    return this.api.send("PATCH", `${await this.pathOf(object)}?${query}`, body, headers);
  }

  /** Does nothing if the object does not exist. */
  async patchMetadata(object: ObjectName, metadata: V1ObjectMeta): Promise<void> {
    const [path, headers] = [await this.pathOf(object), { "Content-Type": "application/merge-patch+json" }];
    if (path) await unlessStatus(NOT_FOUND, this.api.send("PATCH", path, { metadata }, headers));
  }

  async delete(object: ObjectName): Promise<void> {
    const path = await this.pathOf(object);
    // Without this policy, a Job would leave its pods behind.
    if (path) await unlessStatus(NOT_FOUND, this.api.send("DELETE", path, { propagationPolicy: "Background" }));
  }

  /** Every kind that a namespace can hold. Throws if any API group does not answer. */
  async namespacedResources(): Promise<Resource[]> {
    const { groups } = await this.api.send<V1APIGroupList>("GET", "/apis");
    const versions = ["v1", ...groups.flatMap((group) => group.versions.map(({ groupVersion }) => groupVersion))];
    const all = (await Promise.all(versions.map((version) => this.resourcesIn(version)))).flat();
    const stored = all.filter(
      ({ namespaced, verbs }) => namespaced && verbs.includes("list") && verbs.includes("delete"),
    );
    return [...new Map(stored.toReversed().map((each) => [`${groupOf(each.apiVersion)}/${each.name}`, each])).values()];
  }

  async list(resource: Resource, namespace: string): Promise<V1ObjectMeta[]> {
    const [path, headers] = [collectionOf(resource, namespace), asMetadata("PartialObjectMetadataList")];
    const { items } = await this.api.send<{ items: LiveObject[] | null }>("GET", path, undefined, headers);
    return (items ?? []).map(({ metadata }) => metadata);
  }

  /** An upgrade may have retired the version in which an object was applied, so the group's others are tried too. */
  private async pathOf({ apiVersion, kind, namespace, name }: ObjectName): Promise<string | undefined> {
    let resource = await this.resourceOf({ apiVersion, kind });
    if (!resource && groupOf(apiVersion)) {
      const path = `/apis/${encodeURIComponent(groupOf(apiVersion))}`;
      for (const { groupVersion } of (await unlessStatus(NOT_FOUND, this.api.send<V1APIGroup>("GET", path)))
        ?.versions ?? [])
        resource ??= await this.resourceOf({ apiVersion: groupVersion, kind });
    }
    return resource && `${collectionOf(resource, namespace)}/${encodeURIComponent(name)}`;
  }

  private resourcesIn(apiVersion: string): Promise<Resource[]> {
    const discover = async (): Promise<Resource[]> => {
      const list = await unlessStatus(NOT_FOUND, this.api.send<V1APIResourceList>("GET", rootOf(apiVersion)));
      return (list?.resources ?? []).filter(({ name }) => !name.includes("/")).map((each) => ({ ...each, apiVersion }));
    };
    const resources = this.discovered.get(apiVersion) ?? discover();
    this.discovered.set(apiVersion, resources);
    return resources;
  }
}
