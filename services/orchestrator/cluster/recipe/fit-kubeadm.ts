import { type Document, documentOf, part } from "../../../../lib/cluster/kubeadm-settings.js";
import { parseRanges, RANGES_ADVICE } from "../../../../lib/cluster/ranges.js";
import { isIpv6 } from "../../../../lib/clusterfile/addresses.js";
import type { Findings } from "../../../../lib/clusterfile/report.js";
import type { ClusterSpec } from "../../../../lib/contracts/types.js";
import { show } from "../../../../lib/messages.js";

/** Gates that sealer's defaults and examples set, by the minor version that no longer starts with them. */
const REMOVED_GATES: Record<string, number> = { IPv6DualStack: 24, TTLAfterFinished: 25, EphemeralContainers: 27 };

const DEFAULT_RANGES = {
  podSubnet: { ipv4: "100.64.0.0/10", ipv6: "fd00:100:64::/48" },
  serviceSubnet: { ipv4: "10.96.0.0/22", ipv6: "fd00:10:96::/112" },
};

/** Takes out of a document, in place, what would keep this version of Kubernetes from starting. */
export function dropOutdated(document: Document, minor: number, findings: Findings): void {
  const warn = (message: string): void => findings.warn({ code: "NO_EFFECT", message, next: "remove it" });
  const isKnown = (gate: string): boolean => {
    const isRemoved = minor >= (REMOVED_GATES[gate] ?? Number.POSITIVE_INFINITY);
    if (isRemoved) warn(`the feature gate ${gate} is left out: Kubernetes 1.${minor} no longer has it`);
    return !isRemoved;
  };
  const gates = part(document, "featureGates");
  for (const gate of Object.keys(gates)) if (!isKnown(gate)) delete gates[gate];
  const components = ["apiServer", "controllerManager", "scheduler"].map((name) =>
    part(part(document, name), "extraArgs"),
  );
  for (const flags of [...components, part(part(document, "nodeRegistration"), "kubeletExtraArgs")]) {
    const kept = String(flags["feature-gates"] ?? "")
      .split(",")
      .filter((gate) => gate && isKnown(gate.split("=")[0]?.trim() ?? ""));
    if (kept.length > 0) flags["feature-gates"] = kept.join();
    else delete flags["feature-gates"];
    const duration = flags["experimental-cluster-signing-duration"];
    if (duration !== undefined) flags["cluster-signing-duration"] ??= duration;
    delete flags["experimental-cluster-signing-duration"];
    if (flags["etcd-servers"] !== undefined && !part(document, "etcd").external) {
      warn("the API server's etcd-servers is left out: each uses the etcd member beside it");
      delete flags["etcd-servers"];
    }
  }
}

/** The pod and service ranges. Left alone, a wrong one shows only as an API server that never starts. */
export function chooseRanges(spec: ClusterSpec, merged: Document, findings: Findings): Document {
  const { hosts } = spec;
  const ipv6 = hosts.some(({ address }) => isIpv6(address));
  const own = part(documentOf(spec, "ClusterConfiguration"), "networking");
  const networking = { ...part(merged, "networking") };
  for (const [name, defaults] of Object.entries(DEFAULT_RANGES)) {
    const given = String(networking[name] || defaults.ipv4);
    const text = ipv6 && !own[name] && given === defaults.ipv4 ? defaults.ipv6 : given;
    const ranges = parseRanges(text);
    const refuse = (what: string, next: string): void =>
      findings.error({ code: "INVALID_RANGE", message: `networking.${name} ${show(text)} ${what}`, next });
    const inside = hosts.find(({ address }) => ranges?.some((range) => range.contains(address)));
    if (!ranges) refuse("is not an address range", RANGES_ADVICE);
    else if (ranges[0]?.ipv6 !== ipv6)
      refuse("is not of the hosts' address family", `put an IPv${ipv6 ? 6 : 4} range first`);
    else if (inside) {
      const message = `networking.${name} ${text} holds the host ${inside.address}, which pods may then fail to reach`;
      findings.warn({
        code: "RANGES_OVERLAP",
        message,
        next: "choose another range in a ClusterConfiguration document",
      });
    }
    networking[name] = ranges?.map((range) => range.text).join() ?? text;
  }
  return networking;
}
