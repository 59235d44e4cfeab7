export type WorkerService = "host-agent" | "registry" | "kube";

/** What the runner, the journal and the planners need to know of a phase, so that none of them has to name it. */
export type PhaseTrait =
  /** A cancel stops the phase in mid-step. The other phases are short, and would leave a host half configured. */
  | "interruptible"
  /** An attempt whose answer was lost may have taken effect, so the step is retried even after a cancel. */
  | "outlastsCancel"
  /** The outcome depends on which masters there are, so the step runs again when a rolled-back host is retried. */
  | "followsTopology"
  /** The check holds only for the next step, so a resume repeats it. */
  | "holdsForNextStepOnly"
  /** Once the step has succeeded, the cluster runs the new image, and its record may name that image. */
  | "commitsImage"
  /** The phase marks a host as this cluster's. */
  | "claimsHost"
  /** The phase removes that mark. */
  | "releasesHost"
  /** The phase runs the image's init-kube.sh, which in sealer's own images turns the firewall off. */
  | "runsInitKube"
  /** The phase wipes what is left of a node before it sets the node up again. */
  | "rebuildsNode"
  /** Once the phase has succeeded, the host runs a kubelet with a configuration that kubeadm has just written. */
  | "startsNode"
  /** The phase writes the kubelet's or the container runtime's configuration anew, without the host's own entries. */
  | "overwritesSettings"
  /** The phase writes Slipway's record on the Node. */
  | "recordsNode"
  /** The phase writes a master's Configs or its API server's flags, either of which may change the encryption keys. */
  | "mayChangeEncryptionKeys"
  /** The phase may stop the API server of a master that stays in the cluster, so the virtual IP leaves it first. */
  | "stopsApiServer"
  /** The phase copies the registry's images between replicas, and continues from its own copies when it is resumed. */
  | "copiesRegistry"
  /** The phase takes an image's files from the image store to a host or a registry, or launches its apps. */
  | "deliversImage"
  /** The phase's hooks run again in every scale-up or upgrade. Other hooks run once while a host is in the cluster. */
  | "repeatsPerOperation";

interface PhaseDefinition<S extends WorkerService> {
  service: S;
  deadlineSeconds: number;
  traits: PhaseTrait[];
}

function on<S extends WorkerService>(service: S, minutes: number, ...traits: PhaseTrait[]): PhaseDefinition<S> {
  return { service, deadlineSeconds: minutes * 60, traits };
}

const hook = (...traits: PhaseTrait[]): PhaseDefinition<"host-agent"> =>
  on("host-agent", 60, "interruptible", ...traits);

// Moving data has no natural limit. Such a step fails by itself once it makes no progress.
const A_WEEK: number = 7 * 24 * 60;

/** Each phase's service, default deadline and traits. Journals store these names, so renaming one is a migration. */
export const PHASES = {
  preflight: on("host-agent", 5, "claimsHost"),
  "host-aliases": on("host-agent", 5),
  rootfs: on("host-agent", 120, "interruptible", "mayChangeEncryptionKeys", "deliversImage"),
  "rootfs-files": on("host-agent", 15, "mayChangeEncryptionKeys", "deliversImage"),
  "note-configs": on("host-agent", 5),
  hostname: on("host-agent", 5),
  "check-name": on("host-agent", 5),
  firewall: on("host-agent", 10),
  "check-ports": on("host-agent", 5),
  selinux: on("host-agent", 5),
  "restore-defences": on("host-agent", 10),
  "container-runtime": on("host-agent", 15, "overwritesSettings"),
  "api-proxy": on("host-agent", 5, "followsTopology"),
  "remove-api-proxy": on("host-agent", 5),
  "fit-containerd": on("host-agent", 5),
  "retire-names": on("host-agent", 5),
  "retire-balancer": on("host-agent", 5),
  "retire-registry": on("host-agent", 5),
  "remove-container-runtime": on("host-agent", 15),
  "remove-host-aliases": on("host-agent", 5),
  "remove-rootfs": on("host-agent", 15),
  "release-host": on("host-agent", 5, "releasesHost"),
  "registry-files": on("host-agent", 120, "interruptible", "deliversImage"),
  "app-files": on("host-agent", 120, "interruptible", "deliversImage"),
  "send-snapshot": on("host-agent", 60, "interruptible"),
  backup: on("host-agent", 60, "interruptible"),
  "mark-host": on("host-agent", 5, "claimsHost"),
  "save-logs": on("host-agent", 2),
  "send-registry": on("host-agent", 120, "interruptible"),
  "snapshot-timer": on("host-agent", 5),
  "virtual-ip": on("host-agent", 5),
  "check-virtual-ip": on("host-agent", 5, "interruptible"),
  copy: on("host-agent", 60, "interruptible"),
  maintain: on("host-agent", 60, "stopsApiServer"),
  reboot: on("host-agent", 20, "stopsApiServer"),

  "pre-install": hook(),
  "post-install": hook(),
  "pre-scaleup": hook("repeatsPerOperation"),
  "post-scaleup": hook("repeatsPerOperation"),
  "pre-uninstall": hook(),
  "post-uninstall": hook(),
  "pre-init-host": hook(),
  "post-init-host": hook(),
  "pre-clean-host": hook(),
  "post-clean-host": hook(),
  "pre-rootfs-host": hook(),
  "pre-kubeadm-init-host": hook(),
  "pre-kubeadm-join-host": hook(),
  "post-install-host": hook(),
  "post-scaleup-host": hook(),
  "upgrade-host": hook("repeatsPerOperation"),
  upgrade: hook("repeatsPerOperation"),
  rollback: hook("repeatsPerOperation"),

  "registry-authority": on("registry", 5),
  "take-old-images": on("registry", 120, "interruptible"),
  "registry-sync": on("registry", 120, "interruptible", "copiesRegistry"),
  "registry-push": on("registry", 120, "interruptible", "deliversImage"),
  registry: on("registry", 10),
  "registry-client": on("registry", 5, "followsTopology"),
  "await-pulls": on("registry", 15, "interruptible"),
  "remove-registry": on("registry", 5),
  "remove-registry-client": on("registry", 5),

  init: on("kube", 20, "runsInitKube", "rebuildsNode", "startsNode"),
  "register-master": on("kube", 20, "runsInitKube", "rebuildsNode"),
  "join-master": on("kube", 20, "runsInitKube", "rebuildsNode", "startsNode"),
  "join-worker": on("kube", 15, "runsInitKube", "rebuildsNode", "startsNode"),
  "node-settings": on("kube", 5, "followsTopology", "recordsNode"),
  "harden-node": on("kube", 5),
  "check-pod-security": on("kube", 5),
  "host-settings": on("kube", 10),
  "begin-settings-turn": on("kube", 10, "interruptible"),
  "switch-settings": on("kube", 10),
  apps: on("kube", 60, "interruptible", "deliversImage"),
  "revoke-roles": on("kube", 5),
  "grant-roles": on("kube", 5),
  "await-apps": on("kube", 60, "interruptible"),
  "remove-apps": on("kube", 60, "interruptible"),
  "node-ready": on("kube", 10, "interruptible"),
  "prove-network": on("kube", 5, "interruptible"),
  "save-state": on("kube", 5, "followsTopology"),
  "begin-login-change": on("kube", 5),
  "end-login-change": on("kube", 5),
  "safety-check": on("kube", 5),
  drain: on("kube", 10, "interruptible"),
  "leave-etcd": on("kube", 5, "outlastsCancel"),
  reset: on("kube", 15),
  "delete-node": on("kube", 5),
  "bar-node": on("kube", 5),
  kubelet: on("kube", 5, "runsInitKube"),
  "move-node": on("kube", 10),
  "check-endpoint": on("kube", 5, "holdsForNextStepOnly"),
  "begin-endpoint-change": on("kube", 5),
  "switch-endpoint": on("kube", 5),
  "end-endpoint-change": on("kube", 5),
  "restart-dns": on("kube", 5, "interruptible"),
  "renew-certificates": on("kube", 10, "stopsApiServer"),
  "api-ready": on("kube", 10, "interruptible"),
  "save-certificate-settings": on("kube", 5),
  "prepare-ca": on("kube", 5),
  "switch-ca": on("kube", 10, "stopsApiServer"),
  "publish-ca": on("kube", 10, "interruptible"),
  "restart-api-clients": on("kube", 120, "interruptible"),
  "end-ca-stage": on("kube", 5),
  "unpack-snapshot": on("kube", 30, "interruptible"),
  "check-restore-room": on("kube", 5),
  "stop-master": on("kube", 15, "rebuildsNode"),
  "restore-files": on("kube", 5),
  restore: on("kube", 20, "runsInitKube", "rebuildsNode", "startsNode"),
  "drop-lost-masters": on("kube", 5),
  "upgrade-check": on("kube", 5),
  "begin-upgrade": on("kube", 5),
  "prefetch-images": on("kube", 30, "interruptible"),
  "pull-images": on("kube", 30, "interruptible"),
  "update-settings": on("kube", 30),
  "begin-master-turn": on("kube", 10, "interruptible"),
  "begin-turn": on("kube", 10, "interruptible"),
  "upgrade-control-plane": on("kube", 30, "mayChangeEncryptionKeys", "stopsApiServer"),
  "control-plane-gate": on("kube", 10, "interruptible"),
  "upgrade-node": on("kube", 15, "runsInitKube", "overwritesSettings"),
  "node-gate": on("kube", 10, "interruptible"),
  "end-turn": on("kube", 5, "recordsNode"),
  "end-upgrade": on("kube", 5, "commitsImage"),
  "reserve-machines": on("kube", 35, "interruptible"),
  "check-capacity": on("kube", 5),
  "release-machines": on("kube", 30, "interruptible"),
  "adopt-node": on("kube", 5),
  "unpin-settings": on("kube", 5),
  "unpin-api-server": on("kube", 10, "stopsApiServer"),
  "remove-sealer-clusterfile": on("kube", 5),
  "save-clusterfile": on("kube", 5),
  "begin-maintenance": on("kube", 10, "interruptible"),
  "quorum-check": on("kube", 10, "holdsForNextStepOnly"),
  "maintenance-gate": on("kube", 10),
  uncordon: on("kube", 5),
  "end-maintenance": on("kube", 10),
  "restore-objects": on("kube", 5),
  "await-addons": on("kube", 10, "interruptible"),
  "restore-control-plane": on("kube", 10, "stopsApiServer"),
  "control-plane-ready": on("kube", 10, "interruptible"),
  "revert-kubelet": on("kube", 5, "overwritesSettings"),
  "keep-edits": on("kube", 5),
  "etcd-compact": on("kube", 30),
  "etcd-defragment": on("kube", 30, "stopsApiServer"),
  "etcd-disarm": on("kube", 5),
  "share-keys": on("kube", 5),
  "load-keys": on("kube", 10, "stopsApiServer"),
  "switch-key": on("kube", 5),
  "rewrite-secrets": on("kube", 60, "interruptible"),
  "drop-old-keys": on("kube", 30),
  "storage-begin": on("kube", 5),
  "storage-grow": on("kube", 5),
  "storage-ready": on("kube", 15, "interruptible"),
  "storage-drain": on("kube", A_WEEK, "interruptible"),
  "storage-prove": on("kube", A_WEEK, "interruptible"),
  "storage-drop": on("kube", 5, "outlastsCancel"),
  "storage-shrink": on("kube", 15),
  "storage-balance": on("kube", A_WEEK, "interruptible"),
  "storage-leaders": on("kube", A_WEEK, "interruptible"),
  "storage-claims": on("kube", 10),
  "storage-delegate": on("kube", 5),
  "storage-follow": on("kube", A_WEEK, "interruptible"),
  "storage-verify": on("kube", A_WEEK, "interruptible"),
} as const;

export type Phase = keyof typeof PHASES;
export type PhaseOf<S extends WorkerService> = {
  [P in Phase]: (typeof PHASES)[P]["service"] extends S ? P : never;
}[Phase];

export function isPhase(name: string): name is Phase {
  return Object.hasOwn(PHASES, name);
}

/** Takes any text, because a stored plan or journal holds its phases as text. */
export function hasTrait(phase: string, trait: PhaseTrait): boolean {
  return isPhase(phase) && PHASES[phase].traits.includes(trait);
}

export function phasesWith(trait: PhaseTrait): Phase[] {
  return (Object.keys(PHASES) as Phase[]).filter((phase) => hasTrait(phase, trait));
}

export function isInterruptible({ phase, followsThrough }: { phase: string; followsThrough: boolean }): boolean {
  return hasTrait(phase, "interruptible") && !followsThrough;
}
