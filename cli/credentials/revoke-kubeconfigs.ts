import { hostname } from "node:os";
import type { Settings } from "../../lib/config/settings.js";
import type { Revocation, RevokeKubeconfigsRequest } from "../../lib/contracts/types.js";
import { problem, toFailure } from "../../lib/errors.js";
import type { Output } from "../output/output.js";
import { problemJson } from "../output/problems.js";

/** A deployment's own settings hold no credentials for its API, so this calls its services over NATS, as a server would. */
async function revokeInDeployment(settings: Settings, request: RevokeKubeconfigsRequest): Promise<Revocation[]> {
  const { createLogger } = await import("../../lib/logger.js");
  const { openServiceContext } = await import("../../lib/service/service-context.js");
  const { revokeKubeconfigs } = await import("../../services/orchestrator/index.js");
  const context = await openServiceContext("access", settings, createLogger("error"));
  try {
    return (await revokeKubeconfigs(context, request, `owner@${hostname()}`)).clusters;
  } finally {
    await context.bus.connection.close();
  }
}

async function revokeInHome(
  output: Output,
  settings: Settings,
  request: RevokeKubeconfigsRequest,
): Promise<Revocation[]> {
  const { openConnection } = await import("../session/connection.js");
  const connection = await openConnection(settings, {}, output.note);
  try {
    return (await connection.api.clusters.revokeKubeconfigs(request)).clusters;
  } finally {
    await connection.close();
  }
}

export interface RevocationReport {
  /** The outcomes for `--json`. An empty `cluster` stands for all clusters, when none could be reached. */
  clusters: object[];
  lines: string[];
  revokedAny: boolean;
  isComplete: boolean;
}

/** Revokes a caller's kubeconfigs. If some may still work, it reports that and makes the command fail. */
export async function revokeCallerKubeconfigs(
  output: Output,
  settings: Settings,
  request: RevokeKubeconfigsRequest,
): Promise<RevocationReport> {
  const { caller } = request;
  const outcomes = await (settings.natsUrl
    ? revokeInDeployment(settings, request)
    : revokeInHome(output, settings, request)
  ).catch((error: unknown) => [{ cluster: "", revoked: false, problems: toFailure(error).problems }]);
  const open = outcomes.filter(({ problems }) => problems.length > 0);
  for (const { cluster, problems } of open) {
    const message = `kubeconfigs of ${caller} may still work in ${cluster || "every cluster"}`;
    const next = `fix what is reported below, then run \`slipway access remove ${caller}\`, which can be repeated`;
    output.problems([problem({ code: "KUBECONFIGS_NOT_REVOKED", message, next }), ...problems], "error");
    output.exitCode = 1;
  }
  const revoked = outcomes.filter((each) => each.revoked);
  return {
    clusters: outcomes.map((each) => ({ ...each, problems: each.problems.map(problemJson) })),
    lines: revoked.map(({ cluster }) => `The kubeconfigs of ${caller} for ${cluster} are revoked.`),
    revokedAny: revoked.length > 0,
    isComplete: open.length === 0,
  };
}
