import type { WorkerService } from "../contracts/phases.js";

/** A cluster's name may hold dots, which would split a subject token. */
const clusterToken = (cluster: string): string => cluster.replaceAll(".", "_");

export const commandSubject = (service: WorkerService, pool: string, phase: string): string =>
  `slipway.cmd.${service}.${pool}.${phase}`;
export const resultSubject = (pool: string, operation: string): string => `slipway.result.${pool}.${operation}`;
export const progressSubject = (pool: string, operation: string): string => `slipway.progress.${pool}.${operation}`;
export const journalSubject = (operation: string): string => `slipway.journal.${operation}`;
export const auditSubject = (cluster: string, operation: string, event: string): string =>
  `slipway.audit.${clusterToken(cluster)}.${operation}.${event}`;
export const linkOpenSubject = (pool: string, service: WorkerService, method: string): string =>
  `slipway.link.${pool}.open.${service}.${method}`;
export const linkStreamSubject = (pool: string, stream: string, to: "caller" | "callee"): string =>
  `slipway.link.${pool}.stream.${stream}.${to}`;
export const presenceSubject = (pool: string, service: WorkerService): string =>
  `slipway.link.${pool}.presence.${service}`;
export const storeSubject = (pool: string): string => `slipway.link.${pool}.store`;
export const consumerName = (service: WorkerService, pool: string): string => `${service}_${pool}`;
export const standingSubject = (pool: string, operation: string, epoch: number): string =>
  `slipway.link.${pool}.standing.${operation}.${epoch}`;
export const setAsideSubject = (original: string): string => original.replace("slipway.", "slipway.aside.");
