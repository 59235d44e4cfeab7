import { parse, stringify } from "yaml";
import { API_NAME, API_SERVER_PORT } from "../../../lib/cluster/endpoints.js";
import { hostPort } from "../../../lib/network/host-port.js";
import type { ClusterApi } from "./cluster-api.js";

/** The admin kubeconfig with an address that means something outside the cluster. A user's own endpoint stays. */
export function externalKubeconfig({ adminConfig, gateway }: ClusterApi): string {
  const config: { clusters: { cluster: { server: string } }[] } = parse(adminConfig);
  for (const { cluster } of config.clusters) {
    if (![API_NAME, "localhost"].includes(new URL(cluster.server).hostname)) continue;
    cluster.server = `https://${hostPort(gateway.host.address, API_SERVER_PORT)}`;
  }
  return stringify(config, { lineWidth: 0 });
}
