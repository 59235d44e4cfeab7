/** The services start in this order. The orchestrator is last, since it needs the others while it runs. */
export const SERVICE_NAMES = ["host-agent", "registry", "kube", "orchestrator"] as const;

export type ServiceName = (typeof SERVICE_NAMES)[number];
