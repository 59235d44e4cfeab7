import { distributionOf } from "../../../../lib/cluster/distribution.js";
import { profileIn } from "../../../../lib/cluster/security-profile.js";
import type { CheckSecurityRequest, CheckSecurityResponse } from "../../../../lib/contracts/types.js";
import { badInput } from "../../../../lib/errors.js";
import { surveySecurity } from "../../../../lib/service/calls.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { isManaged, liveSettingsOf } from "../../cluster/observed.js";
import { asHost, findLiveCluster } from "../../cluster/observer.js";
import { readTarget } from "../../cluster/read-target.js";

/** Judges the live cluster by the benchmark's controls. A Clusterfile only says where the cluster is. */
export async function checkSecurity(
  context: ServiceContext,
  request: CheckSecurityRequest,
): Promise<CheckSecurityResponse> {
  const { spec } = await readTarget(context, request);
  const { observer, live } = await findLiveCluster(context, spec);
  const distribution = distributionOf({ clusterRuntime: live.state?.settings.clusterRuntime ?? "" });
  if (!distribution.usesKubeadmConfig) {
    const message = `security check is not supported on ${distribution.name}`;
    throw badInput({ code: "NOT_FOR_K0S", message, next: "see k0s's own guide to the benchmark" });
  }
  const members = [...observer.observed.hosts.values()].filter(isManaged).map(asHost);
  const survey = await observer.ask(surveySecurity, { gateways: observer.gateways, members });
  return { name: spec.name, profile: profileIn(liveSettingsOf(live)), ...survey };
}
