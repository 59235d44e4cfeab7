// Section 4 of the benchmark. A control that names nothing that meets it is met by `hardened`.
import { FIRST_MINOR_OF_SECCOMP_DEFAULT } from "../../../lib/cluster/hardening.js";
import { type Document, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import {
  byHand,
  type Check,
  type Control,
  hasStrongCiphers,
  modeAtMost,
  onEach,
  onFlags,
  onHosts,
  onKubelets,
  ownedBy,
  passIf,
} from "./control.js";

const ofRoot = (number: number, what: string, kind: string, mode = 0o600): Control[] => [
  [
    `4.1.${number}`,
    `Only its owner can ${mode === 0o600 ? "read" : "change"} ${what}`,
    modeAtMost("nodes", kind, mode),
  ],
  [`4.1.${number + 1}`, `Root owns ${what}`, ownedBy("nodes", kind)],
];

/** The kubelet reports its settings with its flags and defaults applied, and leaves out most that are false or 0. */
function setting(path: string, isMet: (value: unknown) => unknown): Check {
  const keys = path.split(".");
  return onKubelets((settings) => {
    const value = keys.slice(0, -1).reduce<Document>(mapAt, settings)[keys.at(-1) ?? ""];
    return passIf(isMet(value), `${path} is ${value ?? "not set"}`);
  });
}

const hasSeccompDefault: Check = (cluster) =>
  cluster.minor >= FIRST_MINOR_OF_SECCOMP_DEFAULT ? setting("seccompDefault", Boolean)(cluster) : [];

export const NODE_CONTROLS: Control[] = [
  ...ofRoot(1, "the kubelet's unit", "kubelet-unit"),
  ...ofRoot(3, "kube-proxy's kubeconfig on the host", "proxy-kubeconfig"),
  ...ofRoot(5, "the kubelet's kubeconfig", "kubelet-kubeconfig"),
  ...ofRoot(7, "the CA of the kubelet's clients", "client-ca", 0o644),
  ...ofRoot(9, "the kubelet's config.yaml", "kubelet-settings"),
  [
    "4.2.1",
    "The kubelet refuses anonymous requests",
    setting("authentication.anonymous.enabled", (value) => value === false),
  ],
  ["4.2.2", "The kubelet asks the API who may call it", setting("authorization.mode", (value) => value === "Webhook")],
  ["4.2.3", "The kubelet verifies clients' certificates", setting("authentication.x509.clientCAFile", Boolean)],
  ["4.2.4", "The kubelet has no port without a login", setting("readOnlyPort", (value) => !value)],
  ["4.2.5", "Idle streams are closed", setting("streamingConnectionIdleTimeout", (value) => value !== "0s")],
  ["4.2.6", "The kubelet keeps its iptables chains", setting("makeIPTablesUtilChains", Boolean)],
  [
    "4.2.7",
    "The kubelet goes by the host's name",
    onFlags("kubelet", (flags) => passIf(!flags["hostname-override"], "--hostname-override is set")),
    { note: "Slipway pins the Node's name, so that the node survives a new host name." },
  ],
  byHand("4.2.8", "The kubelet's rate of Events suits the cluster"),
  [
    "4.2.9",
    "The kubelet serves a certificate that the cluster signed",
    onEach(
      "nodes",
      ({ servingFault }) => servingFault,
      (fault) => passIf(!fault, `its certificate ${fault}`),
    ),
  ],
  ["4.2.10", "The kubelet renews its client certificate", setting("rotateCertificates", Boolean)],
  [
    "4.2.11",
    "The rotation of serving certificates is not switched off",
    setting("featureGates.RotateKubeletServerCertificate", (value) => value !== false),
  ],
  [
    "4.2.12",
    "The kubelet accepts only strong ciphers",
    onKubelets(({ tlsCipherSuites }) => hasStrongCiphers(tlsCipherSuites)),
  ],
  ["4.2.13", "A pod's processes are limited", setting("podPidsLimit", (value) => Number(value) > 0), "restricted"],
  ["4.2.14", "Containers get a seccomp profile by default", hasSeccompDefault, "restricted"],
  byHand("4.2.15", "The kubelet's unit limits which addresses may call it"),
  [
    "4.3.1",
    "kube-proxy serves its metrics on loopback only",
    onHosts("nodes", ({ proxyMetrics }) =>
      proxyMetrics.map((address) => passIf(/^(127\.|\[::1\])/.test(address), `it listens on ${address}`)),
    ),
  ],
];
