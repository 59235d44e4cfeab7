import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { startNatsServer } from "../../cli/server/start-nats-server.js";
import { loadSettings } from "../../lib/config/settings.js";
import { locateNatsServer } from "../../lib/download/locate-nats-server.js";
import { createLogger } from "../../lib/logger.js";
import { openServiceContext } from "../../lib/service/service-context.js";

/** A nats-server for this test. Each call of the result gives a service's context with a connection of its own. */
export async function realNats() {
  const home = mkdtempSync(join(tmpdir(), "slipway-nats-"));
  const server = await startNatsServer(await locateNatsServer("", () => undefined), join(home, "nats"));
  const settings = loadSettings({ home, natsUrl: server.url, natsToken: server.token, checkEvery: "0" });
  const contexts = [];
  onTestFinished(async () => {
    await Promise.all(contexts.map(({ bus }) => bus.connection.close()));
    await server.stop();
    rmSync(home, { recursive: true, force: true });
  });
  return async (service, overrides = {}) => {
    const context = await openServiceContext(service, { ...settings, ...overrides }, createLogger("silent"));
    contexts.push(context);
    return context;
  };
}
