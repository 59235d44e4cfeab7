import { distributionOf } from "../../../../lib/cluster/distribution.js";
import { hostOfEndpoint } from "../../../../lib/cluster/endpoint-change.js";
import { documentOf, isDocument, mapAt } from "../../../../lib/cluster/kubeadm-settings.js";
import { parseRanges } from "../../../../lib/cluster/ranges.js";
import { canonicalAddress } from "../../../../lib/clusterfile/addresses.js";
import type { ImagePlatform, Recipe } from "../../../../lib/contracts/types.js";
import { badInput, type ProblemFields } from "../../../../lib/errors.js";
import { KEEPALIVED } from "../../../../lib/hosts/virtual-ip.js";

/** Returns the settings of kubeadm that cannot go with the address. */
function conflictsOf(recipe: Recipe, address: string): ProblemFields[] {
  const settings = documentOf(recipe, "ClusterConfiguration");
  const conflict = (what: string, next: string): ProblemFields[] => [
    { code: "INVALID_VIRTUAL_IP", message: `spec.api.virtualIp ${address} ${what}`, next },
  ];
  const inRanges = ["podSubnet", "serviceSubnet"].flatMap((name) =>
    parseRanges(String(mapAt(settings, "networking")[name] ?? ""))?.some((range) => range.contains(address))
      ? conflict(`is in networking.${name}`, "choose another address, or another range")
      : [],
  );
  const endpoint = String(settings.controlPlaneEndpoint ?? "");
  const isEndpoint = endpoint !== "" && canonicalAddress(hostOfEndpoint(endpoint)) === address;
  const { extraArgs = {} } = mapAt(settings, "apiServer");
  const flags = Array.isArray(extraArgs)
    ? Object.fromEntries(extraArgs.filter(isDocument).map(({ name, value }) => [name, value]))
    : extraArgs;
  const bound = String((isDocument(flags) && flags["bind-address"]) || "::");
  return [
    ...inRanges,
    ...(isEndpoint
      ? conflict(
          "cannot be the controlPlaneEndpoint: no master holds it before its API server is ready",
          "remove controlPlaneEndpoint; each node reaches the API servers through a proxy of its own",
        )
      : []),
    ...(["0.0.0.0", "::"].includes(bound)
      ? []
      : conflict("would not be served by an API server with a bind-address", "remove that argument")),
  ];
}

/** Throws if the recipe has a virtual IP that its image or its other settings rule out. */
export function checkVirtualIpSettings(recipe: Recipe, platforms: ImagePlatform[]): void {
  const address = recipe.api?.virtualIp;
  if (!address || recipe.isAppImage) return;
  if (!distributionOf(recipe).usesKubeadmConfig) {
    const next = "remove it, and put a load balancer in front of the controllers";
    throw badInput({ code: "NOT_FOR_K0S", message: "spec.api.virtualIp is not supported on k0s", next });
  }
  const problems = conflictsOf(recipe, address);
  if (!platforms.every(({ files }) => Object.hasOwn(files, KEEPALIVED)))
    problems.push({
      code: "NO_KEEPALIVED",
      message: `spec.api.virtualIp needs keepalived, and the image has no ${KEEPALIVED}`,
      next: "make the image with this Slipway's `slipway image create`, or remove spec.api.virtualIp",
    });
  if (problems.length > 0) throw badInput(...problems);
}
