import type { WorkerService } from "../bus/subjects.js";

interface PhaseTraits {
  service: WorkerService;
  deadlineSeconds: number;
}

const on = <S extends WorkerService>(service: S, minutes: number): PhaseTraits & { service: S } => ({
  service,
  deadlineSeconds: minutes * 60,
});

/** Who runs each phase, and for how long at most. Journals store these names, so renaming one is a migration. */
export const PHASES = {
  preflight: on("host-agent", 2),
  "host-aliases": on("host-agent", 2),
  rootfs: on("host-agent", 120),
  "container-runtime": on("host-agent", 15),
  "api-proxy": on("host-agent", 5),
  "remove-api-proxy": on("host-agent", 5),
  "remove-container-runtime": on("host-agent", 15),
  "remove-host-aliases": on("host-agent", 2),
  "remove-rootfs": on("host-agent", 15),
  "release-host": on("host-agent", 2),

  "pre-install": on("host-agent", 60),
  "post-install": on("host-agent", 60),
  "pre-scaleup": on("host-agent", 60),
  "post-scaleup": on("host-agent", 60),
  "pre-uninstall": on("host-agent", 60),
  "post-uninstall": on("host-agent", 60),
  "pre-init-host": on("host-agent", 60),
  "post-init-host": on("host-agent", 60),
  "pre-clean-host": on("host-agent", 60),
  "post-clean-host": on("host-agent", 60),

  "registry-authority": on("registry", 5),
  registry: on("registry", 10),
  "registry-client": on("registry", 2),
  "remove-registry": on("registry", 5),
  "remove-registry-client": on("registry", 2),

  init: on("kube", 20),
  "join-master": on("kube", 20),
  "join-worker": on("kube", 15),
  "node-settings": on("kube", 5),
  apps: on("kube", 60),
  "node-ready": on("kube", 12),
  "save-state": on("kube", 5),
  "safety-check": on("kube", 5),
  // The kube service's own, shorter drain time-out names the pods that are stuck.
  drain: on("kube", 24 * 60),
  "leave-etcd": on("kube", 5),
  reset: on("kube", 15),
  "delete-node": on("kube", 5),
} as const;

export type Phase = keyof typeof PHASES;
export type PhaseOf<S extends WorkerService> = {
  [P in Phase]: (typeof PHASES)[P]["service"] extends S ? P : never;
}[Phase];

export function isPhase(name: string): name is Phase {
  return Object.hasOwn(PHASES, name);
}

/** The names under which steps hand values to later ones. */
export const OUTPUTS = {
  nodeName: "node-name",
  endpoints: "endpoints",
  registryAuthority: "registry-authority",
} as const;
