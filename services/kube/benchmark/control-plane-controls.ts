// Sections 1 to 3 of the benchmark. A control that names nothing that meets it is met by `hardened`.

import { certificatesIn } from "../../../lib/cluster/authority.js";
import { parseEncryptionRules } from "../../../lib/cluster/encryption-at-rest.js";
import {
  byHand,
  type Check,
  type Control,
  type FlagRule,
  hasStrongCiphers,
  isSet,
  isSwitched,
  lists,
  modeAtMost,
  omits,
  onFlags,
  ownedBy,
  passIf,
} from "./control.js";

/** The benchmark has two controls for each kind of file, with consecutive numbers: its mode, and its owner. */
const privateToRoot = (number: number, what: string, kind: string): Control[] => [
  [`1.1.${number}`, `Only its owner can read ${what}`, modeAtMost("masters", kind, 0o600)],
  [`1.1.${number + 1}`, `Root owns ${what}`, ownedBy("masters", kind)],
];

const FILES: Control[] = [
  ...privateToRoot(1, "the API server's manifest", "kube-apiserver-manifest"),
  ...privateToRoot(3, "the controller manager's manifest", "kube-controller-manager-manifest"),
  ...privateToRoot(5, "the scheduler's manifest", "kube-scheduler-manifest"),
  ...privateToRoot(7, "etcd's manifest", "etcd-manifest"),
  [
    "1.1.9",
    "Only their owner can read the pod network's files",
    modeAtMost("masters", "pod-network", 0o600),
    { note: "The pod network writes these files again whenever its pod starts." },
  ],
  ["1.1.10", "Root owns the pod network's files", ownedBy("masters", "pod-network")],
  ["1.1.11", "Only its owner can enter etcd's data folder", modeAtMost("masters", "etcd-data", 0o700)],
  [
    "1.1.12",
    "The user etcd owns etcd's data folder",
    ownedBy("masters", "etcd-data", "etcd:etcd"),
    { note: "kubeadm runs etcd as root, and another owner would only be one more who can read the data." },
  ],
  ...privateToRoot(13, "the administrators' kubeconfigs", "admin-config"),
  ...privateToRoot(15, "the scheduler's kubeconfig", "scheduler-config"),
  ...privateToRoot(17, "the controller manager's kubeconfig", "controller-manager-config"),
  ["1.1.19", "Root owns all of /etc/kubernetes/pki", ownedBy("masters", "pki")],
  ["1.1.20", "Only their owner can change the certificates", modeAtMost("masters", "pki", 0o644, ".crt")],
  ["1.1.21", "Only their owner can read the private keys", modeAtMost("masters", "pki", 0o600, ".key")],
];

const api = (rule: FlagRule): Check => onFlags("kube-apiserver", rule);

/** A file may take the flag's place, and is not read here. */
const unlessInFile =
  (file: string, rule: FlagRule): FlagRule =>
  (flags, host) =>
    flags[file] ? { state: "manual", detail: `the file of --${file} decides` } : rule(flags, host);

const authorizers = (rule: FlagRule): Check =>
  api(
    unlessInFile("authorization-config", (flags, host) =>
      rule({ "authorization-mode": "AlwaysAllow", ...flags }, host),
    ),
  );

const isAtLeast =
  (name: string, least: number): FlagRule =>
  (flags) =>
    passIf(Number(flags[name]) >= least, `--${name} is ${flags[name] ? `below ${least}` : "not set"}`);

const encryptsSecrets: FlagRule = (_flags, { contents }) => {
  const rules = parseEncryptionRules(contents["encryption-provider-config"] ?? "");
  const rule = rules.find(({ resources }) => resources.some((name) => ["secrets", "*.", "*.*"].includes(name)));
  const [provider = "identity"] = rule?.keys[0]?.name.split(":") ?? [];
  const detail = provider === "identity" ? "Secrets are stored unencrypted" : `Secrets are written with ${provider}`;
  return passIf(["aescbc", "kms", "secretbox"].includes(provider), detail);
};

const ENABLED = "enable-admission-plugins";
const DISABLED = "disable-admission-plugins";
const noProfiling = isSwitched("profiling", false, true);

const API_SERVER: Control[] = [
  [
    "1.2.1",
    "The API server refuses anonymous requests",
    api(unlessInFile("authentication-config", isSwitched("anonymous-auth", false, true))),
    { note: "The kubelet's probes and the nodes' proxies ask for the API server's health without a login." },
  ],
  [
    "1.2.2",
    "No static tokens are accepted",
    api((flags) => passIf(!flags["token-auth-file"], "--token-auth-file is set")),
  ],
  ["1.2.3", "Services cannot claim external IPs", api(lists(ENABLED, "DenyServiceExternalIPs")), "restricted"],
  [
    "1.2.4",
    "The API server logs in to kubelets by certificate",
    api(isSet("kubelet-client-certificate", "kubelet-client-key")),
  ],
  ["1.2.5", "The API server verifies the kubelets' certificates", api(isSet("kubelet-certificate-authority"))],
  ["1.2.6", "Not every request is authorized", authorizers(omits("authorization-mode", "AlwaysAllow"))],
  ["1.2.7", "A kubelet reads only its own node's objects", authorizers(lists("authorization-mode", "Node"))],
  ["1.2.8", "RBAC is on", authorizers(lists("authorization-mode", "RBAC"))],
  [
    "1.2.9",
    "The rate of Events is limited",
    api(lists(ENABLED, "EventRateLimit")),
    { note: "The plugin is in alpha, and its limits depend on the cluster's size." },
  ],
  ["1.2.10", "Not every request is admitted", api(omits(ENABLED, "AlwaysAdmit"))],
  [
    "1.2.11",
    "Every pod pulls its images",
    api(lists(ENABLED, "AlwaysPullImages")),
    { note: "No pod could then start while the registry is down, not even the pod network's." },
  ],
  ["1.2.12", "Each pod gets a service account", api(omits(DISABLED, "ServiceAccount"))],
  ["1.2.13", "Nothing is created in a namespace that is being deleted", api(omits(DISABLED, "NamespaceLifecycle"))],
  ["1.2.14", "A kubelet changes only its own Node and pods", api(lists(ENABLED, "NodeRestriction"))],
  ["1.2.15", "The API server serves no profiles", api(noProfiling)],
  ["1.2.16", "The API server writes an audit log", api(isSet("audit-log-path"))],
  ["1.2.17", "Audit logs are kept for 30 days", api(isAtLeast("audit-log-maxage", 30))],
  ["1.2.18", "Ten rotated audit logs are kept", api(isAtLeast("audit-log-maxbackup", 10))],
  ["1.2.19", "An audit log holds 100 MB before it is rotated", api(isAtLeast("audit-log-maxsize", 100))],
  byHand("1.2.20", "The timeout of requests suits the cluster"),
  ["1.2.21", "A deleted service account's token stops working", api(isSwitched("service-account-lookup", true, true))],
  ["1.2.22", "Service accounts' tokens have a key of their own", api(isSet("service-account-key-file"))],
  ["1.2.23", "The API server logs in to etcd by certificate", api(isSet("etcd-certfile", "etcd-keyfile"))],
  ["1.2.24", "The API server has a serving certificate", api(isSet("tls-cert-file", "tls-private-key-file"))],
  ["1.2.25", "The API server verifies clients' certificates", api(isSet("client-ca-file"))],
  ["1.2.26", "The API server verifies etcd's certificate", api(isSet("etcd-cafile"))],
  ["1.2.27", "Encryption at rest is configured", api(isSet("encryption-provider-config"))],
  ["1.2.28", "Secrets are written with a strong provider", api(encryptsSecrets)],
  [
    "1.2.29",
    "The API server accepts only strong ciphers",
    api((flags) => hasStrongCiphers(flags["tls-cipher-suites"])),
  ],
  [
    "1.2.30",
    "Pods' tokens expire when they say they do",
    api(isSwitched("service-account-extend-token-expiration", false, true)),
    "restricted",
  ],
];

const controllers = (rule: FlagRule): Check => onFlags("kube-controller-manager", rule);

const bindsLoopback: FlagRule = (flags) =>
  passIf(/^(127\.|::1$)/.test(flags["bind-address"] ?? ""), "--bind-address is not a loopback address");

const CONTROLLERS: Control[] = [
  ["1.3.1", "Finished pods are deleted beyond a set number", controllers(isSet("terminated-pod-gc-threshold"))],
  ["1.3.2", "The controller manager serves no profiles", controllers(noProfiling)],
  [
    "1.3.3",
    "Each controller has its own credentials",
    controllers(isSwitched("use-service-account-credentials", true, false)),
  ],
  ["1.3.4", "The controller manager has a key for tokens", controllers(isSet("service-account-private-key-file"))],
  ["1.3.5", "Pods are given the cluster's CA", controllers(isSet("root-ca-file"))],
  [
    "1.3.6",
    "The controller manager can sign kubelets' serving certificates",
    controllers(omits("feature-gates", "RotateKubeletServerCertificate=false")),
  ],
  ["1.3.7", "The controller manager listens on loopback only", controllers(bindsLoopback)],
  ["1.4.1", "The scheduler serves no profiles", onFlags("kube-scheduler", unlessInFile("config", noProfiling))],
  ["1.4.2", "The scheduler listens on loopback only", onFlags("kube-scheduler", bindsLoopback)],
];

const etcd = (rule: FlagRule): Check => onFlags("etcd", rule);

const hasOwnAuthority: FlagRule = (_flags, { contents }) => {
  const [own = [], clusters = []] = ["trusted-ca-file", "client-ca-file"].map((flag) =>
    certificatesIn(contents[flag] ?? ""),
  );
  if (own.length === 0 || clusters.length === 0) return { state: "unknown", detail: "a CA's file could not be read" };
  const isShared = own.some(({ publicKey }) => clusters.some((other) => other.publicKey.equals(publicKey)));
  return passIf(!isShared, "etcd trusts the cluster's CA, and so every client of the API");
};

const ETCD: Control[] = [
  ["2.1", "etcd serves its clients over TLS", etcd(isSet("cert-file", "key-file"))],
  ["2.2", "etcd requires a certificate of its clients", etcd(isSwitched("client-cert-auth", true, false))],
  ["2.3", "etcd signs no certificate for clients by itself", etcd(isSwitched("auto-tls", false, false))],
  ["2.4", "etcd's members talk over TLS", etcd(isSet("peer-cert-file", "peer-key-file"))],
  ["2.5", "etcd requires a certificate of other members", etcd(isSwitched("peer-client-cert-auth", true, false))],
  ["2.6", "etcd signs no certificate for members by itself", etcd(isSwitched("peer-auto-tls", false, false))],
  ["2.7", "etcd has a CA of its own", etcd(hasOwnAuthority)],
];

export const CONTROL_PLANE_CONTROLS: Control[] = [
  ...[...FILES, ...API_SERVER, ...CONTROLLERS, ...ETCD],
  byHand("3.1.1", "People do not log in with client certificates"),
  byHand("3.1.2", "People do not log in with service accounts' tokens"),
  byHand("3.1.3", "People do not log in with bootstrap tokens"),
  ["3.2.1", "The API server has an audit policy", api(isSet("audit-policy-file"))],
  byHand("3.2.2", "The audit policy records what matters to you"),
];
