// measure.mjs PROGRAM TERMS: runs orchestrator.mjs or bare-queue.mjs against a new nats-server, beside `agents` agents.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startNatsServer } from "../../../dist/cli/server/start-nats-server.js";
import { locateNatsServer } from "../../../dist/lib/download/locate-nats-server.js";
import { beside, envOf, run, start } from "../processes.mjs";

const [program, terms] = process.argv.slice(2);
const home = mkdtempSync(join(tmpdir(), "slipway-bench-"));
const server = await startNatsServer(await locateNatsServer("", () => undefined), join(home, "nats"));
const env = envOf(home, { SLIPWAY_NATS_URL: server.url, SLIPWAY_NATS_TOKEN: server.token });
const argvOf = (name) => [process.execPath, beside(`engine/${name}.mjs`), terms];
const agents = [];
try {
  while (agents.length < (JSON.parse(terms).agents ?? 0)) {
    agents.push(start(argvOf("agent"), env));
    await agents.at(-1).prints("ready");
  }
  console.log(await run(argvOf(program), env));
} finally {
  await Promise.all(agents.map((agent) => agent.stop()));
  await server.stop();
  rmSync(home, { recursive: true });
}
