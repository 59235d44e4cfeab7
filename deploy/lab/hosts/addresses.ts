// The addresses are from 198.18.0.0/15, which is reserved for benchmarks. Each lab has its own switch, so all share them.
export const GATEWAY = "198.18.0.1";
export const PREFIX_LENGTH = 24;
export const MAX_HOSTS = 240;

export interface LabHost {
  name: string;
  address: string;
}

/** host1 is 198.18.0.11, host2 is 198.18.0.12, and so on. */
export function firstHosts(count: number): LabHost[] {
  return Array.from({ length: count }, (_, index) => ({ name: `host${index + 1}`, address: `198.18.0.${index + 11}` }));
}

export function macOf({ address }: LabHost): string {
  return ["02", "00", ...address.split(".").map((part) => Number(part).toString(16).padStart(2, "0"))].join(":");
}
