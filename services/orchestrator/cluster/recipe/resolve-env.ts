import { addressToNumber, canonicalAddress, isIpv6, numberToAddress } from "../../../../lib/clusterfile/addresses.js";
import { builtInEnvNames, registryEntries } from "../../../../lib/clusterfile/env.js";
import type { Findings } from "../../../../lib/clusterfile/report.js";
import type { ClusterSpec } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { sortedRecord } from "./sorted.js";

export type Env = Record<string, string>;

/** The Clusterfile's entries override the image's, and the built-in ones override both. */
export function resolveEnv(spec: ClusterSpec, imageEnv: Env, findings: Findings): Env {
  const given = { ...imageEnv, ...spec.env };
  const builtIn = {
    ...registryEntries(required(spec.registry, "the Clusterfile's registry")),
    ...(spec.containerRuntime ? { ContainerRuntime: spec.containerRuntime } : {}),
    ...(given.SvcCIDR ? serviceEntries(given.SvcCIDR, findings) : {}),
    ...(spec.hosts.some(({ address }) => isIpv6(address)) ? { HostIPFamily: "6" } : {}),
  };
  const free = Object.entries(given).filter(([name]) => !builtInEnvNames.has(name));
  return sortedRecord([...free, ...Object.entries(builtIn)]);
}

/** Kubernetes gives the API and DNS services the addresses 1 and 10 of the first range. */
function serviceEntries(ranges: string, findings: Findings): Env {
  const [, written = "", prefix] = /^\s*([^/,]+)\/(\d{1,3})\s*(,|$)/.exec(ranges) ?? [];
  const address = canonicalAddress(written);
  const hostBits = (address && isIpv6(address) ? 128 : 32) - Number(prefix);
  if (!address || hostBits < 4) {
    findings.error({
      code: "INVALID_ENV",
      message: "the env entry SvcCIDR does not start with a range of at least 16 addresses",
      next: "write one such as SvcCIDR=10.96.0.0/22",
    });
    return {};
  }
  const start = (addressToNumber(address) >> BigInt(hostBits)) << BigInt(hostBits);
  const nth = (offset: bigint): string => numberToAddress(start + offset, isIpv6(address));
  return { KubeSvcIP: nth(1n), DNSSvcIP: nth(10n) };
}
