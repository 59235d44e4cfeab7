/** In starting order: the orchestrator needs the others for as long as it runs. */
export const SERVICE_NAMES = ["host-agent", "registry", "kube", "orchestrator"] as const;

export type ServiceName = (typeof SERVICE_NAMES)[number];
