// What a security profile puts on hosts. The flags that name these files are in the recipe's kubeadm documents.
import { stringify } from "yaml";
import type { Recipe } from "../contracts/types.js";
import { kubeletArgumentsOf } from "./digests.js";
import { type Document, documentOf, isDocument, mapAt } from "./kubeadm-settings.js";
import { isMaster } from "./node-settings.js";
import { isHardened, SECURITY_FOLDER, type SecurityProfile } from "./security-profile.js";

export const AUDIT_POLICY_FILE: string = `${SECURITY_FOLDER}/audit-policy.yaml`;
export const AUDIT_FOLDER = "/var/log/kubernetes/audit";
export const AUDIT_VOLUME = "slipway-audit-log";
export const KUBELET_DROP_IN = "/etc/systemd/system/kubelet.service.d/slipway-hardening.conf";

/** The name under which a host's facts list the serving certificate that Slipway issued to its kubelet. */
export const KUBELET_SERVING = "kubelet-serving";

// Before these minor versions, each feature is in alpha and behind a gate.
export const FIRST_MINOR_OF_POD_SECURITY = 23;
export const FIRST_MINOR_OF_SECCOMP_DEFAULT = 25;

export const POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce";

/** The namespaces of Kubernetes' own pods, and of the pod networks whose older manifests do not label theirs. */
export const EXEMPT_NAMESPACES: string[] = [
  ...["kube-system", "kube-flannel"],
  ...["tigera-operator", "calico-system", "calico-apiserver"],
];

/** Returns a component's arguments, which are a map or a list. Of a repeated one, the last counts. */
export function flagsOf({ extraArgs }: Document): Record<string, string> {
  const entries = Array.isArray(extraArgs)
    ? extraArgs.filter(isDocument).map(({ name, value }) => [name, value])
    : Object.entries(extraArgs ?? {});
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}

export const apiServerFlagsOf = (source: Pick<Recipe, "kubeadmDocuments">): Record<string, string> =>
  flagsOf(mapAt(documentOf(source, "ClusterConfiguration"), "apiServer"));

export type KubeletSources = Pick<Recipe, "kubeadmDocuments" | "hostConfig" | "groupConfigs">;

/** Whether the image or the Clusterfile says where some kubelet gets its serving certificate from. */
export function hasOwnKubeletCertificates(recipe: KubeletSources): boolean {
  const hostConfigs = [recipe.hostConfig, ...recipe.groupConfigs.map(({ hostConfig }) => hostConfig)];
  const documents: Document[] = [
    documentOf(recipe, "KubeletConfiguration"),
    ...hostConfigs.map((config) => JSON.parse(config?.kubelet || "{}")),
  ];
  const flags = kubeletArgumentsOf(recipe, { roles: ["master"] });
  return (
    documents.some(({ serverTLSBootstrap, tlsCertFile }) => serverTLSBootstrap || tlsCertFile) ||
    Boolean(flags["tls-cert-file"]) ||
    String(flags["rotate-server-certificates"]) === "true"
  );
}

export const signsKubelets = (recipe: KubeletSources): boolean =>
  isHardened(recipe) && !hasOwnKubeletCertificates(recipe);

const READS = ["get", "list", "watch"];

/** No rule goes beyond Metadata, so the log holds no object's content, wherever a secret may have been put. */
const AUDIT_POLICY: Document = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  rules: [
    { level: "Metadata", resources: [{ group: "", resources: ["secrets", "serviceaccounts/token"] }] },
    { level: "None", nonResourceURLs: ["/healthz*", "/livez*", "/readyz*", "/version"] },
    // The cluster's own routine would push what people did out of the rotated files within hours.
    {
      level: "None",
      verbs: [...READS, "create", "update", "patch"],
      resources: [
        { group: "coordination.k8s.io", resources: ["leases"] },
        { group: "", resources: ["events"] },
        { group: "events.k8s.io", resources: ["events"] },
      ],
    },
    { level: "Metadata", resources: [{ group: "", resources: ["pods/exec", "pods/attach", "pods/portforward"] }] },
    { level: "None", verbs: READS, userGroups: ["system:nodes", "system:serviceaccounts:kube-system"] },
    {
      level: "None",
      verbs: READS,
      users: ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"],
    },
    {
      level: "None",
      userGroups: ["system:nodes"],
      resources: [{ group: "", resources: ["nodes/status", "pods/status"] }],
    },
    { level: "Metadata" },
  ],
};

/** The API versions of Pod Security's configuration, each with the first minor version of Kubernetes that reads it. */
const POD_SECURITY_VERSIONS: Record<string, number> = { v1: 25, v1beta1: 23, v1alpha1: 22 };

/** Each version has its own file, so that an API server which restarts before its upgrade still reads the old one. */
const admissionFileOf = (version: string): string => `${SECURITY_FOLDER}/admission-${version}.yaml`;

export function admissionFileFor(minor: number): string {
  const [version = "v1"] = Object.entries(POD_SECURITY_VERSIONS).find(([, first]) => minor >= first) ?? [];
  return admissionFileOf(version);
}

const admissionConfiguration = (version: string): Document => ({
  apiVersion: "apiserver.config.k8s.io/v1",
  kind: "AdmissionConfiguration",
  plugins: [
    {
      name: "PodSecurity",
      configuration: {
        apiVersion: `pod-security.admission.config.k8s.io/${version}`,
        kind: "PodSecurityConfiguration",
        // Only pods are refused. `warn` tells whoever creates a Deployment that its pods will be.
        defaults: { enforce: "restricted", "enforce-version": "latest", warn: "restricted", "warn-version": "latest" },
        exemptions: { namespaces: EXEMPT_NAMESPACES },
      },
    },
  ],
});

const API_SERVER_FILES: [path: string, content: Document][] = [
  [AUDIT_POLICY_FILE, AUDIT_POLICY],
  ...Object.keys(POD_SECURITY_VERSIONS).map((version): [string, Document] => [
    admissionFileOf(version),
    admissionConfiguration(version),
  ]),
];

const HEADER = "# Written by Slipway, for spec.security.profile.\n";

// kubeadm and the image's scripts write these files with mode 644, and the kubelet is restarted after each such write.
const DROP_IN = `${HEADER}[Service]
ExecStartPre=-/bin/chmod -f go= /var/lib/kubelet/config.yaml /etc/systemd/system/kubelet.service /etc/systemd/system/kubelet.service.d/10-kubeadm.conf
`;

/** Returns the content of each file that the recipe's profile gives a host, by its path. */
export function hardeningFiles(
  recipe: Pick<Recipe, "kubeadmDocuments">,
  host: { roles: string[] },
): Record<string, string> {
  if (!isHardened(recipe)) return {};
  const named = isMaster(host) ? Object.values(apiServerFlagsOf(recipe)) : [];
  const files = API_SERVER_FILES.filter(([path]) => named.includes(path)).map(([path, content]) => [
    path,
    HEADER + stringify(content, { aliasDuplicateObjects: false }),
  ]);
  return { ...Object.fromEntries(files), [KUBELET_DROP_IN]: DROP_IN };
}

/** The strictest profile that has put these files on a host. It is the last witness once the manifests are gone. */
export function profileOfFiles(paths: string[]): SecurityProfile {
  if (Object.keys(POD_SECURITY_VERSIONS).some((version) => paths.includes(admissionFileOf(version))))
    return "restricted";
  return paths.length > 0 ? "hardened" : "none";
}
