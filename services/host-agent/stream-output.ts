import { PassThrough } from "node:stream";
import { required } from "../../lib/contracts/format-version.js";
import type { RunRequest } from "../../lib/contracts/types.js";
import { checkExit } from "../../lib/steps/script-outcome.js";
import { runScriptOverSsh } from "./run-script.js";
import type { ConnectionPool } from "./ssh/connection-pool.js";
export async function* streamOutputOverSsh(
  connections: ConnectionPool,
  pool: string,
  request: RunRequest,
): AsyncGenerator<Uint8Array> {
  const output = new PassThrough().on("error", () => undefined);
  const script = { title: "sending files", text: request.script };
  runScriptOverSsh(connections, pool, request, { output })
    .then((response) => checkExit(required(request.host, "a script's host"), script, response))
    .then(
      () => output.end(),
      (error: Error) => output.destroy(error),
    );
  yield* output;
}
