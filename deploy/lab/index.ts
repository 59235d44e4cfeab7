import { failed } from "../../lib/errors/slipway-error.js";
import type { Report } from "./report.js";

export { type Lab, labDown, labExec, labRun, labStart, labStop, labUp } from "./lab.js";
export type { Report } from "./report.js";
export { whyLabCannotRun } from "./requirements.js";
export const DEFAULT_KUBERNETES = "1.34.3";

const refuse = (): Promise<never> =>
  Promise.reject(failed({ code: "LAB_CANNOT_RUN", message: "this build has no lab image" }));
export const labImage: (version: string, report: Report) => Promise<{ name: string; archive: string }> = refuse;
export const labTools: (report: Report) => Promise<{ kubectl: string; grpcurl: string }> = refuse;
