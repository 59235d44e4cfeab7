import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Settings } from "../../lib/config/settings.js";
import type { SlipwayError } from "../../lib/errors/slipway-error.js";
import type { Logger } from "../../lib/logging/logger.js";
import { locateNatsServer } from "../../lib/nats-server/locate-nats-server.js";
import { startNatsServer } from "../../lib/nats-server/start-nats-server.js";
import { type Greeting, Guests } from "./guests.js";
import type { Home } from "./home.js";
import { SERVICE_NAMES } from "./service-names.js";
import { startServices } from "./start-services.js";

export interface HomeServer {
  guests: Guests;
  /** One for each of `addresses`. */
  ports: number[];
  crashed: Promise<SlipwayError>;
  isConnected(): Promise<boolean>;
  /** Admits no more guests, waits for those it has and for running operations, and stops. */
  stop(): Promise<void>;
}

export interface HomeServerOptions {
  mode: Greeting["mode"];
  /** Besides the home's own socket. */
  addresses: string[];
  log: Logger;
  report(line: string): void;
}

/** A nats-server and the four services, for a home whose lock this process holds. */
export async function startHomeServer(home: Home, settings: Settings, options: HomeServerOptions): Promise<HomeServer> {
  const { mode, addresses, log, report } = options;
  await Promise.all([home.socket("api"), home.socket("guests")].map((left) => rm(left, { force: true })));
  const program = await locateNatsServer(settings.natsServer, report);
  const nats = await startNatsServer(program, join(home.path, "nats"), home.lockDescriptor);
  try {
    const own = {
      ...settings,
      natsUrl: nats.url,
      natsToken: nats.token,
      natsUser: "",
      natsStoreUser: "",
      natsReplicas: 1,
    };
    const listening = { mode, addresses: [...addresses, `unix:${home.socket("api")}`] };
    const services = await startServices(SERVICE_NAMES, own, log, listening);
    const guests = new Guests(mode);
    await guests.admit(home.socket("guests"));
    const windDown = async (): Promise<void> => {
      guests.admitNoMore();
      await guests.allLeft();
      await services.drain();
      await services.close();
    };
    return {
      guests,
      ports: services.ports.slice(0, addresses.length),
      crashed: nats.crashed,
      isConnected: services.isConnected,
      async stop(): Promise<void> {
        // Without NATS the services could never finish.
        await Promise.race([windDown(), nats.crashed]).finally(nats.stop);
      },
    };
  } catch (error) {
    await nats.stop();
    throw error;
  }
}
