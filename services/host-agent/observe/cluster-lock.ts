import { LOCK_LIFETIME_SECONDS } from "../../../lib/cluster/cluster-lock.js";
import type { LockRequest, LockResponse } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { FORMAT_VERSION, readable } from "../../../lib/format-version.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { checkExit, type ScriptRunner } from "../../../lib/steps/step.js";

export const READ_LOCK_SCRIPT = "services/host-agent/scripts/read-cluster-lock.sh";

/** Parses the output of the shell function `print_cluster_lock`. */
export function parseLock(output: string): LockResponse {
  const lastChange = /^last-change=(.*)$/m.exec(output)?.[1] ?? "";
  const fields = /^lock=(.*)$/m.exec(output)?.[1]?.split(" ");
  if (!fields) return { lock: undefined, lastChange };
  const [version, expiry, holder = "", epoch, operation = "", ...orchestrator] = fields;
  readable("the cluster's lock", { version: Number(version) });
  const numbers = { epoch: Number(epoch), expiry: Number(expiry) };
  return { lock: { holder, operation, orchestrator: orchestrator.join(" "), ...numbers }, lastChange };
}

export async function lockMasterOverSsh(run: ScriptRunner, pool: string, request: LockRequest): Promise<LockResponse> {
  const host = required(request.host, "a lock's host");
  const { holder, epoch, operation, orchestrator } = required(request.lock, "a lock");
  const text = renderScript([READ_LOCK_SCRIPT, "services/host-agent/scripts/take-cluster-lock.sh"], {
    ...{ holder, epoch, operation, orchestrator },
    version: FORMAT_VERSION,
    lifetime: LOCK_LIFETIME_SECONDS,
    release: request.release,
    known_changes: ["", ...request.knownChanges],
  });
  const response = await run(pool, { host, script: text, deadlineSeconds: 10, marker: undefined, secrets: [] });
  checkExit(host, { title: "locking the cluster", text }, response);
  return parseLock(response.stdout);
}
