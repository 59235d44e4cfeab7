import { NOT_PERMITTED } from "../../../../lib/config/access-scope.js";
import type { GetCallerResponse } from "../../../../lib/contracts/types.js";
import { hasProblem } from "../../../../lib/errors.js";
import { type ApiServices, serviceDefinition } from "../../../../lib/grpc/service-definition.js";
import type { Caller } from "../../engine/caller.js";
import { requireRole, roleFor } from "./roles.js";

const SERVICES: (keyof ApiServices)[] = ["ClusterService", "OperationService", "ImageService", "RegistryService"];

function isAllowed(caller: Caller, call: string): boolean {
  try {
    requireRole(caller, roleFor(call), call);
    return true;
  } catch (error) {
    if (hasProblem(error, NOT_PERMITTED)) return false;
    throw error;
  }
}

/** Lists the calls by the guard's own table, so that a client needs no table of roles. */
export function describeCaller(caller: Caller): GetCallerResponse {
  const { name, role, accessScope } = caller;
  const calls = SERVICES.flatMap((service) => Object.values(serviceDefinition(service)))
    .map(({ path }) => path.replace("/slipway.v1.", ""))
    .filter((call) => isAllowed(caller, call));
  const { clusters = [], pools = [] } = accessScope.limits;
  return { name, role, calls, clusters, pools };
}
