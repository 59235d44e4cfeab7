const CLUSTER = "cluster.alpha.sealer.io";

/** The labels that sealer defines, and Slipway's own. */
export const LABELS = {
  clusterRuntime: `${CLUSTER}/cluster-runtime-type`,
  clusterRuntimeVersion: `${CLUSTER}/cluster-runtime-version`,
  containerRuntime: `${CLUSTER}/container-runtime-type`,
  containerRuntimeVersion: `${CLUSTER}/container-runtime-version`,
  /** An app's name follows these prefixes. */
  cniPrefix: `${CLUSTER}/kube-cni-`,
  csiPrefix: `${CLUSTER}/kube-csi-`,
  supportedVersions: "app.alpha.sealer.io/supported-kube-version",
  optionalScripts: "slipway.io/optional-scripts",
  hostChanges: "slipway.io/host-changes",
  /** A part's name follows this prefix, and the label's value is its version. */
  partPrefix: "slipway.io/part-",
} as const;

export const EXTENSION_ANNOTATION = "sealer.image.extension";
export const CONTAINER_IMAGES_ANNOTATION = "sealer.image.container.images";

export const KUBE_INSTALLER = "kube-installer";
export const APP_INSTALLER = "app-installer";
