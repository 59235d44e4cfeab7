import { distributionOf } from "../../../lib/cluster/distribution.js";
import { canSpareMaster, runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Phase } from "../../../lib/contracts/phases.js";
import type { Impact, Plan, Recipe, Stage } from "../../../lib/contracts/types.js";
import { INPUT } from "../../../lib/steps/inputs.js";

interface Disturber {
  /** What happens to a host, as the plan's summary says it. */
  what: string;
  /** The phases, and the actions of the changes, that do this to their hosts. */
  phases?: Phase[];
  actions?: string[];
  /** A change of settings does this if it restarts something that matches. */
  restarts?: RegExp;
  mastersOnly?: boolean;
  /** On a master, its API server and etcd member may stop for a while. */
  stopsControlPlane?: boolean;
}

const KUBELET = "kubelet restarted";

/** A phase or a change that disturbs what runs on a host needs a row here. */
const DISTURBERS: Disturber[] = [
  { what: "drained", phases: ["drain"] },
  { what: "rebooted", phases: ["reboot"], stopsControlPlane: true },
  { what: "your command runs", phases: ["maintain"] },
  { what: "upgrade hooks run", phases: ["upgrade-host", "upgrade", "rollback"] },
  {
    what: "control plane restarted",
    phases: [
      "control-plane-gate",
      "renew-certificates",
      "switch-ca",
      "unpin-api-server",
      "move-node",
      "stop-master",
      "restore",
    ],
    actions: ["revert-server"],
    restarts: /^kube-apiserver$/,
    mastersOnly: true,
    stopsControlPlane: true,
  },
  { what: "API server restarted", phases: ["load-keys"], stopsControlPlane: true },
  {
    what: KUBELET,
    phases: ["kubelet", "node-gate", "move-node", "switch-endpoint", "switch-ca", "revert-kubelet"],
    actions: ["restart-kubelet", "harden-node", "renew-kubelet-certificate"],
    restarts: /^kubelet$/,
  },
  { what: "kube-proxy restarted", phases: ["switch-endpoint"] },
  { what: "containerd restarted", actions: ["restart-containerd"], restarts: /^containerd$/ },
  { what: "Docker restarted, with its containers", restarts: /^docker$/, stopsControlPlane: true },
  { what: "etcd member paused", phases: ["etcd-defragment"], stopsControlPlane: true },
  {
    what: "controller manager or scheduler restarted",
    actions: ["revert-controller"],
    restarts: /^kube-(controller-manager|scheduler)$/,
  },
  {
    what: "your units restarted",
    restarts: /^(?!(kubelet|containerd|docker|kube-(apiserver|controller-manager|scheduler))$)/,
  },
  { what: "keepalived started, reloaded or stopped", phases: ["virtual-ip"] },
  { what: "DNS pod restarted", actions: ["restart-dns"] },
  { what: "reset", phases: ["reset"] },
];

type Steps = Pick<Plan, "stages" | "changes" | "hosts">;

/** Says which running hosts a plan disturbs, and whether the Kubernetes API goes away. */
export function impactOf({ stages, changes, hosts }: Steps, recipe: Recipe): Impact {
  const hostsWith = (...actions: string[]): string[] =>
    changes.filter(({ action, host }) => host && actions.includes(action)).map(({ host }) => host);
  const has = (action: string): boolean => changes.some((change) => change.action === action);
  const removed = new Set(hostsWith("remove-master", "remove-worker"));
  const joining = new Set(hostsWith("add-master", "add-worker", "surge-up"));
  // A host that changes its role runs until it leaves, although it also joins.
  const isNew = (address: string): boolean => joining.has(address) && !removed.has(address);
  const runsControlPlane = (address: string): boolean => isMaster(hosts[address] ?? { roles: [] });
  const disturbedBy = ({ phases = [], actions = [], restarts, mastersOnly }: Disturber): string[] => {
    const restartsIn = (stage: Stage): string[] =>
      stage.phase === "switch-settings" ? INPUT.settingsTurn.read({ command: stage }).restarts : [];
    const inStages = stages
      .filter(
        (stage) =>
          phases.some((each) => each === stage.phase) || restartsIn(stage).some((name) => restarts?.test(name)),
      )
      .flatMap((stage) => stage.hosts);
    const running = [...inStages.filter((address) => !isNew(address)), ...hostsWith(...actions)];
    return [...new Set(running)].filter((address) => !mastersOnly || runsControlPlane(address));
  };
  const found = DISTURBERS.map((row) => ({ ...row, hosts: disturbedBy(row) })).filter((row) => row.hosts.length > 0);
  const disturbances = found.map((row) => ({ what: row.what, hosts: row.hosts }));

  // Without static pods, one service runs a master's kubelet and its control plane.
  const stops = ({ what, stopsControlPlane }: Disturber): boolean =>
    stopsControlPlane ?? (what === KUBELET && !distributionOf(recipe).hasStaticPodControlPlane);
  const stopsMaster = found.some((row) => stops(row) && row.hosts.some(runsControlPlane));
  // A master that joins or leaves may not be there when another restarts.
  const passing = new Set([...joining, ...hostsWith("remove-master")]);
  const masters = Object.keys(hosts).filter((address) => runsControlPlane(address) && !passing.has(address));
  const apiOutage = (): string => {
    if (has("delete")) return "for good, since the cluster is deleted";
    if (has("restore")) return "until the backup has been restored";
    if (!stopsMaster || canSpareMaster(recipe, masters)) return "";
    // An external etcd stops only with its host.
    if (!runsEtcd(recipe) && masters.length > 1)
      return stages.some(({ phase }) => phase === "reboot") ? "while a master reboots that etcd cannot do without" : "";
    return masters.length > 1
      ? "while either master restarts, since etcd needs both"
      : "while the only master restarts";
  };
  return { disturbances, apiOutage: apiOutage() };
}
