// Section 5 of the benchmark, which is about the objects in the cluster.
import { parse } from "yaml";
import { EXEMPT_NAMESPACES, FIRST_MINOR_OF_POD_SECURITY, POD_SECURITY_LABEL } from "../../../lib/cluster/hardening.js";
import { type Document, isDocument, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import { byHand, type Check, type Control, listIn, onHosts, PASS, passIf, type Verdict } from "./control.js";
import type { ClusterEvidence, HostEvidence } from "./evidence.js";

const LEVELS = ["privileged", "baseline", "restricted"];
const SYSTEM_NAMESPACES: string[] = [...EXEMPT_NAMESPACES, "kube-public", "kube-node-lease"];
const KUBEADM_ADMINISTRATORS: string[] = ["Group system:masters", "Group kubeadm:cluster-admins"];
const NAMES_SHOWN = 10;

function some(names: string[]): string {
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "";
  return `${names.slice(0, NAMES_SHOWN).join(", ")}${more}`;
}

const workloadNamespaces = ({ namespaces }: ClusterEvidence): ClusterEvidence["namespaces"] =>
  namespaces.filter(({ name }) => !SYSTEM_NAMESPACES.includes(name));

/** Returns undefined if the plugin's settings cannot be told from the admission configuration alone. */
function podSecuritySettings({ flags, contents }: HostEvidence): Document | undefined {
  const flag = "admission-control-config-file";
  if (!flags["kube-apiserver"]?.[flag]) return {};
  try {
    const plugins: unknown[] = parse(contents[flag] ?? "", { logLevel: "error" }).plugins ?? [];
    const plugin = plugins.filter(isDocument).find(({ name }) => name === "PodSecurity") ?? {};
    return plugin.path && !plugin.configuration ? undefined : mapAt(plugin, "configuration");
  } catch {
    return undefined;
  }
}

/** A namespace whose own label asks for less is an exception that someone has made, and is only listed. */
function judgeLevels(cluster: ClusterEvidence, host: HostEvidence, needed: string): Verdict[] {
  const [flags, settings] = [host.flags["kube-apiserver"], podSecuritySettings(host)];
  if (!flags) return [{ state: "unknown", detail: "kube-apiserver is not running" }];
  if (!settings) return [{ state: "manual", detail: "Pod Security's settings are not in the admission configuration" }];
  const hasGate =
    cluster.minor >= FIRST_MINOR_OF_POD_SECURITY || listIn(flags["feature-gates"]).includes("PodSecurity=true");
  if (!hasGate || listIn(flags["disable-admission-plugins"]).includes("PodSecurity"))
    return [{ state: "fail", detail: "Pod Security admission is off" }];
  const exempt = listIn(mapAt(settings, "exemptions").namespaces);
  const below = workloadNamespaces(cluster).flatMap(({ name, labels }) => {
    const own = exempt.includes(name) ? "privileged" : labels[POD_SECURITY_LABEL];
    const level = own ?? String(mapAt(settings, "defaults").enforce || "privileged");
    return LEVELS.indexOf(level) < LEVELS.indexOf(needed) ? { name, isChosen: own !== undefined } : [];
  });
  const [chosen = [], open = []] = [true, false].map((wanted) =>
    below.filter(({ isChosen }) => isChosen === wanted).map(({ name }) => name),
  );
  return [
    passIf(open.length === 0, `the level ${needed} is not enforced in ${some(open)}`),
    chosen.length > 0 ? { state: "manual", detail: `a level below ${needed} was chosen for ${some(chosen)}` } : PASS,
  ];
}

const enforced = (number: number, title: string, level: string): Control => [
  `5.2.${number}`,
  title,
  (cluster) => onHosts("masters", (host) => judgeLevels(cluster, host, level))(cluster),
  "restricted",
];

const noNamespace =
  (isOpen: (cluster: ClusterEvidence, name: string) => boolean, detail: string): Check =>
  (cluster) => {
    const open = workloadNamespaces(cluster).flatMap(({ name }) => (isOpen(cluster, name) ? name : []));
    return [passIf(open.length === 0, `${detail} ${some(open)}`)];
  };

const fewAdministrators: Check = ({ administrators }) => {
  const added = administrators.filter((name) => !KUBEADM_ADMINISTRATORS.includes(name));
  return [added.length > 0 ? { state: "manual", detail: `it is bound to ${some(added)}` } : PASS];
};

export const POLICY_CONTROLS: Control[] = [
  ["5.1.1", "Few subjects have the role cluster-admin", fewAdministrators, "owner"],
  byHand("5.1.2", "Few subjects can read Secrets"),
  byHand("5.1.3", "Roles name their verbs and resources, without wildcards"),
  byHand("5.1.4", "Few subjects can create pods"),
  [
    "5.1.5",
    "Pods get no token of a default service account",
    noNamespace(({ withMountedDefaults }, name) => withMountedDefaults.includes(name), "the token is mounted in"),
    "owner",
  ],
  byHand("5.1.6", "Only pods that call the API have a token"),
  byHand("5.1.7", "Nobody works as the group system:masters"),
  byHand("5.1.8", "Few subjects can bind, escalate or impersonate"),
  byHand("5.1.9", "Few subjects can create persistent volumes"),
  byHand("5.1.10", "Few subjects can use nodes/proxy"),
  byHand("5.1.11", "Few subjects can approve certificate requests"),
  byHand("5.1.12", "Few subjects can change admission webhooks"),
  byHand("5.1.13", "Few subjects can create service accounts' tokens"),
  enforced(1, "A policy limits what pods may do", "baseline"),
  enforced(2, "Privileged containers are refused", "baseline"),
  enforced(3, "Pods cannot see the host's processes", "baseline"),
  enforced(4, "Pods cannot share the host's IPC", "baseline"),
  enforced(5, "Pods cannot use the host's network", "baseline"),
  enforced(6, "Containers cannot gain privileges", "restricted"),
  enforced(7, "Containers cannot run as root", "restricted"),
  enforced(8, "Containers lack NET_RAW", "restricted"),
  enforced(9, "Containers cannot add capabilities", "restricted"),
  enforced(10, "Containers drop the usual capabilities", "restricted"),
  enforced(11, "Windows host processes are refused", "baseline"),
  enforced(12, "Pods cannot mount the host's files", "baseline"),
  enforced(13, "Pods cannot take the host's ports", "baseline"),
  byHand("5.3.1", "The pod network enforces NetworkPolicy"),
  [
    "5.3.2",
    "Every namespace has a NetworkPolicy",
    noNamespace(({ withPolicies }, name) => !withPolicies.includes(name), "there is none in"),
    "owner",
  ],
  byHand("5.4.1", "Pods read Secrets from files, and not from variables"),
  byHand("5.4.2", "A store for secrets outside the cluster has been considered"),
  byHand("5.5.1", "An admission webhook checks where images come from"),
  byHand("5.6.1", "Namespaces separate what different people manage"),
  byHand("5.6.2", "Pods ask for a seccomp profile"),
  byHand("5.6.3", "Pods have a security context"),
  [
    "5.6.4",
    "No pod runs in the namespace default",
    ({ hasPodsInDefault }) => [passIf(!hasPodsInDefault, "it has pods")],
    "owner",
  ],
];
