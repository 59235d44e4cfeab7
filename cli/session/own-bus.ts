import { join } from "node:path";
import type { Bus } from "../../lib/bus/bus.js";
import { connectBus } from "../../lib/bus/bus.js";
import type { Settings } from "../../lib/config/settings.js";
import { locateNatsServer } from "../../lib/nats-server/locate-nats-server.js";
import type { NatsServer } from "../../lib/nats-server/start-nats-server.js";
import { runningNatsServer, startNatsServer } from "../../lib/nats-server/start-nats-server.js";
import { claimHome } from "./claim-home.js";
import { Home } from "./home.js";

async function using<T>(settings: Settings, work: (bus: Bus) => Promise<T>): Promise<T> {
  const bus = await connectBus(settings, "maintenance");
  return work(bus).finally(() => bus.connection.close());
}

/** For work on Slipway's own state, which needs its keys, and so does not go through the API. It starts no service. */
export async function withOwnBus<T>(
  settings: Settings,
  report: (line: string) => void,
  work: (bus: Bus) => Promise<T>,
): Promise<T> {
  if (settings.natsUrl) return using(settings, work);
  const [home, folder] = [new Home(settings.home), join(settings.home, "nats")];
  const on = ({ url, token }: Pick<NatsServer, "url" | "token">): Promise<T> =>
    using({ ...settings, natsUrl: url, natsToken: token, natsUser: "", natsStoreUser: "", natsReplicas: 1 }, work);
  try {
    const claim = await claimHome(home, report);
    if (claim !== "locked") return await runningNatsServer(folder).then(on).finally(claim.leave);
    const nats = await startNatsServer(
      await locateNatsServer(settings.natsServer, report),
      folder,
      home.lockDescriptor,
    );
    return await on(nats).finally(nats.stop);
  } finally {
    home.close();
  }
}
