import { failed } from "../../lib/errors/slipway-error.js";

export type Report = (line: string) => void;
export interface Lab {
  hosts: { name: string; address: string }[];
  ssh: { user: string; passwd: string; pk: string };
}
export const DEFAULT_KUBERNETES = "1.34.3";

export function whyLabCannotRun(): string | undefined {
  return "this build has no lab";
}
const refuse = (): Promise<never> =>
  Promise.reject(failed({ code: "LAB_CANNOT_RUN", message: "this build has no lab" }));
export const labUp: (home: string, count: number, report: Report) => Promise<Lab> = refuse;
export const labDown: (home: string) => Promise<void> = refuse;
export const labStop: (home: string, name: string) => Promise<void> = refuse;
export const labStart: (home: string, name: string) => Promise<void> = refuse;
export const labRun: (home: string, argv: readonly string[]) => Promise<number> = refuse;
export const labExec: (home: string, name: string, argv: readonly string[]) => Promise<number> = refuse;
export const labImage: (version: string, report: Report) => Promise<{ name: string; archive: string }> = refuse;
export const labTools: (report: Report) => Promise<{ kubectl: string; grpcurl: string }> = refuse;
