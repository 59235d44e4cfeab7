import { PassThrough } from "node:stream";
import { required } from "../../lib/contracts/format-version.js";
import type { PipeRequest, PipeResponse } from "../../lib/contracts/types.js";
import { runScriptOverSsh } from "./run-script.js";
import type { ConnectionPool } from "./ssh/connection-pool.js";

/** Copies from host to host through this agent, so that hosts need no login to each other. */
export async function pipeScriptsOverSsh(
  connections: ConnectionPool,
  pool: string,
  request: PipeRequest,
): Promise<PipeResponse> {
  const data = new PassThrough().on("error", () => undefined);
  const [from, to] = await Promise.allSettled([
    runScriptOverSsh(connections, pool, required(request.from, "a pipe's source"), { output: data }).finally(() =>
      data.end(),
    ),
    runScriptOverSsh(connections, pool, required(request.to, "a pipe's target"), { input: async () => data }).finally(
      () => data.destroy(),
    ),
  ]);
  if (to.status === "rejected") throw to.reason;
  if (from.status === "fulfilled") return { from: from.value, to: to.value };
  // A target that fails early cuts its source off, and is then the one to tell why.
  if (to.value.exitCode !== 0 && !data.readableEnded) return { from: undefined, to: to.value };
  throw from.reason;
}
