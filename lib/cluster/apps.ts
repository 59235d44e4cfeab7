import type { AppObject, InstalledApp } from "../contracts/types.js";

// The rules about apps that the planner and the launcher share.

export const DEFAULT_NAMESPACE = "default";

/** The kinds that hold data, which outlast their app, by the word with which a user lets them go. */
const KEPT_KINDS: Record<string, string> = {
  "/PersistentVolumeClaim": "claims",
  "/PersistentVolume": "claims",
  "apiextensions.k8s.io/CustomResourceDefinition": "crds",
  "/Namespace": "namespaces",
};

export const DELETABLE: string[] = [...new Set(Object.values(KEPT_KINDS))];

const WORKLOADS: string[] = ["apps/Deployment", "apps/StatefulSet", "apps/DaemonSet", "batch/Job"];

type Kind = Pick<AppObject, "apiVersion" | "kind">;
export type ObjectName = Kind & Pick<AppObject, "namespace" | "name">;

export const groupOf = (apiVersion: string): string => apiVersion.replace(/\/?[^/]*$/, "");

/** A kind is the same in every version of its group. */
export const kindOf = ({ apiVersion, kind }: Kind): string => `${groupOf(apiVersion)}/${kind}`;

export const identityOf = (object: ObjectName): string => `${kindOf(object)}/${object.namespace}/${object.name}`;

export const titleOf = ({ kind, namespace, name }: ObjectName): string =>
  `${kind} ${namespace && `${namespace}/`}${name}`;

/** Returns the word of `DELETABLE` for a kind that holds data. */
export const dataIn = (object: Kind): string | undefined => KEPT_KINDS[kindOf(object)];

export const isWorkload = (object: Kind): boolean => WORKLOADS.includes(kindOf(object));

/** An install checks its pod network node by node, so an app that runs nothing else needs no wait of its own. */
export const runsOnlyPodNetwork = (objects: AppObject[]): boolean =>
  objects.filter(isWorkload).every(({ isPodNetwork }) => isPodNetwork);

export const isOfAppImage = ({ key }: Pick<InstalledApp, "key">): boolean => key.startsWith("app/");
