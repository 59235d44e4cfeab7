import { isInScope } from "../../../lib/cluster/hooks-for.js";
import type { Hook, Problem } from "../../../lib/contracts/types.js";
import { problem } from "../../../lib/errors.js";
import { addressesOf } from "../cluster/observed.js";
import { type Edit, HOSTS } from "./compare-specs.js";
import type { DraftDifference } from "./differences.js";
import type { Draft } from "./draft.js";

interface Effects {
  subject: RegExp;
  /** What an edit of the subject brings about, by the actions of the changes that it may cause. */
  by?: Record<string, string>;
  /** Its effect if the plan has none of those changes. Leave it out if the edit may cause others too. */
  otherwise?: string;
}

const NO_EFFECT = "no effect on the running cluster";
const JOINING_HOOK: RegExp =
  /^Plugin\[.*, (pre-rootfs|pre-init|pre-kubeadm-(init|join)|post-init|post-install|post-scaleup)-host( #\d+)?\]/;

const HOST_CONFIG: RegExp = /^spec\.(hosts\[\]\.)?hostConfig\./;

const BY_FILES = {
  "update-files": "the files that it changes are written again",
  "launch-app": "the apps that it changes are launched again",
  "update-settings": "any of kubeadm's settings that it changes are rolled out",
  "upgrade-node": "each node gets it in its turn",
};

/** The first row that matches a subject counts. */
const EFFECTS: Effects[] = [
  { subject: /^spec\.(hosts\[\]\.)?ssh\b/, otherwise: `${NO_EFFECT}; Slipway records the new login` },
  { subject: /^spec\.hosts\[\]\.(roles|labels|taints)/, by: { relabel: "updates the Node" } },
  {
    subject: /^spec\.(hosts\[\]\.)?env\./,
    by: BY_FILES,
    otherwise: "no effect now; hooks and scripts get it when they next run",
  },
  { subject: /^Config\b/, by: { ...BY_FILES, "activate-configs": "its readers restart if activate-configs names it" } },
  { subject: HOST_CONFIG, by: { "host-config": "changes the setting on the hosts" } },
  { subject: /^Application\b/, by: { "launch-app": BY_FILES["launch-app"] } },
  {
    subject: /^spec\.apps\b/,
    by: { "launch-app": BY_FILES["launch-app"], "remove-app": "apps that leave the list are uninstalled" },
  },
  { subject: JOINING_HOOK, otherwise: "no effect on hosts that have joined; it applies to those that join" },
  { subject: /^Plugin\b/, otherwise: "no effect until an operation reaches the hook's phase" },
  {
    subject: /^ClusterConfiguration\.apiServer\.certSANs/,
    by: { "renew-certificates": "renews the certificates, and restarts each control plane" },
    otherwise: "no effect: a name is never removed from a certificate",
  },
  {
    subject: /^ClusterConfiguration\.controlPlaneEndpoint/,
    by: { "change-endpoint": "each node is switched to it in turn" },
  },
  { subject: /^ClusterConfiguration\b/, by: { "upgrade-control-plane": "updates each control plane in turn" } },
  { subject: /^KubeProxyConfiguration\b/, by: { "update-settings": "restarts kube-proxy" } },
  { subject: /^(Kubelet|Init|Join)Configuration\b/, by: { "upgrade-node": "restarts the kubelets in turn" } },
  { subject: /^spec\.image$/, by: { upgrade: "upgrades the cluster", rollback: "rolls the cluster back" } },
  { subject: /^spec\.registry\./, by: { "registry-login": "changes the registry's login on every host" } },
  {
    subject: /^spec\.api\.oidc\.bindings\b/,
    by: { "grant-role": "creates a role binding", "revoke-role": "deletes a role binding" },
  },
  {
    subject: /^spec\.api\.oidc\./,
    by: { "upgrade-control-plane": "updates each control plane in turn", "host-config": "updates the masters' files" },
  },
  { subject: /^spec\.hostAliases\b/, by: { "update-endpoints": "updates /etc/hosts" } },
  {
    subject: /^spec\.security\b/,
    by: { "update-settings": "the profile's settings are rolled out" },
    otherwise: "no effect: the cluster keeps the profile that it has",
  },
  {
    subject: /^spec\.api\.virtualIp$/,
    by: {
      "virtual-ip": "updates keepalived on the masters",
      "renew-certificates": "renews the certificates, and restarts each control plane",
    },
  },
  { subject: /^spec\.snapshots\b/, by: { "snapshot-timer": "updates the masters' timers" } },
  { subject: /^spec\.backups\b/, otherwise: `${NO_EFFECT}; a running server follows it for its backups` },
  { subject: /^spec\.upkeep\b/, otherwise: "no effect now; it decides what a server may change by itself" },
  { subject: /^spec\.certificates\./, otherwise: "no effect until a certificate is issued or renewed" },
  { subject: /^spec\.(upgrade|drain|surge|preflight)\./, otherwise: "no effect by itself; operations follow it" },
];

/** Says what each edit brings about, going by the changes that the planner found due. */
export function withEffects(edits: Edit[], { changes, leavingHosts }: Draft["plan"]): DraftDifference[] {
  const actions = new Set(changes.map(({ action }) => action));
  actions.delete("save-clusterfile");
  const joining = new Set(changes.filter(({ action }) => /^add-(master|worker)$/.test(action)).map(({ host }) => host));
  const leaving = new Set(leavingHosts);
  const effectOf = ({ subject, host }: Edit): string => {
    if (host !== undefined && joining.has(host)) return subject === HOSTS ? "joins" : "applies when the host joins";
    if (subject === HOSTS && leaving.has(host ?? "")) return "leaves the cluster";
    const { by = {}, otherwise } = EFFECTS.find((row) => row.subject.test(subject)) ?? {};
    const caused = Object.entries(by).flatMap(([action, words]) => (actions.has(action) ? words : []));
    return caused.join("; ") || otherwise || (actions.size > 0 ? "see the plan's changes" : NO_EFFECT);
  };
  return edits.map((edit) => ({ ...edit, effect: effectOf(edit) }));
}

/** Drops the edits of hostConfig that a host's own difference shows already, with a more exact effect. */
export function withoutRepeats(edits: Edit[], onHosts: DraftDifference[]): Edit[] {
  const byHost = new Map<string | undefined, DraftDifference[]>([[undefined, onHosts]]);
  for (const each of onHosts) if (each.host) byHost.set(each.host, [...(byHost.get(each.host) ?? []), each]);
  const isRepeated = ({ subject, host }: Edit): boolean => {
    const name = subject
      .replace(HOST_CONFIG, "hostConfig.")
      .replace(/^hostConfig\.files\[(.*)\]\.(content|mode|owner|secret|restart)$/, "$1")
      .replace(/^(hostConfig\.(proxy|containerd\.(runtimes|registries)\..*))\.\w+$/, "$1")
      .replace(/^(hostConfig\.containerd)\.mirrors\./, "$1.registries.");
    return (byHost.get(host) ?? []).some((other) => other.subject === name || other.subject.startsWith(`${name}.`));
  };
  return edits.filter((edit) => !HOST_CONFIG.test(edit.subject) || !isRepeated(edit));
}

const HOSTS_NAMED = 5;

/** A hook of a host's joining runs once, so the members keep whatever an older version of it did. */
export function hooksNotRun(edits: Edit[], hooks: Hook[], { hosts, leavingHosts }: Draft["plan"]): Problem[] {
  const members = Object.values(hosts).filter(({ address, nodeName }) => nodeName && !leavingHosts.includes(address));
  const ofJoining = edits.filter(({ subject }) => JOINING_HOOK.test(subject));
  return hooks.flatMap((hook) => {
    const own = ofJoining.filter(({ subject }) => subject.startsWith(`Plugin[${hook.name}, ${hook.phase}]`));
    const addresses = own.length > 0 ? addressesOf(members.filter((host) => isInScope(hook, host))) : [];
    if (addresses.length === 0) return [];
    const more = addresses.length > HOSTS_NAMED ? ` and ${addresses.length - HOSTS_NAMED} more` : "";
    const named = `${addresses.slice(0, HOSTS_NAMED).join(", ")}${more}`;
    const isNew = own.some(({ subject, before }) => subject.endsWith(".script") && before === undefined);
    return problem({
      code: "HOOK_NOT_RUN",
      message: `the hook ${hook.name} runs only when a host joins, and ${named} joined ${isNew ? "without it" : "with an older version of it"}`,
      next: "if those hosts need the change, make it with `slipway exec`, or remove them and add them again",
    });
  });
}
