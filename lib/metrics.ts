import { type Channel, channel } from "node:diagnostics_channel";
import type { ClusterSummary } from "./contracts/types.js";

export type Measurement =
  | { of: "step-start"; service: string }
  | { of: "step-end"; service: string; pool: string; phase: string; outcome: string; seconds: number }
  | { of: "operation"; workflow: string; state: string }
  | { of: "call"; method: string; code: string }
  /** An orchestrator offers this when it starts, and each scrape calls it. */
  | { of: "fleet"; read(): Promise<ClusterSummary[]> };

/** Only a server subscribes to this channel, so no other command loads the Prometheus library. */
export const measurements: Channel = channel("slipway:measurements");

export const measure = (measurement: Measurement): void => measurements.publish(measurement);
