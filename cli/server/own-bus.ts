import { join } from "node:path";
import { type Bus, connectBus } from "../../lib/bus/bus.js";
import type { Settings } from "../../lib/config/settings.js";
import { refused } from "../../lib/errors.js";
import { claimHome, Home } from "./home.js";
import { prepareSalvage } from "./home-inventory.js";
import { type HomeCheck, ownSettings, startHomeNats } from "./home-server.js";
import { type Dropped, dropUnreadable } from "./salvage.js";
import { type NatsServer, runningNatsServer } from "./start-nats-server.js";

async function using<T>(settings: Settings, work: (bus: Bus) => Promise<T>): Promise<T> {
  const bus = await connectBus(settings, "maintenance");
  return work(bus).finally(() => bus.connection.close());
}

/** Work on Slipway's own state needs its keys, and so cannot use the API. No service is started. */
export async function withOwnBus<T>(
  settings: Settings,
  report: (line: string) => void,
  work: (bus: Bus) => Promise<T>,
  check: HomeCheck = "intact",
): Promise<T> {
  if (settings.natsUrl) return using(settings, work);
  const [home, folder] = [new Home(settings.home), join(settings.home, "nats")];
  const on = (nats: Pick<NatsServer, "url" | "token">): Promise<T> => using(ownSettings(settings, nats), work);
  try {
    const claim = await claimHome(home, report);
    if (claim !== "locked") return await runningNatsServer(folder).then(on).finally(claim.leave);
    const nats = await startHomeNats(home, settings, report, check);
    return await Promise.race([on(nats), nats.crashed.then((error) => Promise.reject(error))]).finally(nats.stop);
  } finally {
    home.close();
  }
}

/**
 * Lets NATS repair a damaged store, which drops what it cannot read. `copy` is the folder that has the original files.
 */
export async function salvageHome(
  settings: Settings,
  report: (line: string) => void,
): Promise<Dropped & { copy: string }> {
  const home = new Home(settings.home);
  try {
    const claim = await claimHome(home, report);
    if (claim !== "locked") {
      claim.leave();
      const message = `process ${claim.greeting.pid} serves ${home.path}`;
      throw refused({ code: "HOME_BUSY", message, next: "stop it, and run this again" });
    }
    const copy = await prepareSalvage(home.path, settings.keysFolder);
    const nats = await startHomeNats(home, settings, report, "none");
    const drop = (bus: Bus): Promise<Dropped> => dropUnreadable(bus, settings.keysFolder);
    return { ...(await using(ownSettings(settings, nats), drop).finally(nats.stop)), copy };
  } finally {
    home.close();
  }
}
