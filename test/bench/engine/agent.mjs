// A real worker. Its steps wait for `waitMs`, run `script` on their host as a hook would be run, or do nothing.
import { setTimeout as delay } from "node:timers/promises";
import { renderCode } from "../../../dist/lib/hosts/render-script.js";
import { StepWorker } from "../../../dist/lib/steps/step-worker.js";
import { ConnectionPool } from "../../../dist/services/host-agent/ssh/connection-pool.js";
import { runScriptOverSsh } from "../../../dist/services/host-agent/ssh/run-script.js";
import { connect, PHASE, terms } from "./context.mjs";

const context = await connect("host-agent");
const connections = new ConnectionPool(context);
async function handle(step) {
  if (terms.waitMs) await delay(terms.waitMs);
  if (terms.script) await step.change({ title: "a short step", text: renderCode(terms.script) });
}
await new StepWorker(context, "host-agent", { [PHASE]: handle }, (pool, request) =>
  runScriptOverSsh(connections, pool, request),
).start();
console.log("ready");
